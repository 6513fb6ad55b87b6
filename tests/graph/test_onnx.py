import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from porter import PorterError
from porter.graph import common, expose_tensors, insert_node, remove_nodes, replace_node, run_graph, show_graph

RANDOM = np.random.default_rng(0)
X, W, B = (RANDOM.standard_normal(shape, dtype="float32") for shape in [(2, 3, 8, 8), (4, 3, 3, 3), (4, 1, 1)])
NET = """net (float[batch, 3, 8, 8] x) => (float[batch, 4, 8, 8] y) {
    [conv] c = Conv <pads = [1, 1, 1, 1], kernel_shape = [3, 3]> (x, w)
    [shift] s = Add (b, c)
    [act] y = LeakyRelu <alpha = 0.5> (s)
}"""
BRANCHES = """net (float[2, 3, 8, 8] x, bool flag) => (float[2, 4, 6, 6] y) {
    [conv] c = Conv (x, w)
    [act] r = Relu (c)
    [choose] y = If (flag) <
        then_branch = yes () => (float[2, 4, 6, 6] t) { [inner] t = Add (r, b) },
        else_branch = no () => (float[2, 4, 6, 6] e) { e = Neg (r) }>
}"""


@pytest.fixture
def build(tmp_path):
    def make(text=NET, **options):
        model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18]> {text}')
        model.graph.initializer.extend([numpy_helper.from_array(W, "w"), numpy_helper.from_array(B, "b")])
        model.graph.node[0].metadata_props.add(key="origin", value="stem")
        onnx.save(onnx.shape_inference.infer_shapes(model), tmp_path / "in.onnx", **options)
        return tmp_path / "in.onnx"

    return make


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "out.onnx"


@pytest.fixture
def conv(convolve):
    def reference(pad, stride=1):
        images = np.pad(X, [(0, 0), (0, 0), (pad, pad), (pad, pad)]).transpose(0, 2, 3, 1)
        return convolve(images, W.transpose(2, 3, 1, 0), stride).transpose(0, 3, 1, 2)

    return reference


def leaky(values):
    return np.maximum(values, values / 2)


def assert_gives(path, expected, **feeds):
    onnx.checker.check_model(path, full_check=True)
    (actual,) = onnxruntime.InferenceSession(path).run(["y"], {"x": X, **feeds})
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_show_gives_attributes_and_inferred_shapes(build):
    (node,) = show_graph(build(), ["conv"]).nodes
    assert node.attributes == {"pads": [1, 1, 1, 1], "kernel_shape": [3, 3]}
    assert [tensor.shape for tensor in node.inputs + node.outputs] == [("batch", 3, 8, 8), W.shape, ("batch", 4, 8, 8)]


def test_replace_keeps_the_rest_and_updates_shapes(build, out, conv):
    edit = replace_node(build(), out, "conv", name="stem", attributes={"strides": "2,2", "auto_pad": "VALID"})
    assert_gives(out, leaky(conv(0, 2) + B))
    assert edit.outputs[0].shape == ("batch", 4, 3, 3)
    node = onnx.load(out).graph.node[0]
    assert (node.name, node.metadata_props[0].value) == ("stem", "stem")
    assert {attribute.name for attribute in node.attribute} == {"kernel_shape", "strides", "auto_pad"}


def test_a_new_op_keeps_only_the_attributes_it_has(build, out, conv):
    assert "alpha" in replace_node(build(), out, "act", op="Relu").notes[0]
    assert_gives(out, np.maximum(conv(1) + B, 0))
    replace_node(build(), out, "act", op="Elu", force=True)
    assert show_graph(out, ["act"]).nodes[0].attributes == {"alpha": 0.5}


@pytest.mark.parametrize("after", ["x", "conv", "s", "y"])
def test_insert_an_op_with_a_constant(build, out, conv, after):
    insert_node(build(), out, op="Mul", constant="-3", after=after)
    early = leaky(-3 * conv(1) + B)
    assert_gives(out, {"s": leaky(-3 * (conv(1) + B)), "y": -3 * leaky(conv(1) + B)}.get(after, early))


def test_a_constant_takes_a_tensors_place_or_waits_for_a_reader(build, out, conv, tmp_path):
    assert insert_node(build(), out, constant=2, after="b").pruned == ["b"]
    assert_gives(out, leaky(conv(1) + 2))
    insert_node(build(), tmp_path / "step.onnx", constant=B * 5, name="more")
    replace_node(tmp_path / "step.onnx", out, "shift", inputs=["c", "more"], force=True)
    assert_gives(out, leaky(conv(1) + B * 5))


def test_insert_may_change_an_outputs_type_and_rank(build, out, conv):
    edit = insert_node(build(), out, op="ArgMax", after="y", attributes={"axis": "1", "keepdims": "false"})
    assert (edit.outputs[0].dtype, edit.outputs[0].shape) == ("int64", ("batch", 8, 8))
    assert_gives(out, (conv(1) + B).argmax(1))


def test_remove_bypasses_and_prunes(build, out, conv):
    assert remove_nodes(build(), out, ["shift", "act"]).pruned == ["b"]
    assert_gives(out, conv(1))
    assert [node.name for node in show_graph(out).nodes] == ["conv"]


def test_removing_every_node_keeps_the_outputs_name(build, out):
    remove_nodes(build(), out, ["conv", "shift", "act"])
    assert_gives(out, X)


def test_subgraphs_follow_edits(build, out, conv):
    source, yes, no = build(BRANCHES), np.array(True), np.array(False)
    assert [node.subgraph for node in show_graph(source, ["inner"]).nodes] == ["choose.then_branch"]
    assert remove_nodes(source, out, ["act"]).pruned == []
    assert_gives(out, conv(0) + B, flag=yes)
    replace_node(source, out, "conv", attributes={"strides": [2, 2]}, force=True)
    assert_gives(out, -np.maximum(conv(0, 2), 0), flag=no)
    replace_node(source, out, "inner", op="Mul", force=True)
    assert_gives(out, np.maximum(conv(0), 0) * B, flag=yes)
    with pytest.raises(PorterError, match="inside a subgraph"):
        run_graph(source, tensors=["t"])


def test_external_data_moves_with_the_model(build, out, conv):
    source = build(save_as_external_data=True, location="weights.bin", size_threshold=0)
    np.testing.assert_allclose(run_graph(source, [X], ["c"])["c"], conv(1), atol=1e-5)
    with pytest.raises(PorterError, match="would replace the data"):
        remove_nodes(source, source.with_name("weights.bin"), ["act"], force=True)
    remove_nodes(source, out, ["act"])
    source.with_name("weights.bin").unlink()
    assert sorted(path.name for path in out.parent.iterdir()) == ["out.onnx", "out.onnx.data"]
    assert all(tensor.external_data for tensor in onnx.load(out, load_external_data=False).graph.initializer)
    assert_gives(out, conv(1) + B)
    with pytest.raises(PorterError, match=r"weights\.bin is missing"):
        show_graph(source)


def test_expose_adds_typed_outputs(build, out, conv):
    edit = expose_tensors(build(), out, everything=True)
    assert [(tensor.name, tensor.shape) for tensor in edit.outputs] == [(name, ("batch", 4, 8, 8)) for name in "ycs"]
    np.testing.assert_allclose(onnxruntime.InferenceSession(out).run(["c"], {"x": X})[0], conv(1), atol=1e-5)


RESHAPED = """net (float[2, 3, 8, 8] x) => (float[2, 144] y) <int64[2] size = {2, 144}> {
    [conv] c = Conv (x, w)
    [twin] r = Relu (c)
    [flat] y = Reshape (r, size)
}"""


@pytest.mark.parametrize(
    ("text", "node", "change", "message"),
    [
        (NET, "conf", {"op": "Relu"}, "Nearest: conv"),
        (NET, "act", {"op": "Rellu"}, "Nearest: Relu"),
        (NET, "act", {"name": "conv"}, "already used"),
        (NET, "act", {"op": "Add"}, "breaks the graph"),
        (NET, "conv", {"attributes": {"stride": "2,2"}}, "Nearest: strides"),
        (NET, "conv", {"attributes": {"strides": "wide"}}, "takes int values"),
        (NET, "conv", {"inputs": ["s", "w"]}, "cycle"),
        (RESHAPED, "conv", {"attributes": {"strides": "2,2"}}, "breaks the graph"),
        (RESHAPED.replace("[flat]", "[twin]"), "twin", {"op": "Neg"}, "2 nodes are named 'twin'"),
    ],
)
def test_bad_edits_write_nothing(build, out, text, node, change, message):
    with pytest.raises(PorterError, match=message):
        replace_node(build(text), out, node, **change)
    assert not list(out.parent.glob("*"))


def test_files_are_protected(build, tmp_path):
    source = build()
    with pytest.raises(PorterError, match="never changes"):
        remove_nodes(source, source, ["act"], force=True)
    (tmp_path / "notes.onnx").write_text("my notes")
    with pytest.raises(PorterError, match="already exists"):
        remove_nodes(source, tmp_path / "notes.onnx", ["act"])
    with pytest.raises(PorterError, match="not an ONNX model"):
        show_graph(tmp_path / "notes.onnx")


@pytest.mark.parametrize(("inputs", "message"), [([], "no fixed shape"), (["2x3x9x8"], r"float32\[2, 3, 9, 8\] was")])
def test_run_checks_its_inputs(build, inputs, message):
    with pytest.raises(PorterError, match=message):
        run_graph(build(), inputs)


def test_a_missing_extra_says_how_to_install_it():
    with pytest.raises(PorterError, match=r"pip install 'porter-mindspore\[graphs\]'"):
        common.require_extra("onnx", "a_package_that_is_not_installed")


def test_command_line(build, out, conv, porter_cli, tmp_path):
    done = porter_cli("graph", "replace", build(), "conv", "--attr", "strides=2,2", "pads=0,0,0,0", "-o", out)
    assert "float32[batch, 4, 3, 3]" in done.stdout
    np.save(tmp_path / "x.npy", X)
    done = porter_cli("graph", "run", out, "conv", "--input", tmp_path / "x.npy", "-o", tmp_path / "t.npz", "--json")
    assert json.loads(done.stdout)["tensors"][0]["shape"] == [2, 4, 3, 3]
    np.testing.assert_allclose(np.load(tmp_path / "t.npz")["c"], conv(0, 2), atol=1e-5)
