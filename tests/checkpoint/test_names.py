import mindspore as ms
import numpy as np
import pytest
import torch
from mindspore import nn
from torch import nn as tnn

from porter import PorterError
from porter.checkpoint.pairing import read_state_dict
from porter.mapping import load_table
from porter.runtime.pairing.keys import pair_tensors
from tests.checkpoint.common import assert_identical, randomised, statuses, stock_load

# A torch layer, its stock Cell, and the shape of an input.
LAYERS = {
    "conv1d": lambda: (tnn.Conv1d(2, 3, 3), nn.Conv1d(2, 3, 3, pad_mode="valid", has_bias=True), (2, 2, 6)),
    "conv1d_k1": lambda: (tnn.Conv1d(1, 1, 1, bias=False), nn.Conv1d(1, 1, 1), (2, 1, 6)),
    "transposed1d": lambda: (
        tnn.ConvTranspose1d(2, 3, 3, bias=False),
        nn.Conv1dTranspose(2, 3, 3, pad_mode="pad"),
        (2, 2, 6),
    ),
    "conv2d_one_row": lambda: (tnn.Conv2d(2, 3, (1, 3), bias=False), nn.Conv2d(2, 3, (1, 3), 1, "valid"), (1, 2, 4, 4)),
    "batch_norm": lambda: (tnn.BatchNorm2d(3), nn.BatchNorm2d(3), (2, 3, 2, 2)),
    "batch_norm_3d": lambda: (tnn.BatchNorm3d(3), nn.BatchNorm3d(3), (2, 3, 2, 2, 2)),
    "no_affine": lambda: (tnn.BatchNorm1d(3, affine=False), nn.BatchNorm1d(3, affine=False), (4, 3)),
    "no_statistics": lambda: (
        tnn.BatchNorm1d(3, track_running_stats=False),
        nn.BatchNorm1d(3, use_batch_statistics=True),
        (4, 3),
    ),
    "group_norm": lambda: (tnn.GroupNorm(2, 4, affine=False), nn.GroupNorm(2, 4, affine=False), (2, 4, 3)),
    "layer_norm": lambda: (tnn.LayerNorm(4), nn.LayerNorm((4,), epsilon=1e-5), (2, 4)),
    "prelu": lambda: (tnn.PReLU(3), nn.PReLU(3), (2, 3, 2)),
    "transformer": lambda: (
        tnn.TransformerEncoderLayer(4, 2, 8, 0.0),
        nn.TransformerEncoderLayer(4, 2, 8, 0.0),
        (3, 2, 4),
    ),
}


@pytest.mark.parametrize("told_by", ["cell", "module"])
@pytest.mark.parametrize("name", LAYERS)
def test_layers_compute_the_same_and_come_back(saved, convert, name, told_by):
    layer, ported, shape = LAYERS[name]()
    module, cell = randomised(tnn.Sequential(layer)), nn.SequentialCell(ported)
    model = cell if told_by == "cell" else module
    source = saved({"_": torch.zeros(1), **module.state_dict()})
    result, target = convert(source, model=model, drop=["^_$"])  # some of these layers have no tensor at all
    assert result.ok
    assert set(stock_load(target)) == set(cell.state_dict())
    assert ms.load_param_into_net(cell, stock_load(target)) == ([], [])
    cell.load_state_dict(stock_load(target))
    x = torch.randn(shape)
    np.testing.assert_allclose(cell(ms.Tensor(x.numpy())).asnumpy(), module(x).detach(), atol=2e-5)
    if module.state_dict():
        assert_identical(torch.load(convert(target, ".pt", model)[1]), module.state_dict())


class TorchNet(tnn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = tnn.Embedding(5, 4), tnn.Linear(4, 5, bias=False)
        self.head.weight = self.embed.weight
        self.cells = tnn.ModuleList([tnn.LayerNorm(4)] * 2)
        self.register_buffer("mask", torch.ones(2, 2))
        self.register_buffer("cache", torch.ones(2), persistent=False)


class PortedNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(5, 4), nn.Dense(4, 5, has_bias=False)
        self.head.weight = self.embed.embedding_table
        self.cells_ = nn.CellList([nn.LayerNorm((4,))] * 2)
        self.register_buffer("mask", ms.ops.ones((2, 2)))
        self.register_buffer("cache", ms.ops.ones(2), persistent=False)


@pytest.mark.parametrize("model", [TorchNet, PortedNet, lambda: tnn.DataParallel(TorchNet())])
def test_ties_buffers_shared_layers_and_reserved_names(saved, convert, model):
    state, cell = randomised(TorchNet()).state_dict(), PortedNet()
    result, target = convert(saved({k: v for k, v in state.items() if k != "head.weight"}), model=model())
    assert result.ok
    assert {entry.target for entry in result.tensors if entry.status == "tied"} == {
        "head.weight",
        "cells_.1.gamma",
        "cells_.1.beta",
    }
    assert set(stock_load(target)) == set(cell.state_dict())
    cell.load_state_dict(stock_load(target))
    np.testing.assert_array_equal(cell.head.weight.asnumpy(), state["embed.weight"])
    np.testing.assert_array_equal(cell.mask.asnumpy(), state["mask"])
    module = model()
    if isinstance(module, tnn.Module):
        module.load_state_dict(torch.load(convert(target, ".pt", module)[1]))
        assert_identical(getattr(module, "module", module).state_dict(), state)


def test_a_tie_that_the_file_contradicts_is_reported(saved, convert):
    result, _ = convert(saved({**TorchNet().state_dict(), "head.weight": torch.randn(5, 4)}), model=PortedNet())
    assert not result.ok
    assert "values differ" in result.warnings[0]
    assert any("load_param_into_net would miss" in note for note in result.notes)


def test_a_child_called_module_keeps_its_name(saved, convert):
    module = tnn.ModuleDict({"module": tnn.Linear(2, 2)})
    for state in (module.state_dict(), tnn.DataParallel(module).state_dict()):
        assert list(stock_load(convert(saved(state), model=module)[1])) == ["module.weight", "module.bias"]


@pytest.mark.parametrize("wrap", [tnn.utils.parametrizations.weight_norm, tnn.utils.spectral_norm])
def test_reparametrised_layers_keep_keys_and_shapes(saved, convert, wrap):
    module = wrap(tnn.Conv1d(2, 3, 3))
    loaded = stock_load(convert(saved(module.state_dict()), model=module)[1])
    assert {k: v.shape for k, v in loaded.items()} == {k: tuple(v.shape) for k, v in module.state_dict().items()}


@pytest.mark.parametrize("lost", ["0.weight", "0.running_mean"])
@pytest.mark.parametrize("framework", [tnn.Sequential, nn.SequentialCell])
def test_a_lost_norm_tensor_is_never_filled_in(tmp_path, saved, convert, lost, framework):
    state = tnn.Sequential(tnn.BatchNorm2d(3)).state_dict()
    state[lost + "s"] = state.pop(lost)
    model = framework((tnn if framework is tnn.Sequential else nn).BatchNorm2d(3))
    with pytest.raises(PorterError, match=f"nearest name is {lost}s") as caught:
        convert(saved(state), model=model)
    assert caught.value.result.counts["missing"] == 1
    assert not list(tmp_path.glob("*converted*"))
    result, target = convert(saved(state), model=model, allow_missing=True)
    assert (result.ok, len(stock_load(target))) == (False, 3)


def test_a_misshapen_tensor_is_an_error_even_with_the_same_size(saved, convert):
    for shape in [(6,), (3, 2, 1), (2, 3)]:
        with pytest.raises(PorterError, match=r"the model needs \(3, 2\)"):
            convert(saved({"weight": torch.zeros(shape)}), model=nn.Dense(2, 3, has_bias=False), allow_missing=True)


def test_the_rules_that_the_error_suggests_work(saved, convert):
    module = tnn.ModuleDict({"body": tnn.ModuleDict({"fc": tnn.Linear(2, 3)})})
    state = {"fc.weight": torch.randn(2, 3), "fc.bias": torch.randn(3), "fc.mask": torch.ones(2)}
    with pytest.raises(PorterError, match=r"--rename '\^=body\.' would match 2"):
        convert(saved(state), model=module)
    with pytest.raises(PorterError, match=r"--transpose '\(fc\\\.weight\)\$'"):
        convert(saved(state), model=module, rename=["^=body."])
    rules = {"rename": ["^=body."], "transpose": [r"(fc\.weight)$"]}
    result, target = convert(saved(state), model=module, **rules)
    assert statuses(result) == {"fc.weight": "transposed", "fc.bias": "renamed", "fc.mask": "unused"}
    assert not result.ok
    np.testing.assert_array_equal(stock_load(target)["body.fc.weight"].asnumpy(), state["fc.weight"].T)
    assert convert(saved(state), model=module, drop=["mask"], **rules)[0].ok
    assert torch.equal(
        read_state_dict(saved(state), module, table=load_table(), **rules)["body.fc.weight"], state["fc.weight"].T
    )


def test_bad_rules(saved, convert):
    path = saved({"a": torch.ones(2, 2), "b": torch.ones(2)})
    for rules, cause in [
        ({"rename": ["a"]}, "has no '='"),
        ({"rename": ["a=b"]}, "Both 'a' and 'b'"),
        ({"rename": [r"a=\3"]}, "bad replacement"),
        ({"drop": ["*.a"]}, "no regular expression"),
        ({"drop": ["."]}, "No tensor"),
        ({"dtype": "int8"}, "Cannot cast"),
        ({"shard_size": "big"}, "no size"),
        ({"shard_size": "1GB"}, "Only safetensors"),
    ]:
        with pytest.raises(PorterError, match=cause):
            convert(path, **rules)
    assert convert(path, transpose=["b"])[0].warnings == ["--transpose 'b' matches no matrix."]


def test_without_a_model_keys_and_shapes_decide(saved, convert):
    names = ["conv1d", "batch_norm", "no_affine", "layer_norm", "transformer"]
    layers, cells, _ = zip(*(LAYERS[name]() for name in names), strict=True)
    result, target = convert(saved(tnn.Sequential(*layers).state_dict()))
    assert result.ok
    nn.SequentialCell(*cells).load_state_dict(stock_load(target))


def test_without_a_model_the_way_back_loads_strictly(saved, convert):
    layers = [tnn.Conv2d(3, 3, 3), tnn.Conv2d(3, 3, 1), tnn.BatchNorm3d(3), tnn.Embedding(3, 3), tnn.PReLU()]
    module = randomised(tnn.Sequential(*layers, tnn.LayerNorm(3), tnn.TransformerDecoderLayer(4, 2, 8)))
    result, back = convert(convert(saved(module.state_dict()), model=module)[1], ".pt")
    assert result.ok
    assert_identical(torch.load(back), module.state_dict())


def test_what_keys_cannot_prove_is_listed_until_a_rule_names_it(saved, convert):
    module = tnn.Sequential(tnn.Embedding(3, 2), tnn.Linear(2, 2, bias=False), tnn.PReLU())
    result, _ = convert(saved(module.state_dict()), rename=["^=net."])
    assert [entry.source for entry in result.problems] == ["0.weight", "1.weight", "2.weight"]
    result, target = convert(
        saved(module.state_dict()), rename=["0.weight=0.embedding_table", "1.weight=1.weight", "2.weight=2.w"]
    )
    assert result.ok
    assert list(stock_load(target)) == ["0.embedding_table", "1.weight", "2.w"]
    video = tnn.Sequential(tnn.Conv3d(1, 2, 1), tnn.BatchNorm3d(2))
    assert statuses(convert(saved(video.state_dict()))[0])["1.running_mean"] == "ambiguous"
    audio = tnn.Conv1d(2, 2, 3)
    assert statuses(convert(convert(saved(audio.state_dict()))[1], ".pt")[0])["weight"] == "ambiguous"


def test_pairing_follows_the_cell_s_real_layers():
    module = tnn.Sequential(tnn.Conv1d(2, 3, 3), tnn.BatchNorm1d(3, affine=False))
    cell = nn.SequentialCell(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3, affine=False))
    pairs = {(slot.torch_key, slot.cell_key): slot for slot in pair_tensors(module, cell, load_table())}
    assert pairs["0.weight", "0.weight"].insert_axis == 2
    assert pairs[None, "1.gamma"].fill == 1
    assert ("1.running_var", "1.moving_variance") in pairs
    assert pairs["1.num_batches_tracked", None].why
    assert not pairs["0.bias", None].why


def test_learned_values_with_no_place_in_torch_are_reported(saved, convert):
    _, trained = convert(saved(randomised(tnn.BatchNorm1d(3)).state_dict()))
    result, _ = convert(trained, ".pt", tnn.BatchNorm1d(3, affine=False))
    assert result.warnings[0] == "gamma has learned values, but PyTorch's layer has no weight."
