"""`export_model`, `verify_port(compiled=True)`, and the exporters that a ported script calls."""

import json
import zipfile

import mindspore as ms
import numpy as np
import onnxruntime
import pytest
import torch
from mindspore import nn, ops
from typer.testing import CliRunner

import porter
from porter.cli import build_app
from porter.compat import exporting

SOURCE = """
import mindspore as ms
from mindspore import nn, ops


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = nn.Dense(3, 3)
        self.drop = nn.Dropout(p=0.5)

    def construct(self, x, scale=1):
        out = self.drop(self.first(x))
        out += x
        return {"scores": out * scale, "loss": None}
"""


class Original(torch.nn.Module):
    def __init__(self, inner=None):
        super().__init__()
        self.first = torch.nn.Linear(3, 3)
        self.block = torch.nn.Sequential(inner or torch.nn.ReLU())

    def forward(self, x):
        return self.block(self.first(x))


class Port(nn.Cell):
    def __init__(self, inner=None):
        super().__init__()
        self.first = nn.Dense(3, 3)
        self.block = nn.SequentialCell(inner or nn.ReLU())

    def construct(self, x):
        return self.block(self.first(x))


class Flip(torch.nn.Module):
    def forward(self, x):
        return x.transpose(0, 1)


class FlipsOnlyEagerly(nn.Cell):
    def construct(self, x):
        return x.transpose(0, 1)


class ReadsValues(nn.Cell):
    def construct(self, x):
        return ms.Tensor(x.asnumpy() * 2)


class FixesTheBatch(nn.Cell):
    def construct(self, x):
        return x / x.shape[0]


def batch(size):
    return np.random.default_rng(size).normal(size=(size, 3)).astype("float32")


def loaded(file, array):
    if str(file).endswith(".onnx"):
        return onnxruntime.InferenceSession(file).run(None, {"input_0": array})[0]
    return nn.GraphCell(ms.load(str(file)))(ms.Tensor(array)).asnumpy()


@pytest.fixture
def model(tmp_path):
    (tmp_path / "net.py").write_text(SOURCE)
    return f"{tmp_path / 'net.py'}:Net().set_train()"


@pytest.mark.parametrize("suffix", [".mindir", ".onnx"])
def test_the_file_has_pytorchs_weights_and_takes_any_batch(tmp_path, model, suffix):
    layer = torch.nn.Linear(3, 3)
    torch.save({f"first.{key}": value for key, value in layer.state_dict().items()}, tmp_path / "w.pt")
    file = tmp_path / f"net{suffix}"
    result = porter.export_model(model, file, ["2x3", "scale=value:2"], weights=tmp_path / "w.pt", dynamic_batch=True)
    assert (result.ok, result.file, result.inputs) == (True, str(file), ["2x3:float32"])
    x = batch(7)
    found = loaded(file, x)
    np.testing.assert_allclose(found, (layer(torch.tensor(x)).detach().numpy() + x) * 2, atol=1e-5)


def test_a_file_that_differs_is_not_kept_and_the_model_is_left_alone(tmp_path):
    port = Port(FlipsOnlyEagerly()).set_train()
    names = [parameter.name for parameter in port.get_parameters()]
    result = porter.export_model(port, tmp_path / "net.mindir", "3x3")
    assert (result.ok, result.first_divergence, list(tmp_path.iterdir())) == (False, "block.0", [])
    assert port.first.training
    assert names == [parameter.name for parameter in port.get_parameters()]


def test_a_batch_size_that_onnx_fixed_is_found(tmp_path):
    result = porter.export_model(Port(FixesTheBatch()), tmp_path / "net.onnx", "2x3", dynamic_batch=True)
    assert result.first_divergence == "block.0"


def test_what_does_not_compile_names_its_layer_and_line(tmp_path):
    with pytest.raises(porter.PorterError, match=r"cannot export block\.0: .*x\.asnumpy"):
        porter.export_model(Port(ReadsValues()), tmp_path / "net.mindir", "2x3")
    assert ms.jit(Port(ReadsValues()).construct)(ms.Tensor(batch(2))).shape == (2, 3)  # not left in strict mode


def test_a_large_model_keeps_its_weights_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(ms.train.serialization, "TOTAL_SAVE", 0)
    port = Port()
    result = porter.export_model(port, tmp_path / "net.mindir", "2x3")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net_graph.mindir", "net_variables"]
    np.testing.assert_allclose(loaded(result.file, batch(2)), port(ms.Tensor(batch(2))).asnumpy(), atol=1e-6)


@pytest.mark.parametrize(
    ("given", "name", "inputs", "cause"),
    [
        (Port, "net.pb", "2x3", "does not tell the format"),
        (Port, "taken.mindir", "2x3", "already exists"),
        (Port, "net.mindir", (), "needs example inputs"),
        (Port, "net.mindir", "2x5", "Running Port raised"),
        (Original, "net.mindir", "2x3", "is a PyTorch model"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(tmp_path, given, name, inputs, cause):
    (tmp_path / "taken.mindir").write_text("mine")
    with pytest.raises(porter.PorterError, match=cause):
        porter.export_model(given(), tmp_path / name, inputs)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_command_prints_json(tmp_path, model):
    done = CliRunner().invoke(build_app(), ["export", model, "-i", "2x3", "-o", str(tmp_path / "a.onnx"), "--json"])
    assert (done.exit_code, json.loads(done.stdout)["ok"]) == (0, True)


def test_verify_compares_three_compiled_forms():
    result = porter.verify_port(Original(), Port(), "2x3", compiled=True)
    assert result.ok
    assert {one.form: one.status for one in result.compiled} == dict.fromkeys(("jit", "mindir", "gradients"), "matches")


def test_verify_names_the_layer_that_is_right_only_eagerly():
    result = porter.verify_port(Original(Flip()), Port(FlipsOnlyEagerly()), "3x3", compiled=True)
    assert result.first_divergence == "block.0"
    assert [finding.check for finding in result.guilty[0].findings] == ["compiled"] * 3


def test_a_script_never_saves_a_graph_that_differs(tmp_path):
    traced = exporting.trace(Port(FlipsOnlyEagerly()), ops.randn(3, 3))
    with pytest.raises(RuntimeError, match="other results"):
        traced.save(tmp_path / "net.pt")
    assert not list(tmp_path.iterdir())


def test_torchscript_is_refused(tmp_path):
    zipfile.ZipFile(tmp_path / "net.pt", "w").close()
    with pytest.raises(NotImplementedError, match="TorchScript"):
        exporting.load_traced(tmp_path / "net.pt")
