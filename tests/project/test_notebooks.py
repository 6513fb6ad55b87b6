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
        "layer = %time CONV  # how long?",
        "took = %timeit -o -q -n3 CONV",
        "%time for _ in range(3): CONV",
        "%time layer = \\\n    CONV",
        "%prun -s cumulative -l 5 CONV",
        "%%timeit -n 2 first = CONV\nsecond = CONV",
        "%%timeit -n 2 -r 3\nCONV",
        "%%capture log\n%%time\nCONV",
        "\n  if True:\n      !ls\n  CONV",
        "%matplotlib inline\r\n%time CONV\r\nCONV",
        "await ready()\nCONV;",
    ],
)
def test_magics_stay_and_names_are_shared_between_cells(src, out, cell):
    result, cells = _ported(src, out, "# Title, about torch", cell.replace("CONV", CONV), "", "%%bash\necho nn.Conv2d(")
    assert result.ok and cells == ["# Title, about torch", cell.replace("CONV", PORTED), "", "%%bash\necho nn.Conv2d("]


def test_findings_name_their_cell_and_a_bad_cell_stops_no_other(src, out):
    result, cells = _ported(
        src, out, "x = 1\nprint 'old'", "%%time\nx = 1\nnn.Missing()", "%%cython\nimport torch", CONV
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


def test_a_timed_statement_that_gains_a_mark_stays_timed(src, out):
    result, cells = _ported(src, out, "%time nn.Missing()", "%%timeit -n 1 x = nn.Missing()\nx")
    assert [(f.cell, f.line, f.code) for f in result.findings] == [(2, 1, "T001"), (3, 1, "T001")]
    assert cells[0].splitlines()[1].startswith("%time ") and cells[1].startswith("%%timeit -n 1\n# porter: todo")
    assert "porter-timer" not in "".join(cells)


@pytest.mark.parametrize(
    "cell", ["%debug nn.ReLU()", "!echo {nn.ReLU}", "!python -c 'import torch'", "%%px\nnn.ReLU()", "print 'old'"]
)
def test_pytorch_code_that_stays_is_reported_even_if_nothing_else_is(src, out, cell):
    result, cells = _ported(src, out, cell)
    assert [(f.cell, f.code) for f in result.findings] == [(2, "F001")] and cells == [cell]


def test_a_written_file_is_ported_as_a_module_of_its_own(src, out):
    more = "%%writefile -a net.py\n\nspare = nn.Conv2d(1, 2, 3)\nnn.Missing()"
    script = "%%python\nimport torch\nprint(torch.sin(torch.ones(1)))"
    result, cells = _ported(src, out, f"%%writefile net.py\n{MODEL}", more, "from net import Net\nNet().eval()", script)
    assert [(f.path, f.cell, f.line, f.code) for f in result.findings] == [("a.ipynb", 3, 4, "T001")]
    assert cells[0].startswith("%%writefile net.py\n") and "from mindspore import nn" in cells[0]
    assert PORTED in cells[1] and "eval" not in cells[2] and "torch" not in cells[3]
    assert not (out / "net.py").exists() and convert(src, out).reused == 1


def test_a_file_that_is_written_twice_and_also_exists_is_ported_each_time(src, out):
    write(src, {"net.py": MODEL})
    texts = [f"%%writefile net.py\nfrom torch import nn\n{name} = {CONV}" for name in "ab"]
    result, cells = _ported(src, out, *texts)
    assert result.ok and cells[0].endswith(f"a = {PORTED}") and cells[1].endswith(f"b = {PORTED}")


def test_a_merge_repeats_no_cell_id(src, out):
    def with_ids(*sources):
        document = json.loads(notebook(*sources))
        cells = [cell | {"id": f"cell-{number}"} for number, cell in enumerate(document["cells"])]
        return json.dumps(document | {"cells": cells, "nbformat_minor": 5})

    convert(write(src, {"a.ipynb": with_ids("a = 1", "b = 2")}), out)
    write(out, {"a.ipynb": with_ids("a = 1", "b = 2", "mine = 3")})
    convert(write(src, {"a.ipynb": with_ids("# Title", "a = 1", "b = 2", "new = 4")}), out)
    ids = [cell["id"] for cell in json.loads((out / "a.ipynb").read_text())["cells"]]
    assert len(ids) == len(set(ids)) >= 4


def test_a_cell_of_no_known_type_is_reported(src, out):
    text = notebook("import torch").replace('"code"', '"Code"')
    assert codes(convert(write(src, {"a.ipynb": text}), out)) == [("a.ipynb", "F001")]
