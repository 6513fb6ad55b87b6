import sys

import pytest

from porter import PorterError
from porter.runtime import framework_of, imports_of, load_model

NET = """\
import {base}
import ms_compat
from .parts import WIDTH

class Net({cls}):
    def __init__(self, scale=1):
        super().__init__()
        self.width = WIDTH * scale
        self.helper = ms_compat.NAME

    def late(self):
        import extra
        return extra.NAME
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def tree(root, base="torch", cls="torch.nn.Module", width=3, package=True):
    named = f"NAME = {root.name!r}"
    files = {"models/net.py": NET.format(base=base, cls=cls), "models/parts.py": f"WIDTH = {width}"}
    files |= {"ms_compat/__init__.py": named, "extra.py": named} | ({"models/__init__.py": ""} if package else {})
    return write(root, files)


@pytest.mark.parametrize("package", [True, False])
@pytest.mark.parametrize("spec", ["models/net.py:Net(scale=2)", "models.net:Net(**{'scale': 2})"])
def test_two_trees_with_the_same_module_names(tmp_path, spec, package):
    path = sys.path[:]
    one = load_model(spec, tree(tmp_path / "one", package=package))
    two = load_model(spec, tree(tmp_path / "two", "mindspore", "mindspore.nn.Cell", 5, package))
    assert (framework_of(one), one.width, one.helper) == ("torch", 6, "one")
    assert (framework_of(two), two.width, two.helper) == ("mindspore", 10, "two")
    for model in (one, two, one):
        with imports_of(model):
            assert model.late() == model.helper
    assert sys.path == path
    assert not {"models.net", "extra"} & set(sys.modules)
    assert not list(tmp_path.rglob("__pycache__"))


def test_the_callers_module_of_the_same_name_survives(tmp_path, monkeypatch):
    mine = type(sys)("ms_compat")
    monkeypatch.setitem(sys.modules, "ms_compat", mine)
    assert load_model("models/net.py:Net", tree(tmp_path / "one")).helper == "one"
    assert sys.modules["ms_compat"] is mine


@pytest.mark.parametrize("name", ["my-net.v2.py", "random.py"])
def test_a_script_with_an_odd_name_that_parses_arguments(tmp_path, name):
    write(tmp_path, {name: "import argparse, torch\nargparse.ArgumentParser().parse_args()\nnet = torch.nn.ReLU()"})
    assert type(load_model(f"{tmp_path / name}:net")).__name__ == "ReLU"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("net.py", "is not a MODEL"),
        ("gone.py:Net()", "gone.py does not exist"),
        ("gone:Net()", "No module named 'gone'"),
        ("net.py:build(", "is not Python"),
        ("net.py:biuld()", "Did you mean build"),
        ("net.py:build()", r"ZeroDivisionError.*net.py:2: return 1 / 0"),
        ("net.py:3", "gives a int"),
        ("broken.py:x", r"SyntaxError.*broken.py:1"),
        ("leaves.py:x", r"SystemExit.*leaves.py:1"),
    ],
)
def test_errors_name_the_cause(tmp_path, spec, message):
    write(tmp_path, {"net.py": "def build():\n    return 1 / 0", "broken.py": "def (", "leaves.py": "raise SystemExit"})
    with pytest.raises(PorterError, match=message):
        load_model(spec, tmp_path)
