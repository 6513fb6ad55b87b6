"""A rerun redoes a function's file when a caller comes, changes or goes."""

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
