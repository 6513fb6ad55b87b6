import json
import shutil
import subprocess
import sys
from pathlib import Path

import mindspore as ms
import pytest
import torch

import porter
from porter.runtime import load_model

EXAMPLE = Path(__file__).parents[2] / "examples" / "shapes"
MODEL, INPUT = "models/hybrid.py:ShapeNet()", "4x1x16x16"


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "shapes.pt"
    model = load_model(MODEL, EXAMPLE)
    model(torch.randn(8, 1, 16, 16))  # moves the running statistics
    torch.save(model.state_dict(), path)
    return path


@pytest.fixture(scope="module")
def migrated(porter_cli, weights, tmp_path_factory):
    output = tmp_path_factory.mktemp("port") / "out"
    done = porter_cli(
        "migrate", EXAMPLE, "-o", output, "--model", MODEL, "--input", INPUT, "--weights", weights, "--json"
    )
    assert done.returncode == 0, done.stderr + done.stdout
    return output, json.loads(done.stdout)


def test_one_command_leaves_code_weights_and_proof(migrated):
    output, document = migrated
    assert (document["ok"], document["first_divergence"]) == (True, None)
    assert sum(layer["status"] == "ok" for layer in document["verification"]["layers"]) >= 10
    assert document == json.loads((output / "porter-report.json").read_text())
    page = (output / "porter-report.html").read_text()
    assert "Matches PyTorch" in page and "stem.2.norm" in page and 'src="' not in page


def test_stock_mindspore_loads_the_checkpoint_both_ways(migrated, weights):
    output, _ = migrated
    expected = torch.load(weights)["stem.2.norm.running_var"].numpy()
    for load in (ms.nn.Cell.load_state_dict, ms.load_param_into_net):
        net = load_model(MODEL, output)
        load(net, ms.load_checkpoint(str(output / "shapes.ckpt")))
        assert (net.stem[2].norm.moving_variance.asnumpy() == expected).all()


def test_the_ported_script_needs_neither_torch_nor_porter(migrated, weights):
    output, _ = migrated
    blocked = "import runpy, sys; sys.modules.update(torch=None, porter=None); sys.argv.pop(0); sys.path[0] = sys.argv[0].rpartition('/')[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    ported = subprocess.check_output(
        [sys.executable, "-B", "-c", blocked, output / "predict.py", output / "shapes.ckpt"]
    )
    assert ported == subprocess.check_output([sys.executable, "-B", EXAMPLE / "predict.py", weights])


def test_a_rerun_keeps_an_edit_and_blames_it(weights, tmp_path):
    output, options = tmp_path / "out", {"model": MODEL, "inputs": [INPUT], "weights": weights}
    porter.migrate(EXAMPLE, output, weights=weights)
    file = output / "models" / "hybrid.py"
    file.write_text(file.read_text().replace("approximate=False", ""))
    result = porter.migrate(EXAMPLE, output, **options)
    assert not result.ok
    assert result.to_json()["first_divergence"] == "stem.1"
    assert "Fix stem.1" in result.report.read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "models/absent.py:Net()"}, "does not exist"),
        ({"model": "models/hybrid.py:ShapeNet(depth=3)"}, "unexpected keyword argument 'depth'"),
        ({"inputs": ["4x3x16x16"]}, "On the input 4x3x16x16:float32"),
        ({"inputs": []}, "needs an input"),
        ({"model": None}, "no model"),
        ({"model": "models/hybrid.py:ShapeNet(classes=5)"}, "head.weight"),
        ({"weights": "absent.pt"}, "absent.pt"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(weights, tmp_path, options, cause):
    with pytest.raises(porter.PorterError, match=cause):
        porter.migrate(EXAMPLE, tmp_path / "out", **{"model": MODEL, "inputs": [INPUT], "weights": weights} | options)
    assert not (tmp_path / "out").exists()


def test_a_users_file_is_not_replaced(weights, tmp_path):
    (tmp_path / "shapes.ckpt").write_text("mine")
    with pytest.raises(porter.PorterError, match="not porter's"):
        porter.migrate(EXAMPLE, tmp_path, weights=weights)
    assert (tmp_path / "shapes.ckpt").read_text() == "mine"


def test_a_port_that_cannot_be_built_still_gets_weights_and_a_report(weights, tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    (source / "broken.py").write_text("def (:\n")
    file = source / "models" / "hybrid.py"
    file.write_text(
        file.read_text().replace("super().__init__()", "super().__init__()\n        torch._C._get_cudnn_enabled()")
    )
    result = porter.migrate(source, tmp_path / "out", model=MODEL, inputs=[INPUT], weights=weights)
    assert "is not ported" in result.stopped
    assert {finding.level for finding in result.code.findings} == {"error", "todo"}
    assert result.weights.ok and (tmp_path / "out" / "shapes.ckpt").exists()
    assert "The port is not verified" in result.report.read_text()


def test_own_rows_guide_the_weights_and_the_proof(tmp_path, monkeypatch):
    example = EXAMPLE.parent / "pack"
    monkeypatch.syspath_prepend(example / "library")
    state = load_model("model.py:Net()", example / "project").state_dict()
    torch.save(state, tmp_path / "net.pt")
    options = {"weights": tmp_path / "net.pt", "mappings": [example / "gates_pack"]}
    result = porter.migrate(example / "project", tmp_path / "out", model="model.py:Net()", inputs=["2x3"], **options)
    assert result.ok and result.verification.ok
    assert "gate.slope" not in state and "gate.slope" in ms.load_checkpoint(str(tmp_path / "out" / "net.ckpt"))
