"""Ports with other names, another nesting, or their own weights."""

import mindspore as ms
import pytest
import torch
from mindspore import nn, ops
from torch import nn as tn

from porter import PorterError, assert_parity, convert_checkpoint, verify_port
from tests.verify.building import cell, checks, guilty, module, statuses


def original_net():
    features = tn.Sequential(tn.Linear(4, 6), tn.ReLU(), tn.Linear(6, 6), tn.LayerNorm(6), tn.Linear(6, 6))
    return module(lambda self, x: self.head(self.features(x)), features=features, head=tn.Linear(6, 2))


def flat_port(epsilon=1e-5):
    layers = {"last": nn.Dense(6, 2), "c": nn.Dense(6, 6), "b": nn.Dense(6, 6), "a": nn.Dense(4, 6)}
    layers["scale"] = nn.LayerNorm((6,), epsilon=epsilon)
    return cell(lambda self, x: self.last(self.c(self.scale(self.b(ops.relu(self.a(x)))))), **layers)


def test_other_names_and_nesting_pair_by_order_of_execution():
    result = assert_parity(original_net(), flat_port(), "3x4")
    pairs = {layer.path: layer.ported_path for layer in result.layers}
    assert (pairs["features.2"], pairs["features.4"], pairs["head"]) == ("b", "c", "last")
    assert result.unmatched_original == ["features", "features.1"]
    culprit, *others = verify_port(original_net(), flat_port(1e-7), "3x4").guilty
    assert (culprit.layer, culprit.ported_layer, others) == ("features.3", "scale", [])


def test_a_sequence_with_one_layer_less():
    original = tn.Sequential(tn.Flatten(), tn.Linear(4, 4), tn.LeakyReLU(), tn.Linear(4, 4))
    ported = nn.SequentialCell(nn.Dense(4, 4), nn.LeakyReLU(), nn.Dense(4, 4))
    assert guilty(verify_port(original, ported, "3x4")) == ["2"]


def test_a_renamed_block_with_a_missing_bias():
    def block(make, dense, bias):
        return make(lambda self, x: x + self.second(self.first(x)), first=dense(4, 8), second=dense(8, 4, **bias))

    original = module(lambda self, x: self.block(x), block=block(module, tn.Linear, {}))
    ported = cell(lambda self, x: self.unit(x), unit=block(cell, nn.Dense, {"has_bias": False}))
    assert guilty(verify_port(original, ported, "3x4")) == ["block.second"]


def test_the_name_map_settles_what_order_cannot():
    original = module(lambda self, x: self.q(x) - self.k(x), q=tn.Linear(4, 4), k=tn.Linear(4, 4))
    ported = cell(lambda self, x: -self.key(x) + self.query(x), key=nn.Dense(4, 4), query=nn.Dense(4, 4))
    assert "--name-map" in " ".join(verify_port(original, ported, "3x4").guilty[0].advice)
    assert_parity(original, ported, "3x4", name_map={"q": "query"})
    with pytest.raises(PorterError, match=r"(?s)'querry', which the port does not have.*Did you mean query"):
        verify_port(original, ported, "3x4", name_map={"q": "querry"})


def test_another_layout_between_layers_is_no_fault():
    original = module(lambda self, x: self.fc(x), fc=tn.Linear(4, 4))
    ported = cell(lambda self, x: self.fc(x.reshape(6, 4)).reshape(2, 3, 4), fc=nn.Dense(4, 4))
    result = assert_parity(original, ported, "2x3x4")
    assert statuses(result)["fc"] == "merged"
    assert [warning.check for warning in result.warnings] == ["pairing"]


def test_a_hand_written_layer_with_a_transposed_weight():
    weights = {"w": ms.Parameter(ops.zeros((4, 3))), "b": ms.Parameter(ops.zeros(3))}
    assert_parity(tn.Linear(4, 3), cell(lambda self, x: x @ self.w + self.b, **weights), "2x4")


def test_weights_of_zero_and_one_hide_nothing():
    def forward(self, x):
        return x * self.gain + self.shift

    original = module(forward, gain=tn.Parameter(torch.ones(4)), shift=tn.Parameter(torch.zeros(4)))
    weights = {"gain": ms.Parameter(ops.ones(4)), "shift": ms.Parameter(ops.ones(4))}
    result = verify_port(original, cell(lambda self, x: (x + self.shift) * self.gain, **weights), "3x4")
    assert checks(result) == [("(model)", "output")]
    assert [warning.message for warning in result.warnings] == ["Its shift starts at 1, the original's at 0."]


def test_the_ports_checkpoint_is_proved(tmp_path):
    def port():
        return nn.SequentialCell(nn.Conv1d(2, 2, 3, pad_mode="valid", has_bias=True), nn.BatchNorm1d(2))

    def original():
        return tn.Sequential(tn.Conv1d(2, 2, 3), tn.BatchNorm1d(2))

    trained = original()
    trained(torch.randn(4, 2, 5))
    torch.save(trained.state_dict(), tmp_path / "net.pt")
    convert_checkpoint(tmp_path / "net.pt", tmp_path / "net.ckpt", trained)
    files = {"weights": tmp_path / "net.pt", "ported_weights": tmp_path / "net.ckpt"}
    assert_parity(original(), port(), "2x2x5", **files)

    tensors = ms.load_checkpoint(str(tmp_path / "net.ckpt"))
    tensors["1.moving_mean"].set_data(ops.ones(2))
    del tensors["0.bias"]
    ms.save_checkpoint(tensors, str(tmp_path / "net.ckpt"))
    first, second = verify_port(original(), port(), "2x2x5", **files).guilty
    assert first.findings[0].message == "net.ckpt has no 0.bias of the right shape."
    assert second.findings[0].message.startswith("After loading, its running_mean is up to")
    with pytest.raises(PorterError, match="None of the"):
        verify_port(tn.Linear(5, 5), nn.Dense(5, 5), "2x5", ported_weights=tmp_path / "net.ckpt")


def test_kept_weights_are_compared():
    assert ("(model)", "weights") in checks(verify_port(tn.Linear(4, 4), nn.Dense(4, 4), "2x4", keep_weights=True))


def test_tolerances():
    original, ported = tn.Sequential(tn.GELU(), tn.GELU()), nn.SequentialCell(nn.GELU(), nn.GELU())
    assert guilty(verify_port(original, ported, "8x8", layer_tolerances={"0": 5e-3})) == ["1"]
    assert verify_port(original, ported, "8x8", rtol=5e-3).ok
    assert verify_port(original, ported, "8x8", atol=1e-2).ok
    assert not verify_port(tn.Sigmoid(), nn.Sigmoid(), "64x64", rtol=1e-9).ok
    with pytest.raises(PorterError, match="matches no layer"):
        verify_port(original, ported, "8x8", layer_tolerances={"head": 1e-3})
    with pytest.raises(PorterError, match="zero or more"):
        verify_port(original, ported, "8x8", rtol=-1)
