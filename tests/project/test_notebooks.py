import json

import pytest

from porter import convert
from tests.project.trees import MODEL, cells_of, codes, edit, notebook, write

CONV, PORTED = "nn.Conv2d(1, 2, 3)", 'nn.Conv2d(1, 2, 3, pad_mode="valid", has_bias=True)'


def _ported(src, out, *cells):
    result = convert(write(src, {"a.ipynb": notebook("from torch import nn", *cells)}), out)
    return result, cells_of(out / "a.ipynb")[1:]


@pytest.mark.parametrize(
    "cell",
    [
        "%matplotlib inline\nCONV",
        "!pip install 'torch \\\n  --quiet\nCONV",
        "!echo (\nCONV",
        "pip install torch\nCONV",
        "files = !ls\nCONV",
        "if True:\n    !ls\n    %time layer = CONV",
        "%timeit -n 3 CONV",
        "%%time\nCONV\n",
        "nn.Conv2d?\nCONV",
        "text = '''\n%d items\n!'''\nrest = (7\n  % 2)\nCONV",
        "await ready()\nCONV;",
    ],
)
def test_magics_stay_and_names_are_shared_between_cells(src, out, cell):
    result, cells = _ported(src, out, "# Title, about torch", cell.replace("CONV", CONV), "", "%%bash\necho nn.Conv2d(")
    assert result.ok and cells == ["# Title, about torch", cell.replace("CONV", PORTED), "", "%%bash\necho nn.Conv2d("]


def test_findings_name_their_cell_and_a_bad_cell_stops_no_other(src, out):
    result, cells = _ported(
        src, out, "x = 1\nprint 'old'", "%%time\nx = 1\nnn.Missing()", "%%writefile a.py\nimport torch", CONV
    )
    assert sorted((f.cell, f.line, f.code) for f in result.findings) == [(2, 2, "F001"), (3, 3, "T001"), (4, 1, "F001")]
    assert cells[1].startswith("%%time\nx = 1\n# porter: todo") and cells[3] == PORTED


def test_only_the_ported_lines_of_the_file_change(src, out):
    before = notebook("# 标题".replace("标", "T标"), MODEL).replace("\n", "\r\n")
    convert(write(src, {"a.ipynb": before, "plain.ipynb": json.dumps(json.loads(notebook("x = 1")))}), out)
    lines = set((out / "a.ipynb").read_bytes().decode().split("\r\n"))
    assert len([line for line in before.split("\r\n") if line not in lines]) == 4
    assert (out / "plain.ipynb").read_bytes() == (src / "plain.ipynb").read_bytes()


@pytest.mark.parametrize("text", ["", "[]", '{"worksheets": []}', '{"cells": [3]}', '{"cells": [{"source": [1]}]}'])
def test_a_damaged_notebook_is_reported(src, out, text):
    assert codes(convert(write(src, {"a.ipynb": text}), out)) == [("a.ipynb", "F001")]


def test_a_notebook_that_was_run_and_edited_merges_and_still_opens(src, out):
    _ported(src, out, "a = 1", "b = 2")
    edit(out / "a.ipynb", '"outputs": []', '"outputs": [{"output_type": "stream"}]')
    edit(out / "a.ipynb", "a = 1", "a = 'mine'")
    result, cells = _ported(src, out, "a = 1", "b = 3", "c = 4")
    assert result.ok and cells == ["a = 'mine'", "b = 3", "c = 4"] and "stream" in (out / "a.ipynb").read_text()
    result, cells = _ported(src, out, "a = 'new'", "b = 3", "c = 4")
    assert codes(result) == [("a.ipynb", "F003")] and "'mine'" in cells[0] and "'new'" in cells[0]
