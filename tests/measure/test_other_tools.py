"""Quantized ONNX graphs, MXNet symbols and Lite's flags, as those tools write them."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from porter import PorterError
from porter.graph.records import TensorView
from porter.measure import BenchOptions, count_operations
from porter.measure.bench_inputs import bench_inputs
from porter.measure.lite_flags import read_arguments


def counted(tmp_path, text, **weights):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : 19]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, tmp_path / "a.onnx")
    (layer,) = count_operations(tmp_path / "a.onnx", []).layers
    return layer.flops, layer.parameters


@pytest.mark.parametrize(
    ("op", "shape", "bias"), [("Conv", (4, 3, 3, 3), ", b"), ("Conv", (4, 3, 3, 3), ""), ("MatMul", (8, 4), "")]
)
def test_a_quantized_op_counts_as_the_plain_one(tmp_path, op, shape, bias):
    plain = counted(
        tmp_path,
        f"net (float[1, 3, 8, 8] x) => (float[?, ?, ?, ?] y) {{ y = {op} (x, w{bias}) }}",
        w=np.ones(shape, "f4"),
        b=np.ones(4, "f4"),
    )
    text = f"net (uint8[1, 3, 8, 8] x) => (uint8[?, ?, ?, ?] y) {{ y = QLinear{op} (x, s, z, w, ws, wz, s, z{bias}) }}"
    scales = {"s": np.array(1, "f4"), "z": np.array(0, "u1"), "ws": np.ones(4, "f4"), "wz": np.zeros(4, "u1")}
    assert counted(tmp_path, text, w=np.ones(shape, "u1"), b=np.ones(4, "i4"), **scales) == plain
    assert plain[0] > 0


def chain(path, *steps):
    """A symbol whose ops follow each other. Each step is an op, its attributes and its number of weights."""
    nodes, last = [{"op": "null", "name": "data", "inputs": []}], 0
    for op, attributes, weights in steps:
        sources = [last, *range(len(nodes), len(nodes) + weights)]
        nodes += [{"op": "null", "name": f"weight{index}", "inputs": []} for index in sources[1:]]
        last = len(nodes)
        nodes.append(
            {"op": op, "name": f"op{last}", "attrs": attributes, "inputs": [[index, 0, 0] for index in sources]}
        )
    path.write_text(json.dumps({"nodes": nodes}))
    return path


@pytest.mark.parametrize(
    ("op", "attributes", "shape"),
    [
        ("slice", {"begin": "(None, 1)", "end": "(None, -1)"}, (2, 4, 8)),
        ("slice", {"begin": "(0, 0, 7)", "end": "(1, None, None)", "step": "(1, 4, -3)"}, (1, 2, 3)),
        ("crop", {"begin": "(1L,)", "end": "(2L,)", "step": "[]"}, (1, 6, 8)),
        ("Reshape", {"target_shape": "(4, 0)", "shape": "()"}, (4, 24)),
        ("Reshape", {"target_shape": "(9, 0, 4)", "keep_highest": "True"}, (2, 12, 4)),
        ("Reshape", {"target_shape": "(0, 0)", "shape": "(0, -1)"}, (2, 48)),
    ],
)
def test_mxnet_s_views(tmp_path, op, attributes, shape):
    stats = count_operations(chain(tmp_path / "s.json", (op, attributes, 0), ("relu", {}, 0)), ["2x6x8"])
    assert stats.layers[-1].output_shape == shape
    assert not stats.not_counted


def test_mxnet_s_channels_last_layout(tmp_path):
    def layers(layout, shape):
        window = {"kernel": "(3, 2)", "stride": "(2, 1)", "layout": layout}
        steps = [
            ("Convolution", {**window, "num_filter": "8", "num_group": "2"}, 2),
            ("Deconvolution", {**window, "num_filter": "6"}, 1),
            ("Pooling", window, 0),
            ("Pooling", {"global_pool": "True", "layout": layout}, 0),
        ]
        return count_operations(chain(tmp_path / "s.json", *steps), [shape]).layers

    for first, last in zip(layers("NCHW", "1x4x11x7"), layers("NHWC", "1x11x7x4"), strict=True):
        batch, channels, *image = first.output_shape
        assert (last.flops, last.parameters, last.output_shape) == (
            first.flops,
            first.parameters,
            (batch, *image, channels),
        )


def test_lite_s_newer_flags():
    flags = ["--inputShape=mask:1,8;image:0:1,4,4,3;", "--inputShapes=9", "--cpuCoreList=0", "--cpuBindMode=1"]
    found = read_arguments([*flags, "--enableSharedThreadPool", "a.onnx"], 2, [])
    assert (found.models, list(found.options["cores"])) == (["a.onnx"], [0])
    assert "enableSharedThreadPool" in found.notes[0]
    declared = [
        TensorView("image:0", "float32", (None, 4, 4, 3)),
        TensorView("k", "int64", (1,)),
        TensorView("mask", "bool"),
    ]
    inputs = bench_inputs((), declared, BenchOptions(**found.options))
    assert [array.shape for array in inputs.args] == [(1, 4, 4, 3), (1,), (1, 8)]
    with pytest.raises(PorterError, match="no input 'mask'"):
        bench_inputs((), declared[:2], BenchOptions(**found.options))
    for text in ("1,8", "a:1;a:2", "a:0"):
        with pytest.raises(PorterError):
            read_arguments([f"--inputShape={text}"], 2, [])
