"""Set PORTER_TEST_TENSORFLOW to a Python that has TensorFlow to have it run the edited graphs too."""

import json
import os
import subprocess

import numpy as np
import pytest

from porter import PorterError
from porter.graph import expose_tensors, insert_node, remove_nodes, replace_node, show_graph
from porter.graph.graphdef_check import declared_kind, signatures
from porter.report.graph import graph_text

RANDOM = np.random.default_rng(0)
X, W, B = (RANDOM.standard_normal(shape, dtype="float32") for shape in [(2, 8, 8, 3), (3, 3, 3, 4), (4,)])
FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
TENSORFLOW = os.environ.get("PORTER_TEST_TENSORFLOW")


def dims(shape):
    return " ".join(f"dim {{ size: {size} }}" for size in shape)


def attr(key, value):
    return f'attr {{ key: "{key}" value {{ {value} }} }}'


def node(name, op, inputs, *attributes):
    return f'node {{ name: "{name}" op: "{op}" input: {json.dumps(inputs)} {" ".join(attributes)} }}\n'


def const(name, array):
    dtype, field = ("DT_FLOAT", "float_val") if array.dtype.kind == "f" else ("DT_INT32", "int_val")
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {dims(array.shape)} }} {field}: {array.ravel().tolist()} }}"
    return node(name, "Const", [], attr("dtype", f"type: {dtype}"), attr("value", tensor))


def recorded(*shape):
    return attr("_output_shapes", f"list {{ shape {{ {dims(shape)} }} }}")


NET = "".join(
    [
        node("x", "Placeholder", [], attr("dtype", "type: DT_FLOAT"), attr("shape", f"shape {{ {dims(X.shape)} }}")),
        const("w", W),
        const("b", B),
        node("b/read", "Identity", ["b"], FLOAT),
        const("axis", np.array(3)),
        node(
            "conv",
            "Conv2D",
            ["x", "w"],
            FLOAT,
            attr("strides", "list { i: [1, 1, 1, 1] }"),
            attr("padding", 's: "SAME"'),
            attr("data_format", 's: "NHWC"'),
            recorded(2, 8, 8, 4),
        ),
        node("bias", "BiasAdd", ["conv:0", "b/read"], FLOAT, recorded(2, 8, 8, 4)),
        node("halves", "Split", ["axis", "bias"], FLOAT, attr("num_split", "i: 2")),
        node("halves_sum", "AddV2", ["halves", "halves:1"], FLOAT),
        node("y", "Relu", ["halves_sum", "^halves", "^bias"], FLOAT, attr("_class", 'list { s: "loc:@halves" }')),
    ]
)
STRIDED = {"strides": "1,2,2,1", "padding": "VALID"}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "text.pb").write_text(NET)
    return tmp_path / "text.pb"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.pb"


def wiring(path):
    return {node.name: [tensor.name for tensor in node.inputs] for node in show_graph(path).nodes}


def test_show_infers_shapes(source):
    view = show_graph(source)
    assert [(tensor.name, tensor.dtype, tensor.shape) for tensor in view.outputs] == [("y", "float32", (2, 8, 8, 2))]
    assert "<- halves:1  float32[2, 8, 8, 2]" in graph_text(view)
    assert view.notes == []


def test_replace_keeps_other_attributes_and_drops_stale_shapes(source, out):
    assert replace_node(source, out, "conv", attributes=STRIDED).outputs[0].shape == (2, 3, 3, 2)
    expected = {"T": "float32", "data_format": "NHWC", "padding": "VALID", "strides": [1, 2, 2, 1]}
    assert show_graph(out, ["conv"]).nodes[0].attributes == expected
    assert b"_output_shapes" not in out.read_bytes()
    assert b"node {" not in out.read_bytes()


def test_a_new_name_reaches_ports_control_inputs_and_colocation(source, tmp_path):
    text = tmp_path / "out.pbtxt"
    replace_node(source, text, "halves", name="parts")
    assert wiring(text)["halves_sum"] == ["parts", "parts:1"]
    assert wiring(text)["y"] == ["halves_sum", "^parts", "^bias"]
    assert '"loc:@parts"' in text.read_text()


def test_insert_after_one_port(source, out):
    insert_node(source, out, op="Mul", constant="3", after="halves:1", name="triple")
    assert wiring(out)["halves_sum"] == ["halves", "triple"]
    assert wiring(out)["triple"] == ["halves:1", "triple/value"]
    assert show_graph(out, ["triple/value"]).nodes[0].attributes == {"dtype": "float32", "value": 3.0}


def test_remove_prunes_and_passes_control_inputs_on(source, out):
    assert remove_nodes(source, out, ["bias"]).pruned == ["b/read", "b"]
    assert wiring(out)["halves"] == ["axis", "conv"]
    assert wiring(out)["y"] == ["halves_sum", "^halves", "^conv"]


def test_removing_the_last_node_keeps_the_rest(source, out):
    edit = remove_nodes(source, out, ["y"])
    assert (edit.pruned, [tensor.name for tensor in edit.outputs]) == ([], ["halves_sum"])


def test_an_op_without_a_rule_is_named(source, out):
    assert "no rule for Cos" in replace_node(source, out, "y", op="Cos").notes[0]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("conv2", {"op": "Relu"}, "Nearest: conv"),
        ("conv", {"name": "bias"}, "already used"),
        ("conv", {"name": "my conv"}, "allows only"),
        ("conv", {"op": "Relu"}, r"takes 1 input\(s\), but has 2"),
        ("conv", {"attributes": {"strides": "2,2"}}, "four positive values"),
        ("conv", {"attributes": {"padding": "FULL"}}, "one of SAME, VALID"),
        ("conv", {"attributes": {"T": "int32"}}, "is float32, but it takes int32"),
        ("conv", {"unset": ["padding"]}, "needs the attribute 'padding'"),
        ("conv", {"inputs": ["y", "w"]}, "cycle"),
        ("halves", {"attributes": {"num_split": 1}}, "has no output 1"),
        ("halves_sum", {"inputs": ["halves", "bias"]}, "do not broadcast"),
    ],
)
def test_bad_edits_write_nothing(source, out, name, change, message):
    with pytest.raises(PorterError, match=message):
        replace_node(source, out, name, **change)
    assert not out.exists()


def test_bad_requests(source, out):
    with pytest.raises(PorterError, match="'halves:1', which is used"):
        remove_nodes(source, out, ["halves"])
    with pytest.raises(PorterError, match="takes an ONNX model"):
        expose_tensors(source, out, ["conv"])
    source.write_text(NET + const("w", W))
    with pytest.raises(PorterError, match="2 nodes named 'w'"):
        remove_nodes(source, out, ["y"])
    source.write_bytes(b"\x89PNG\r\n")
    with pytest.raises(PorterError, match="neither an ONNX model nor"):
        show_graph(source)
    assert not out.exists()


RUNNER = """
import json, sys, numpy as np, tensorflow as tf
from tensorflow.python.framework import op_def_registry
for path in sys.argv[2:]:
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(open(path, "rb").read()), name="")
        np.save(path + ".npy", session.run("y:0", {"x:0": np.load("x.npy")}))
definitions = map(op_def_registry.get, sys.argv[1].split())
print(json.dumps({op.name: {a.name: [a.type, a.HasField("default_value")] for a in op.attr} for op in definitions}))
"""


@pytest.mark.skipif(not TENSORFLOW, reason="PORTER_TEST_TENSORFLOW is not set")
def test_tensorflow_runs_the_edits_and_agrees_with_the_table(source, tmp_path, convolve):
    def head(values, scale=1):
        return np.maximum(values[..., :2] + scale * values[..., 2:], 0)

    same = convolve(np.pad(X, [(0, 0), (1, 1), (1, 1), (0, 0)]), W, 1)
    pool = {"ksize": "1,2,2,1", **STRIDED}
    replace_node(source, tmp_path / "strided", "conv", name="stem", attributes=STRIDED)
    replace_node(source, tmp_path / "renamed", "halves", name="parts")
    replace_node(source, tmp_path / "other_op", "y", op="Tanh")
    insert_node(source, tmp_path / "scaled", op="Mul", constant=3, after="halves:1")
    insert_node(source, tmp_path / "pooled", op="MaxPool", after="conv", attributes=pool)
    insert_node(source, tmp_path / "constant", constant=B * 2, after="b/read")
    remove_nodes(source, tmp_path / "removed", ["bias"])
    expected = {
        "strided": head(convolve(X, W, 2) + B),
        "renamed": head(same + B),
        "other_op": np.tanh((same + B).reshape(2, 8, 8, 2, 2).sum(3)),
        "scaled": head(same + B, 3),
        "pooled": head(same.reshape(2, 4, 2, 4, 2, 4).max((2, 4)) + B),
        "constant": head(same + B * 2),
        "removed": head(same),
    }
    np.save(tmp_path / "x.npy", X)
    command = [TENSORFLOW, "-c", RUNNER, " ".join(signatures()), *expected]
    real = json.loads(subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout)
    for name, values in expected.items():
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), values, atol=2e-5, err_msg=name)
    for op, row in signatures().items():
        ours = {k: [declared_kind(v).replace("ints", "list(int)"), v[-1] == "?"] for k, v in row["attributes"].items()}
        assert ours == real[op], op
