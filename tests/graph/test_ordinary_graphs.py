"""Graph files as hubs and older tools leave them."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from porter import PorterError
from porter.graph import expose_tensors, insert_node, remove_nodes, replace_node, run_graph, show_graph
from porter.graph.saving import save_arrays
from porter.report.graph import summarize_tensors
from tests.graph.test_graphdef import FLOAT, attr, const, node

RANDOM = np.random.default_rng(0)
X, W = (RANDOM.standard_normal(shape, dtype="float32") for shape in [(2, 20), (20, 6)])
PRODUCT = """net (float[2, 20] x) => (float[?, ?] y) <int64[2] size = {-1, 6}> {
    [product] p = MatMul (x, w)
    [flat] f = Reshape (p, size)
    [act] y = Relu (f)
}"""


def onnx_model(text=PRODUCT):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : 19]> {text}')
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    return model


def output_of(path):
    return onnxruntime.InferenceSession(path).run(["y"], {"x": X})[0]


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_external_data_behind_links(tmp_path, link):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    onnx.save(onnx_model(), blobs / "model.onnx", save_as_external_data=True, location="model.data", size_threshold=100)
    for name, blob in (("model.onnx", "0a1b"), ("model.data", "2c3d")):
        getattr(snapshot / name, link)((blobs / name).rename(blobs / blob))
    source, target = snapshot / "model.onnx", tmp_path / "edited.onnx"
    np.testing.assert_allclose(run_graph(source, [X], ["p"])["p"], X @ W, atol=1e-5)
    remove_nodes(source, target, ["act"])
    expose_tensors(source, tmp_path / "exposed.onnx", ["p"])
    (blobs / "2c3d").unlink()
    np.testing.assert_allclose(output_of(target), X @ W, atol=1e-5)
    np.testing.assert_allclose(output_of(tmp_path / "exposed.onnx"), np.maximum(X @ W, 0), atol=1e-5)


@pytest.mark.parametrize(("name", "code"), [("bfloat16", 16), ("float8_e4m3fn", 17)])
def test_types_that_numpy_lacks(tmp_path, name, code):
    spelled = name.replace("_", "")
    text = f"net ({spelled}[2, 20] x) => (float[2, 6] y) {{ f = Cast <to = 1> (x) y = MatMul (f, w) h = Cast <to = {code}> (y) }}"
    onnx.save(onnx_model(text), tmp_path / "a.onnx")
    narrow = X.astype(getattr(ml_dtypes, name))
    for given in (narrow, narrow.astype("float32")):
        values = run_graph(tmp_path / "a.onnx", [given], ["y", "h"])
        np.testing.assert_allclose(values["y"], narrow.astype("float32") @ W, atol=1e-5)
        assert values["h"].tobytes() == values["y"].astype(narrow.dtype).tobytes()
    assert run_graph(tmp_path / "a.onnx")["y"].shape == (2, 6)
    assert summarize_tensors(values)[1]["max"] == values["h"].astype("float32").max()
    save_arrays(values, tmp_path / "a.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npz")["h"], values["h"].astype("float32"))


@pytest.mark.parametrize(("imported", "used"), [("ai.onnx", "ai.onnx"), ("ai.onnx", ""), ("", "ai.onnx")])
def test_the_long_name_of_the_standard_domain(tmp_path, imported, used):
    model = onnx_model()
    model.opset_import[0].domain = imported
    for each in model.graph.node:
        each.domain = used
    onnx.save(model, tmp_path / "a.onnx")
    assert show_graph(tmp_path / "a.onnx", ["product"]).nodes[0].outputs[0].shape == (2, 6)
    replace_node(tmp_path / "a.onnx", tmp_path / "b.onnx", "act", op="ai.onnx::LeakyRelu", attributes={"alpha": 1})
    np.testing.assert_allclose(output_of(tmp_path / "b.onnx"), X @ W, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"op": "TopK", "constant": [2]}, -np.sort(-(X @ W))[:, :2]),
        ({"op": "Split", "attributes": {"axis": 1, "num_outputs": 3}}, (X @ W)[:, :2]),
        ({"op": "Split", "attributes": {"axis": 1}, "constant": [4, 2]}, (X @ W)[:, :4]),
    ],
)
def test_inserting_an_operator_with_several_outputs(tmp_path, change, expected):
    onnx.save(onnx_model(), tmp_path / "a.onnx")
    edit = insert_node(tmp_path / "a.onnx", tmp_path / "b.onnx", after="f", name="new", **change)
    assert "'new_1'" in edit.notes[0]
    np.testing.assert_allclose(output_of(tmp_path / "b.onnx"), np.maximum(expected, 0), atol=1e-5)


def test_replacing_with_an_operator_with_several_outputs(tmp_path):
    onnx.save(onnx_model(), tmp_path / "a.onnx")
    replace_node(tmp_path / "a.onnx", tmp_path / "b.onnx", "act", op="DynamicQuantizeLinear")
    assert output_of(tmp_path / "b.onnx").dtype == np.uint8


def placeholder(shape=""):
    return node("x", "Placeholder", [], attr("dtype", "type: DT_FLOAT"), attr("shape", f"shape {{ {shape} }}"))


@pytest.mark.parametrize(
    ("versions", "shape"), [("", None), ("versions { producer: 21 }", None), ("versions { producer: 22 }", ())]
)
def test_an_empty_placeholder_shape_meant_unknown_in_old_graphs(tmp_path, versions, shape):
    source, target = tmp_path / "a.pbtxt", tmp_path / "b.pbtxt"
    source.write_text(placeholder() + const("w", W) + node("y", "Relu", ["x"], FLOAT) + versions)
    assert show_graph(source).inputs[0].shape == shape
    if shape is None:
        insert_node(source, target, op="MatMul", after="x", inputs=["w"])
        assert show_graph(target).notes == []
    else:
        with pytest.raises(PorterError, match="needs matrices"):
            insert_node(source, target, op="MatMul", after="x", inputs=["w"])


@pytest.mark.parametrize(
    ("unknown", "reader", "dtype", "is_guess"),
    [
        (node("u", "Erfc", ["x"], FLOAT), "", "float32", True),
        (node("u", "Less", ["x", "x"], FLOAT), "", "bool", True),
        (node("u", "Size", ["x"], FLOAT, attr("out_type", "type: DT_INT64")), "", "int64", True),
        (node("u", "Custom", ["x"], FLOAT), node("y", "Relu", ["u:0"], attr("T", "type: DT_DOUBLE")), "float64", False),
    ],
)
def test_inserting_after_an_op_without_a_signature(tmp_path, unknown, reader, dtype, is_guess):
    (tmp_path / "a.pbtxt").write_text(placeholder("dim { size: 2 }") + unknown + reader)
    edit = insert_node(tmp_path / "a.pbtxt", tmp_path / "b.pbtxt", op="Identity", after="u", name="new")
    assert show_graph(tmp_path / "b.pbtxt", ["new"]).nodes[0].attributes["T"] == dtype
    assert bool(edit.notes) == is_guess
