import re
from pathlib import Path

import pytest

import porter

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("name", ["README.md", "README.zh.md"])
def test_the_before_and_after_is_what_porter_writes(name, tmp_path):
    lines = re.search(r"```diff\n(.*?)```", (ROOT / name).read_text("utf-8"), re.S)[1].splitlines()
    before, after = ("".join(f"{line[1:]}\n" for line in lines if not line.startswith(sign)) for sign in "+-")
    (tmp_path / "head.py").write_text(f"from torch import nn\n{before}")
    porter.convert(tmp_path / "head.py", tmp_path / "ported.py")
    assert (tmp_path / "ported.py").read_text() == f"from mindspore import nn\n{after}"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
