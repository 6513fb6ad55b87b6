import csv
import io
import json

import pytest

from porter import PorterError
from porter.project.scan import scan
from tests.project.trees import MODEL, TODO, notebook, snapshot, write

FILES = {
    "net.py": MODEL + "\n\nnorm = nn.BatchNorm2d(3)\nsecond = nn.Conv2d(1, 2, 3)\n",
    "todo.py": TODO,
    "hub.ipynb": notebook("import timm", "x = 1\ntimm.create_model('a')"),
    "plain.py": "import numpy as np\n\nnp.ones(3).repeat(2)\n",
    "old.py": "print 'a'\n",
    "ops/kernel.cu": "",
    "ops/bind.cpp": "#include <torch/extension.h>\n",
    "ops/other.cpp": "",
}


def test_every_api_has_its_places_and_blockers_come_first(src):
    result = scan(write(src, FILES))
    apis = {api.description.api: api for api in result.apis}
    assert list(apis)[:2] == ["timm.create_model", "torch.no_such_api"] and len(result.blockers) == 2
    assert list(map(str, apis["torch.nn.Conv2d"].places)) == ["net.py:7", "net.py:16"]
    assert list(map(str, apis["timm.create_model"].places)) == ["hub.ipynb:cell 2:2"]
    norm = apis["torch.nn.BatchNorm2d"].description
    assert norm.status == "differs" and "momentum" in norm.differs and "running_mean → moving_mean" in norm.renames
    assert "groups → group" in apis["torch.nn.Conv2d"].description.renames
    assert [library.files for library in result.libraries] == [["hub.ipynb"], ["ops/bind.cpp", "ops/kernel.cu"]]
    assert [finding.path for finding in result.findings] == ["old.py"]
    assert (result.files, result.files_with_torch, result.ok) == (5, 3, False)
    assert snapshot(src, state=True).keys() == FILES.keys()


def test_a_mapped_api_blocks_where_its_arguments_do(src, tmp_path):
    write(tmp_path, {"rows.toml": '["mylib.f"]\nsignature = "x, fast=False"\nto = "ops.sin($x)"\n'})
    write(src, {"a.py": "import mylib\n\nmylib.f(1)\nmylib.f(1, fast=True)\n"})
    (api,) = scan(src, mappings=[tmp_path / "rows.toml"]).apis
    assert (api.description.status, api.blocks, len(api.places)) == ("renamed", True, 2) and "`fast`" in api.caveats[0]


def test_the_terminal_report_and_the_exit_status(src, cli):
    shown = cli("scan", write(src, FILES), "-v")
    assert shown.exit_code == 1 and shown.stdout.index("Blockers") < shown.stdout.index("torch.nn.Conv2d -> nn.Conv2d")
    assert "net.py:7, net.py:16" in shown.stdout and "old.py:1:1: F001" in shown.stdout
    clean = cli("scan", src / "net.py", "--json")
    assert clean.exit_code == 0 and json.loads(clean.stdout)["schema_version"] == 1


def test_names_stay_text_in_every_format(src, out, cli):
    name = "=1+1|`<img src=x onerror=alert(1)>[a](b)*.py"
    write(src, {name: TODO})
    cli("scan", src, *(part for suffix in ("html", "md", "json", "csv") for part in ("-o", out / f"r.{suffix}")))
    reports = {path.partition(".")[2]: data.decode("utf-8-sig") for path, data in snapshot(out).items()}
    assert json.loads(reports["json"])["apis"][0]["places"][0]["path"] == name
    assert next(csv.DictReader(io.StringIO(reports["csv"])))["places"] == f"'{name}:3"
    assert "<img" not in reports["html"] + reports["md"] and "&lt;img" in reports["html"]
    assert r"=1+1\|\`&lt;img src=x onerror=alert(1)&gt;\[a\](b)\*.py:3 |" in reports["md"]


def test_a_report_replaces_only_porters_own_html(src, out, cli):
    write(src, {"net.py": MODEL})
    write(out, {"mine.html": "mine"})
    assert [cli("scan", src, "-o", out / "r.html").exit_code for _ in range(2)] == [0, 0]
    for name, cause in (("mine.html", "already exists"), ("r.xlsx", "Cannot tell the format")):
        with pytest.raises(PorterError, match=cause):
            cli("scan", src, "-o", out / name)
    assert (out / "mine.html").read_text() == "mine"
