import json

import mindspore
import numpy as np
import onnx
import pytest
import torch
from mindspore import mint, nn, ops
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from porter import PorterError
from porter.measure import compare_operations, count_operations
from porter.measure.sources import models_and_inputs
from porter.report.stats import stats_html, stats_text
from tests.measure import networks

IMAGES, TOKENS = ["2x3x8x8"], ["2x6:int64:0..10"]
NET_OPERATIONS = {
    "convolution": 2 * 64 * 4 * 27 + 2 * (2 * 16 * 4 * 18),
    "matmul": 2 * 4 * 5,
    "bias": 2 * 64 * 4 + 2 * 5,
    "relu": 2 * 64 * 4 + 4 * (2 * 16 * 4),
    "pooling": 2 * 16 * 4 * 4 + 2 * 16 * 4,
}
NET_PARAMETERS = 4 * 27 + 4 + 2 * (4 * 18 + 8) + 25


def test_a_module_its_port_and_its_export_count_the_same(original, exported):
    for other in (networks.NetPort(), exported):
        result = compare_operations(original, other, IMAGES)
        assert result.first.operations == result.second.operations == NET_OPERATIONS
        assert result.first.parameter_bytes == 4 * NET_PARAMETERS
        assert result.ok
    assert result.first.not_counted == {"batch_norm": 2, "add": 2}


@pytest.mark.parametrize(
    ("module", "cell", "inputs", "example"),
    [
        (networks.Net, networks.NetPort, IMAGES, torch.zeros(2, 3, 8, 8)),
        (networks.Gpt, networks.GptPort, TOKENS, torch.zeros(2, 6, dtype=torch.int64)),
    ],
)
def test_products_agree_with_torchs_counter(module, cell, inputs, example):
    result = compare_operations(model := module(), cell(), inputs)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(example)
    assert (
        2 * (result.second.operations["matmul"] + result.second.operations["convolution"]) == counter.get_total_flops()
    )
    assert result.ok
    assert result.second.parameters == sum(parameter.numel() for parameter in model.parameters())


T = torch.nn
LAYERS = [
    (T.Conv1d(4, 6, 3, 2), nn.Conv1d(4, 6, 3, 2, "valid", has_bias=True), "2x4x9", 48 * 13),
    (T.Conv3d(2, 3, 2, bias=False), nn.Conv3d(2, 3, 2, pad_mode="valid"), "1x2x3x3x3", 24 * 16),
    (T.ConvTranspose2d(4, 6, 2, 2), nn.Conv2dTranspose(4, 6, 2, 2, has_bias=True), "1x4x3x3", 9 * 96 + 216),
    (T.MaxPool2d(3, 2, 1), nn.MaxPool2d(3, 2, "pad", 1), "1x2x8x8", 32 * 9),
    (T.AvgPool2d((2, 4)), nn.AvgPool2d((2, 4), (2, 4)), "1x2x8x8", 16 * 8),
    (T.AvgPool1d(2), nn.AvgPool1d(2, 2), "1x2x8", 16),
    (T.AdaptiveAvgPool2d(2), nn.AdaptiveAvgPool2d(2), "1x1x5x5", 4 * 9),
    (T.BatchNorm1d(3, affine=False), nn.BatchNorm1d(3, affine=False), "2x3", 0),
    (T.LSTM(4, 3, 2, bidirectional=True), nn.LSTM(4, 3, 2, bidirectional=True), "5x2x4", 10 * 2 * 12 * (9 + 11)),
    (T.GRU(4, 3), nn.GRU(4, 3), "5x2x4", 10 * 9 * 9),
    (T.TransformerEncoderLayer(4, 2, 8), nn.TransformerEncoderLayer(4, 2, 8), "5x2x4", 10 * (128 + 28 + 8) + 400),
]


@pytest.mark.parametrize(("module", "cell", "shape", "flops"), LAYERS, ids=[type(row[0]).__name__ for row in LAYERS])
def test_layers(module, cell, shape, flops):
    result = compare_operations(module, cell, [shape])
    assert (result.first.flops, result.second.flops) == (flops, flops)
    assert result.ok


class Function(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *args):
        return self.function(*args)


@pytest.mark.parametrize(
    "function",
    [ops.bmm, mint.matmul, mindspore.Tensor.bmm, lambda a, b: ops.BatchMatMul(True)(a.swapaxes(1, 2), b)],
)
def test_every_spelling_of_a_product(function):
    assert count_operations(Function(function), ["2x3x4", "2x4x5"]).flops == 2 * 3 * 4 * 5


def test_einsum_and_a_bias_added_by_hand():
    class ByHand(T.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.bias = T.Parameter(torch.ones(4, 5)), T.Parameter(torch.ones(5))

        def forward(self, x, mask):
            return torch.einsum("bi,io->bo", x, self.weight) + self.bias, x @ self.weight + mask

    stats = count_operations(ByHand(), ["3x4", "5"])
    assert (stats.operations["matmul"], stats.operations["bias"], stats.not_counted["add"]) == (120, 15, 1)


@pytest.mark.filterwarnings("ignore:.torch.jit.trace")
def test_ops_under_jit_are_seen():
    assert count_operations(networks.Compiled(), ["2x4"]).flops == 50
    assert count_operations(torch.jit.trace(T.Linear(4, 5), torch.ones(2, 4)), ["2x4"]).flops == 50


def test_the_callers_model_is_left_as_it_was():
    net = networks.Net()
    net.body[0].eval()
    count_operations(net, IMAGES)
    assert (net.training, net.body[0].training, net.body[1].norm.num_batches_tracked) == (True, False, 0)


def test_differing_layers_are_marked(original):
    result = compare_operations(original, networks.NetPort(pool_stride=1), IMAGES)
    differing = [pair.name for pair in result.layers if pair.differs]
    assert "pool" in differing and "body.1.conv" in differing and "stem" not in differing and "head" not in differing
    assert "\n* pool " in stats_text(result) and "\n  stem " in stats_text(result)
    result.first.model = "<b>net</b>"
    assert "&lt;b&gt;net" in stats_html(result)


def test_onnx_shapes_that_only_a_run_can_give(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 18]> g (float[n, 6] x, float[4, 3] w) => (float[?, ?] y) {
        grid = Constant <value = float[2] {3, 2}> ()
        size = Cast <to = 7> (grid)
        size2 = Abs (size)
        r = Reshape (x, size2)
        g = Gemm <transA = 1, transB = 1> (r, w)
        y = Einsum <equation = "ij,jk->ik"> (g, w)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "g.onnx")
    stats = count_operations(tmp_path / "g.onnx", ["1x6"])
    assert (stats.flops, stats.not_counted) == (2 * 3 * 4 + 2 * 4 * 3, {"Abs": 1})


def symbol(path, key="attrs", last="SoftmaxOutput"):
    nodes = []

    def add(op, name, inputs=(), variables=(), **attributes):
        inputs = [*inputs, *(add("null", f"{name}_{variable}") for variable in variables)]
        nodes.append({"op": op, "name": name, "inputs": [[index, 0] for index in inputs], key: attributes})
        return len(nodes) - 1

    data = add("null", "data")
    x = add("Convolution", "conv", [data], ["weight", "bias"], kernel="(3,3)", num_filter="4", num_group="2")
    x = add("BatchNorm", "norm", [x], ["gamma", "beta", "moving_mean", "moving_var"])
    x = add("Activation", "relu", [x], act_type="relu")
    x = add("Pooling", "pool", [x], kernel="(3, 3)", stride="(2, 2)", pooling_convention="full")
    x = add("Deconvolution", "up", [x], ["weight"], kernel="(4, 4)", stride="(2, 2)", num_filter="2", adj="(1, 1)")
    x = add("Activation", "tanh", [add("Crop", "crop", [x, data])], act_type="tanh")
    x = add("Pooling", "global", [x], global_pool="True", kernel="(1, 1)")
    x = add(
        "FullyConnected", "fc", [add("Reshape", "flat", [x], shape="(0, -3, 1)")], ["weight", "bias"], num_hidden="3"
    )
    add(last, "softmax", [x], ["label"])
    path.write_text(json.dumps({"nodes": nodes}))
    return path


@pytest.mark.parametrize("key", ["param", "attr", "attrs"])
def test_mxnet_symbol(tmp_path, key):
    stats = count_operations(symbol(tmp_path / "s.json", key), ["1x2x8x8"])
    expected = {"conv": 144 * 10, "norm": 0, "relu": 144, "pool": 36 * 9, "up": 9 * 128, "global": 128, "fc": 9}
    assert {layer.name: layer.flops for layer in stats.layers} == expected
    assert (stats.parameter_bytes, stats.buffer_bytes) == (4 * (40 + 8 + 128 + 9), 32)
    assert stats.not_counted == {"BatchNorm": 1, "Activation(tanh)": 1, "SoftmaxOutput": 1}


def test_bad_input(tmp_path, original):
    (tmp_path / "list.json").write_text("[1]")
    np.save(tmp_path / "array.npy", np.zeros(1))
    for model, inputs, message in [
        (symbol(tmp_path / "s.json"), [], "input 'data' is needed"),
        (tmp_path / "s.json", ["1x2x2x2"], "do not fit at 'conv'"),
        (tmp_path / "s.json", ["dta=1x2x8x8"], "Nearest: data"),
        (symbol(tmp_path / "t.json", last="Proposal"), ["1x2x8x8"], "whose op is Proposal"),
        (tmp_path / "list.json", [], "not an MXNet symbol"),
        (tmp_path / "array.npy", [], "not a kind of model"),
        (original, [], "needs its inputs"),
        (original, ["2x5x8x8"], "raised RuntimeError"),
    ]:
        with pytest.raises(PorterError, match=message):
            count_operations(model, inputs)


def test_command_line(tmp_path, porter_cli):
    done = porter_cli(
        "stats", symbol(tmp_path / "s.json"), "--input", "data=1x2x8x8", "--json", "--report", tmp_path / "r.html"
    )
    document = json.loads(done.stdout)
    assert (done.returncode, document["flops"], document["parameter_bytes"]) == (0, 3197, 740)
    assert "One multiply-accumulate counts 1" in (tmp_path / "r.html").read_text()


def test_several_inputs_may_follow_one_flag():
    arguments = ["a.py:Net(k=1)", "mask=2x3:bool", "b.onnx", "x.npy"]
    assert models_and_inputs(arguments, ["2x3"]) == ("a.py:Net(k=1)", "b.onnx", ["2x3", "mask=2x3:bool", "x.npy"])
    with pytest.raises(PorterError, match="Unexpected argument"):
        models_and_inputs(arguments, ["2x3", "4"])
