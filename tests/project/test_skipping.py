"""`# porter: skip` and off/on. Skipped code must still run as PyTorch, beside code that runs as MindSpore."""

import runpy

import pytest

from porter import convert
from tests.project.trees import MODEL, codes, snapshot, write


@pytest.mark.parametrize(
    "skipped",
    [
        "kept = nn.Conv2d(1, 2, 3)  # porter: skip",
        "# porter: skip\nkept = nn.Conv2d(1, 2, 3)",
        "kept = nn.Conv2d(\n    1, 2, 3\n)  # noqa  # porter: skip",
        "if True:  # porter: skip\n    x = 1\n    kept = nn.Conv2d(1, 2, 3)",
        "# porter: off\nclass Own(nn.Module):\n    def forward(self, x):\n        return x\nkept = Own()\n# porter: on",
    ],
)
@pytest.mark.parametrize(
    "imports",
    [
        "import torch.nn as nn",
        "from torch import *\nfrom torch import nn",
        "import torch\nnn = torch.nn",
        "from shared import nn",
        "from shared import *",
    ],
)
def test_skipped_code_keeps_its_text_and_its_meaning(src, out, monkeypatch, imports, skipped):
    import mindspore
    import torch

    text = f"{imports}\n{skipped}\nported = nn.Conv2d(1, 2, 3)\nnote = '# porter: skip'; also = nn.Conv2d(1, 2, 3)\n"
    write(
        src,
        {
            "a.py": text,
            "shared.py": "from torch import nn\nlayer = nn.Conv2d(1, 2, 3)\n",
            "requirements.txt": "torch\n",
        },
    )
    assert convert(src, out).ok and skipped in (out / "a.py").read_text()
    monkeypatch.syspath_prepend(out)
    names = runpy.run_path(str(out / "a.py"))
    assert isinstance(names["kept"], torch.nn.Module)
    assert isinstance(names["ported"], mindspore.nn.Cell) and isinstance(names["also"], mindspore.nn.Cell)
    assert (out / "requirements.txt").read_text() == "mindspore>=2.10,<2.11\nnumpy<2\ntorch\n"
    convert(out, out.with_name("again"))
    assert snapshot(out.with_name("again")) == snapshot(out)


def test_off_without_on_leaves_the_rest_of_the_file(src, out):
    convert(write(src, {"a.py": f"# porter: off\n{MODEL}"}), out)
    assert snapshot(out) == snapshot(src)


def test_a_skipped_forward_in_a_ported_class_is_marked(src, out):
    result = convert(write(src, {"a.py": MODEL.replace("(self, x):", "(self, x):  # porter: skip")}), out)
    assert codes(result) == [("a.py", "C020")] and "def forward" in (out / "a.py").read_text()
