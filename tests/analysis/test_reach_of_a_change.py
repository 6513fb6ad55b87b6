"""A rerun redoes a function's file when a caller comes, changes or goes."""

import pytest

from porter import convert
from tests.project.trees import MODEL, write

SPREAD = "def spread(values):\n    return values.std()\n"
CALLER = "import numpy\nimport torch\nfrom stats import spread\n\nprint(spread({}.ones(3)))\n"


def test_a_caller_reaches_the_file_that_it_calls_and_no_other(tmp_path):
    src, out = tmp_path / "src", tmp_path / "out"
    convert(write(src, {"stats.py": SPREAD, "net.py": MODEL, "old.py": CALLER.format("numpy")}), out)
    assert (out / "stats.py").read_text() == SPREAD

    assert convert(write(src, {"new.py": CALLER.format("torch")}), out).reused == 2
    assert "call_std" in (out / "stats.py").read_text()

    convert(write(src, {"new.py": CALLER.format("numpy")}), out)
    assert (out / "stats.py").read_text() == SPREAD

    convert(write(src, {"new.py": CALLER.format("torch")}), out)
    (src / "new.py").unlink()
    assert convert(src, out).reused == 2 and (out / "stats.py").read_text() == SPREAD


def test_a_namesake_is_no_caller_and_a_name_that_is_passed_on_is(tmp_path):
    src, out = tmp_path / "src", tmp_path / "out"
    files = {"stats.py": f"__all__ = []\n{SPREAD}", "plain.py": "import stats\n", "other.py": SPREAD}
    convert(write(src, files | {"user.py": CALLER.replace("stats", "other").format("numpy")}), out)

    assert convert(write(src, {"user.py": CALLER.replace("stats", "other").format("torch")}), out).reused == 2
    assert "values.std()" in (out / "stats.py").read_text()

    convert(write(src, {"other.py": "from stats import spread\n"}), out)
    assert "values.std()" not in (out / "stats.py").read_text()


FEATURES = """from picking import pick

BOX_SIZE = 4


def features(source, sink):
    sink(pick(source.load()))
    return source.load()
"""
HEAD = """import torch
from features import features


def predict(source, sink):
    return torch.mean(features(source, sink))
"""
PICKING = "import torch\n\n\ndef pick(rows):\n    return {}\n"


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_answer_that_ports_share_is_redone_for_all_of_them(tmp_path, jobs):
    """Whether `features.py` handles empty tensors is asked once, and rests on the code in `picking.py`."""
    src, out = tmp_path / "src", tmp_path / "out"
    heads = [f"head_{number}.py" for number in range(4)]  # so that a worker gets the answer from the other
    files = dict.fromkeys(heads, HEAD) | {"features.py": FEATURES}
    convert(write(src, files | {"picking.py": PICKING.format("torch.abs(rows)")}), out, jobs=jobs)
    assert not any("ms_compat" in (out / head).read_text() for head in heads)

    convert(write(src, {"picking.py": PICKING.format("rows[rows > 0]")}), out, jobs=jobs)
    assert all("ms_compat" in (out / head).read_text() for head in heads)
