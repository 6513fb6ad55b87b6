"""Small source trees for the tests."""

import json

MODEL = """import torch.nn as nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3)
        self.width = 8
        self.depth = 2

    def forward(self, x):
        return self.conv(x)
"""
TODO = "import torch\n\nvalue = torch.no_such_api(1)\n"


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def snapshot(root, state=False):
    unseen = {"__pycache__"} if state else {"__pycache__", ".porter"}
    paths = (path for path in root.rglob("*") if path.is_file() and unseen.isdisjoint(path.parts))
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def edit(path, old, new):
    text = path.read_bytes().decode()
    assert old in text
    path.write_bytes(text.replace(old, new, 1).encode())


def codes(result):
    return [(finding.path, finding.code) for finding in result.findings]


def notebook(*sources):
    """A source that starts with `# ` and a capital is Markdown."""
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": source.splitlines(keepends=True)}
        if source[:2] == "# " and source[2].isupper()
        else {
            "cell_type": "code",
            "execution_count": 1,
            "metadata": {},
            "outputs": [],
            "source": source.splitlines(keepends=True),
        }
        for source in sources
    ]
    document = {"cells": cells, "metadata": {"kernelspec": {"language": "python"}}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def cells_of(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]
