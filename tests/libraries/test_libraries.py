"""Porting a library along with the project that imports it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import porter
from porter.report.convert import convert_text
from porter.report.convert_html import convert_html
from tests.libraries.conftest import write

USES_A_LAYER = "from zoo.layers import Scale\n\nlayer = Scale(2)\n"
BY_NAME = "import torch\nimport zoo\n\nprint(zoo.create('small')(torch.ones(1, 2, 1)).tolist())\n"


def convert(files, **options):
    return porter.convert(write(Path("src"), files), "out", **{"mappings": ["pack"]} | options)


def copied(result):
    (library,) = result.libraries
    return {path.removeprefix("zoo/") for path in library.files}


def printed(site, *arguments):
    """The unported library is on the path too, as it is on the user's machine."""
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split("\n")[:-1]


def test_only_what_the_project_needs_is_copied_and_nothing_is_imported():
    result = convert({"use.py": USES_A_LAYER})
    assert result.ok and "zoo" not in sys.modules
    assert copied(result) == {"__init__.py", "layers/__init__.py", "layers/scaling.py"}
    assert "def construct" in Path("out/zoo/layers/scaling.py").read_text()
    assert Path("out/zoo/LICENSE").read_text() == "The zoo's terms.\n"
    assert result.to_json()["libraries"][0]["version"] == "1.5"


def test_a_script_in_a_subfolder_builds_a_model_by_name(site):
    left_out = (
        "try:\n    getattr(__import__('z' + 'oo'), 'ker' + 'nel')\nexcept AttributeError as error:\n    print(error)\n"
    )
    result = convert({"tools/deep/run.py": BY_NAME + left_out})
    assert result.ok and "models/broken.py" in copied(result) and "native.py" not in copied(result)
    output, advice = printed(site, "out/tools/deep/run.py")
    assert output == "[[3.0, 3.0]]" and "--library zoo" in advice


def test_a_project_that_is_one_package_finds_the_library(site):
    convert({"__init__.py": '"""A package."""\nfrom . import run\n', "run.py": BY_NAME})
    assert printed(site, "-c", "import out; print(out.__doc__)") == ["[[3.0, 3.0]]", "A package."]


def test_a_subclass_of_a_librarys_layer_becomes_a_cell():
    child = (
        "import zoo\n\n\nclass Child(zoo.layers.Scale):\n    def forward(self, x):\n        return super().forward(x)\n"
    )
    convert({"child.py": child})
    assert "return super().construct(x)" in Path("out/child.py").read_text()


@pytest.mark.parametrize(
    ("code", "reached"),
    [
        (USES_A_LAYER, []),
        (USES_A_LAYER + "layer.quantised()\n", ["torch.no_such_quantiser"]),
        ("import zoo.layers as layers\n\nlayers.exported(None)\n", ["torch.no_such_exporter"]),
        ("from zoo.layers import *\n\nexported(None)\n", ["torch.no_such_exporter"]),
        ("from zoo import create\n\ncreate('broken')\n", ["torch.no_such_model"]),
        ("from zoo import models\n\nmodels.__dict__[input()]()\n", ["torch.no_such_model"]),
        ("from common import *\n\nlayers.exported(None)\n", ["torch.no_such_exporter"]),
    ],
)
def test_only_the_findings_that_the_project_reaches_are_reported(code, reached):
    result = convert({"use.py": code, "common.py": "from zoo import layers\n"})
    assert [finding["api"] for finding in result.to_json()["findings"]] == reached
    assert result.libraries[0].unreached > 0
    assert ("In zoo, where the project can reach them:" in convert_text(result)) == bool(reached)
    assert all(api in convert_html(result) for api in reached)
    assert porter.scan("src", mappings=["pack"]).ok == (not reached)


def test_a_rerun_reuses_the_library_and_merges_edits_to_it(site):
    first = convert({"use.py": USES_A_LAYER})
    again = convert({})
    assert (again.changes, again.reused) == ([], 1 + len(copied(first)))
    ported, installed = Path("out/zoo/layers/scaling.py"), site / "zoo/layers/scaling.py"
    ported.write_text(ported.read_text().replace("self.factor = factor", "self.factor = 2 * factor"))
    installed.write_text(installed.read_text() + "\n\nADDED = 1\n")
    assert convert({}).ok
    assert "2 * factor" in ported.read_text() and "ADDED = 1" in ported.read_text()


def test_any_package_comes_whole_when_asked_for_and_is_remembered(site):
    shutil.move(site, "checkout")
    result = convert({"use.py": USES_A_LAYER}, mappings=[], libraries=["zoo=checkout"])
    assert "native.py" in copied(result)
    assert convert({}, mappings=[]).changes == []


def test_a_library_that_is_not_installed_gets_a_todo_that_says_what_to_do(monkeypatch):
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if not Path(folder, "timm").exists()])
    (finding,) = convert({"use.py": "import timm\n\ntimm.create_model('resnet18')\n"}).findings
    assert finding.code == "T004" and "install timm" in finding.message


def test_a_port_does_not_lose_its_library_by_accident(site):
    convert({"use.py": USES_A_LAYER})
    shutil.rmtree(site / "zoo")
    with pytest.raises(porter.PorterError, match="The port holds zoo, which is not installed"):
        convert({})
    assert convert({}, no_libraries=True).libraries == [] and not Path("out/zoo/__init__.py").exists()


def test_the_projects_own_copy_of_a_library_is_the_one_that_counts():
    assert convert({"use.py": USES_A_LAYER, "zoo/__init__.py": "", "zoo/layers.py": "Scale = int\n"}).libraries == []


def test_the_requirements_gain_those_of_the_library():
    convert({"use.py": USES_A_LAYER, "requirements.txt": "torch\ntqdm\n"})
    lines = Path("out/requirements.txt").read_text().splitlines()
    assert lines[2:] == ["pyyaml", "# torch", "tqdm"]


@pytest.mark.parametrize(("old", "fits"), [("self.factor = factor", True), ("self.scale = factor", False)])
def test_a_packs_change_is_made_or_reported(old, fits):
    change = f'changes = [{{ file = "layers/scaling.py", old = "{old}", new = "self.factor = 7", why = "a trial" }}]\n'
    Path("pack/pack.toml").write_text(Path("pack/pack.toml").read_text() + change)
    result = convert({"use.py": USES_A_LAYER})
    assert ("self.factor = 7" in Path("out/zoo/layers/scaling.py").read_text()) == fits
    assert ["does not fit zoo 1.5" in finding.message for finding in result.findings] == [True] * (not fits)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"libraries": ["absent"]}, "no pure-Python package absent"),
        ({"libraries": ["zoo=pack"]}, "holds no Python package zoo"),
        ({"libraries": ["zoo-models"]}, "is no library that can be ported"),
        ({"libraries": ["use"]}, "The source has its own use"),
        ({"libraries": ["zoo"], "no_libraries": True}, "--no-libraries for none"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(options, cause):
    with pytest.raises(porter.PorterError, match=cause):
        convert({"use.py": USES_A_LAYER}, **options)
