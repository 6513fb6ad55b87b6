import json
import subprocess
import sys

import pytest
import torch
from typer.testing import CliRunner

from porter import PorterError
from porter.cli import build_app
from porter.report.html import render
from tests.checkpoint.common import stock_load

STATE = {"0.weight": torch.ones(3, 2), "1.weight": torch.ones(2), "1.bias": torch.ones(2)}
MODEL = "from torch import nn\nprint('noise')\nnet = nn.Sequential(nn.Embedding(3, 2), nn.LayerNorm(2))\n"


def run(*arguments):
    return CliRunner().invoke(build_app(), ["checkpoint", *map(str, arguments)])


def test_json_with_a_model_string(tmp_path, saved, porter_cli):
    (tmp_path / "model.py").write_text(MODEL)
    done = porter_cli("checkpoint", saved(STATE), "-o", "a.ckpt", "--model", "model.py:net", "--json", cwd=tmp_path)
    document = json.loads(done.stdout)
    assert (done.returncode, document["schema_version"], document["counts"]) == (0, 1, {"renamed": 3})
    assert [entry["target"] for entry in document["tensors"]] == list(stock_load(tmp_path / "a.ckpt"))


def test_without_a_model_neither_framework_is_imported(tmp_path, saved):
    code = (
        "import porter, sys; porter.convert_checkpoint(*sys.argv[1:]); print({'torch', 'mindspore'} & {*sys.modules})"
    )
    output = subprocess.check_output([sys.executable, "-c", code, saved(STATE), tmp_path / "a.ckpt"], text=True)
    assert output == "set()\n"


def test_a_dry_run_lists_every_tensor_and_exits_1_on_doubt(tmp_path, saved):
    done = run(saved(STATE), "-o", tmp_path / "a.ckpt", "--dry-run")
    assert done.exit_code == 1
    assert all(text in done.stdout for text in ("1.gamma", "an Embedding", "wrote nothing", "Pass --model"))
    assert not (tmp_path / "a.ckpt").exists()


def test_a_mismatch_still_prints_the_account(tmp_path, saved):
    (tmp_path / "model.py").write_text(MODEL)
    source = saved({"0.weight": torch.ones(4, 2)})
    done = run(source, "-o", tmp_path / "a.ckpt", "--model", f"{tmp_path}/model.py:net", "--json")
    assert isinstance(done.exception, PorterError)
    assert json.loads(done.stdout)["counts"] == {"misshapen": 1, "missing": 2}


def test_the_report_section_keeps_keys_as_text(saved, convert):
    result, _ = convert(saved({"<script>.weight": torch.ones(2, 2)}))
    html = render("checkpoint_section.html.j2", weights=result)
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    with pytest.raises(PorterError) as caught:
        convert(saved(STATE), model=torch.nn.Linear(2, 2))
    assert "No weights were written" in render("checkpoint_section.html.j2", weights=caught.value.result)
