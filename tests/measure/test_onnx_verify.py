import runpy
import warnings

import numpy as np
import onnx
import pytest
import torch
from mindspore import nn, ops

from porter import PorterError, verify_onnx, verify_port
from porter.report.verify import render_report
from porter.runtime.onnx_scopes import module_path
from tests.measure import networks

IMAGES = ["2x3x8x8"]
EXPORTERS = {"old": {"dynamo": False}, "new": {"dynamo": True}, "unoptimized": {"dynamo": True, "optimize": False}}


def export(model, example, path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), (example,), path, verbose=False, **options)
    return path


@pytest.fixture(scope="module", params=EXPORTERS)
def graph(request, original, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "net.onnx"
    return export(original, torch.zeros(2, 3, 8, 8), path, **EXPORTERS[request.param])


def guilty(graph, port, **options):
    return [culprit.layer for culprit in verify_onnx(graph, port, IMAGES, **options).guilty]


def test_a_right_port_passes_and_keeps_its_weights(graph):
    port = networks.NetPort()
    before = port.stem.weight.asnumpy().copy()
    result = verify_onnx(graph, port, IMAGES)
    assert result.ok and result.max_error < 1e-5
    compared = {layer.path for layer in result.layers if layer.status == "ok"}
    assert compared >= {"stem", "pool", "body.0", "body.0.norm", "body.1.relu", "head"}
    np.testing.assert_array_equal(port.stem.weight.asnumpy(), before)


def test_only_the_wrong_layer_is_blamed(graph):
    port = networks.NetPort()
    port.body[1].relu = nn.LeakyReLU(0.001)
    result = verify_onnx(graph, port, IMAGES)
    assert [culprit.layer for culprit in result.guilty] == ["body.1.relu"]
    assert "body.1.relu" in render_report(result)
    assert guilty(graph, networks.NetPort(pool_stride=1)) == ["pool"]


def test_a_parents_own_code_is_blamed(graph):
    class WithoutShortcut(networks.BlockPort):
        def construct(self, x):
            return self.relu(self.relu(self.norm(self.conv(x))) - x)

    class Crashing(networks.BlockPort):
        def construct(self, x):
            return ops.reshape(x, (7, 7))

    for block in (WithoutShortcut, Crashing):
        port = networks.NetPort()
        port.body = nn.SequentialCell(networks.BlockPort(), block())
        assert guilty(graph, port) == ["body.1"]


def test_weights_from_a_file_check_folded_batch_norms(graph, original, tmp_path):
    torch.save(original.state_dict(), tmp_path / "net.pt")
    port = networks.NetPort()
    assert guilty(graph, port, weights=tmp_path / "net.pt") == []
    port.body[0].norm = nn.BatchNorm2d(4, eps=1e-3)
    assert guilty(graph, port, weights=tmp_path / "net.pt") == ["body.0.norm"]


def test_a_graph_without_names(exported, tmp_path):
    model = onnx.load(exported)
    for index, node in enumerate(model.graph.node):
        node.name = f"n{index}"
    onnx.save(model, tmp_path / "bare.onnx")
    pool = next(node.name for node in model.graph.node if node.op_type == "MaxPool")
    port = networks.NetPort()
    assert guilty(tmp_path / "bare.onnx", port) == []
    port.pool = nn.AvgPool2d(2, 2)
    assert guilty(tmp_path / "bare.onnx", port) == ["(model)"]
    assert guilty(tmp_path / "bare.onnx", port, name_map={pool: "pool"}) == ["pool"]


def test_attention_with_tied_and_transposed_weights(tmp_path):
    path = export(networks.Gpt(), torch.zeros(2, 6, dtype=torch.int64), tmp_path / "gpt.onnx", dynamo=False)
    assert verify_onnx(path, networks.GptPort(), ["2x6:int64:0..10"]).ok


def test_weights_that_the_graph_lacks(exported):
    with pytest.raises(PorterError, match=r"nothing to identify as the port's 0\.weight"):
        verify_onnx(exported, nn.SequentialCell(nn.Dense(8, 5)), IMAGES)


def test_the_commands_options_reach_it(exported):
    port = networks.NetPort()
    port.body[1].relu = nn.LeakyReLU(0.001)
    options = {"weights": None, "reproducer": None}
    assert verify_port(str(exported), port, IMAGES, **options).first_divergence == "body.1.relu"
    assert verify_port(str(exported), port, IMAGES, rtol=0.05, **options).ok


@pytest.mark.parametrize(
    ("scope", "path"),
    [("relu_1", "relu"), ("conv_1", "conv_1"), ("conv_1_2", "conv_1"), ("h.0.fc", "body.h.0.fc"), ("fc", "fc")],
)
def test_the_older_exporters_scopes(scope, path):
    assert module_path(scope, {"relu", "conv", "conv_1", "body.h.0.relu", "body.h.0.fc", "body.h.1.fc"}) == path


PORT_FILE = """\
import os
from mindspore import nn
from tests.measure.networks import NetPort

class Dying(nn.Cell):
    def construct(self, x):
        os._exit(3)

net = NetPort()
net.body[1].relu = {}
"""


def test_a_port_that_kills_its_process_is_blamed(exported, tmp_path):
    (tmp_path / "port.py").write_text(PORT_FILE.format("Dying()"))
    result = verify_port(exported, "port.py:net", IMAGES, ported_root=tmp_path, timeout=300)
    assert (result.first_divergence, result.guilty[0].findings[0].check) == ("body.1.relu", "crash")


@pytest.mark.parametrize("wrong", ["nn.LeakyReLU(0.01)", "nn.MaxPool2d(2, 2)"])
def test_the_reproducer_fails_until_the_port_is_right(graph, tmp_path, wrong):
    (tmp_path / "port.py").write_text(PORT_FILE.format(wrong))
    result = verify_onnx(graph, "port.py:net", IMAGES, ported_root=tmp_path, reproducer=tmp_path / "repro.py")
    assert result.first_divergence == "body.1.relu"
    with pytest.raises(AssertionError, match="Its output"):
        runpy.run_path(result.reproducer)
    (tmp_path / "port.py").write_text(PORT_FILE.format("nn.ReLU()"))
    runpy.run_path(result.reproducer)
