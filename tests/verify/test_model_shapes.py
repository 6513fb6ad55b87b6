"""The ways in which real models are put together."""

import dataclasses
import math

import mindspore as ms
import numpy as np
import pytest
import torch
from mindspore import nn, ops
from torch import nn as tn
from torch.utils.checkpoint import checkpoint

from porter import PorterError, assert_parity, verify_port
from tests.verify.building import cell, checks, guilty, module, statuses


def test_layers_called_twice_shared_or_never():
    def forward(self, x):
        return self.again(self.act(self.fc(self.act(self.fc(x)))))

    fc, dense = tn.Linear(4, 4), nn.Dense(4, 4)
    original = module(forward, fc=fc, again=fc, act=tn.GELU(), spare=tn.Linear(2, 2))
    result = verify_port(original, cell(forward, fc=dense, again=dense, act=nn.ReLU(), spare=nn.Dense(2, 2)), "3x4")
    assert statuses(result) == {"(model)": "inherits", "fc": "inherits", "act": "guilty", "spare": "not called"}
    assert [layer.calls for layer in result.layers] == [1, 3, 2, 0]
    assert any("never calls: spare" in line for line in result.not_checked)


@dataclasses.dataclass(frozen=True)
class Output:
    logits: object
    extra: dict
    count: int


def test_keywords_integers_and_nested_outputs():
    def inner(self, x, *, mask, gain=1.0):
        return Output(x * mask * gain, {"pair": (x + 1, None, [x * self.factor])}, x.shape[0])

    def outer(self, ids, mask=None):
        return self.inner(self.table(ids), gain=2.0, mask=mask)

    original = module(outer, table=tn.Embedding(9, 4), inner=module(inner, factor=2))
    for factor, expected in ((2, []), (3, ["inner"])):
        ported = cell(outer, table=nn.Embedding(9, 4), inner=cell(inner, factor=factor))
        result = verify_port(original, ported, ["2x3:int64:0..8", "mask=2x3x1:bool"])
        assert guilty(result) == expected
    assert "extra.pair.2.0" in result.guilty[0].findings[0].message


def test_an_in_place_activation_whose_input_is_used_again():
    def forward(self, x):
        y = self.fc(x)
        return self.act(y) + y

    def faithful(self, x):
        y = self.act(self.fc(x))
        return y + y

    original = module(forward, fc=tn.Linear(4, 4), act=tn.ReLU(inplace=True))
    assert_parity(original, cell(faithful, fc=nn.Dense(4, 4), act=nn.ReLU()), "3x4")
    result = verify_port(original, cell(forward, fc=nn.Dense(4, 4), act=nn.ReLU()), "3x4")
    assert guilty(result) == ["(model)"]
    assert "act changes its input in place" in result.guilty[0].advice[0]


def test_children_that_talk_through_lists_and_attributes():
    def inner(self, features):
        features.append(self.fc(features[0]))
        self.penalty = (features[1] ** 2).sum()

    def outer(self, x):
        features = [x * 2]
        self.inner(features)
        return features[0] + features[1], self.inner.penalty

    original = module(outer, inner=module(inner, fc=tn.Linear(4, 4)))
    result = assert_parity(original, cell(outer, inner=cell(inner, fc=nn.Dense(4, 4))), "3x4")
    assert not result.not_checked
    assert not hasattr(original.inner, "penalty")


def test_a_fault_that_only_aliasing_shows():
    def forward(self, x):
        y = x * 2
        z = self.same(y)
        z += 1
        return y

    result = verify_port(module(forward, same=tn.Identity()), cell(forward, same=nn.Identity()), "3x4")
    assert guilty(result) == ["(model)"]


def test_no_grad_is_blamed_where_it_is_missing():
    def forward(self, x):
        with torch.no_grad():
            target = self.teacher(x)
        return x - target

    original = module(forward, teacher=tn.Linear(4, 4))
    assert_parity(original, cell(lambda self, x: x - ops.stop_gradient(self.teacher(x)), teacher=nn.Dense(4, 4)), "3x4")
    result = verify_port(original, cell(lambda self, x: x - self.teacher(x), teacher=nn.Dense(4, 4)), "3x4")
    assert checks(result) == [("(model)", "gradient")]


def test_activation_checkpointing_and_lazy_layers():
    original = module(lambda self, x: checkpoint(self.fc, x, use_reentrant=False).sin(), fc=tn.LazyLinear(4))
    assert not assert_parity(original, cell(lambda self, x: self.fc(x).sin(), fc=nn.Dense(5, 4)), "3x5").not_checked


def test_stock_transformer_layers():
    original = tn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    result = assert_parity(original, nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True), "2x5x8")
    assert statuses(result)["linear1"] == "ok"
    assert not (result.not_checked or result.unmatched_original or result.unmatched_ported)


def test_saturated_tanh_is_no_fault():
    assert_parity(tn.Tanh(), nn.Tanh(), "40x40:5..9")


def test_a_random_model_is_exact_up_to_the_first_draw():
    def forward(self, x):
        mean = self.after(self.fc(x) * self.factor)
        return mean + self.noise(mean)

    original = module(forward, fc=tn.Linear(8, 8), after=tn.Identity(), factor=1, noise=torch.randn_like)
    for factor, spread, expected in ((1, 1, []), (1.001, 1, ["output"]), (1, 2, ["random"])):
        parts = {"fc": nn.Dense(8, 8), "after": nn.Identity(), "factor": factor}
        ported = cell(forward, **parts, noise=lambda x, spread=spread: spread * ops.randn_like(x))
        assert [check for _, check in checks(verify_port(original, ported, "32x8"))] == expected


@pytest.mark.parametrize("slope", [0.01, 0.2])
def test_half_precision(slope):
    original = tn.Sequential(tn.Linear(16, 16), tn.LeakyReLU()).half()
    ported = nn.SequentialCell(nn.Dense(16, 16, dtype=ms.float16), nn.LeakyReLU(slope))
    assert guilty(verify_port(original, ported, "4x16:float16")) == ([] if slope == 0.01 else ["1"])


def test_a_large_mask_value_hides_nothing():
    def forward(self, x, mask):
        return (x * self.factor).masked_fill(mask, -1e9)

    assert not verify_port(module(forward, factor=1), cell(forward, factor=1.01), ["8x8", "8x8:bool"]).ok


def test_nan_must_be_in_the_same_places():
    assert_parity(module(lambda self, x: x.sqrt()), cell(lambda self, x: x.sqrt()), "4x4")
    result = verify_port(module(lambda self, x: x.sqrt()), cell(lambda self, x: x.abs().sqrt()), "4x4")
    assert checks(result) == [("(model)", "nonfinite")]
    assert result.to_json()["guilty"][0]["findings"][0]["error"] is None
    assert math.isinf(result.guilty[0].findings[0].error)


def test_a_missing_output_and_a_wrong_number():
    original = module(lambda self, x: (x * 2, x.sum().item()))
    assert checks(verify_port(original, cell(lambda self, x: x * 2), "4")) == [("(model)", "structure")]
    assert checks(verify_port(original, cell(lambda self, x: (x * 2, x.mean().item())), "4")) == [("(model)", "output")]


def test_live_models_are_left_as_they_were():
    original = tn.Sequential(tn.Conv1d(2, 2, 1), tn.BatchNorm1d(2))
    ported = nn.SequentialCell(nn.Conv1d(2, 2, 1, has_bias=True), nn.BatchNorm1d(2))

    def state():
        tensors = [*original.state_dict().values(), *ported.state_dict().values(), torch.get_rng_state()]
        return [tensor.numpy().tobytes() for tensor in tensors], original[1].training, ported[1].training

    before, calls = state(), (tn.Module.__call__, nn.Cell.__call__)
    result = assert_parity(original, ported, np.ones((2, 2, 3), "float32").cumsum(2))
    assert state() == before
    assert (tn.Module.__call__, nn.Cell.__call__) == calls
    assert [warning.check for warning in result.warnings] == ["mode"]


def test_assert_parity_explains():
    with pytest.raises(AssertionError, match=r"(?s)first at 1.*negative slope is 0\.2 in the port"):
        assert_parity(tn.Sequential(tn.Tanh(), tn.LeakyReLU()), nn.SequentialCell(nn.Tanh(), nn.LeakyReLU()), "4x4")


@pytest.mark.parametrize(
    ("original", "ported", "message"),
    [
        (lambda: tn.Linear(3, 3), lambda: nn.Dense(3, 3), "The original does not run on this input"),
        (nn.ReLU, tn.ReLU, "Give the PyTorch model first"),
        (lambda: module(lambda self, x: None), nn.ReLU, "returns no tensor"),
        (tn.ReLU, object, "neither a torch.nn.Module nor"),
    ],
)
def test_bad_models(original, ported, message):
    with pytest.raises(PorterError, match=message):
        verify_port(original(), ported(), "2x4")


def test_generated_values_that_the_original_rejects_never_reach_the_port():
    """MindSpore's kernel for this loss aborts the process on a value above one."""
    result = assert_parity(tn.BCELoss(), nn.BCELoss(reduction="mean"), ["64x10:0..1", "64x10:0..1"])
    assert "outside what the layer takes" in result.not_checked[0]


def test_a_child_that_cannot_take_gradients_leaves_the_others_checked():
    def forward(self, x):
        return self.act(x) + self.outside(x)

    original = module(forward, act=tn.SELU(), outside=module(lambda self, x: torch.tensor(x.numpy())))
    result = verify_port(original, cell(forward, act=nn.SeLU(), outside=cell(lambda self, x: x)), "8x8")
    assert checks(result) == [("act", "gradient")]
    assert result.not_checked[0].startswith("Gradients of outside")


def test_dropping_elements_is_not_dropping_channels():
    assert_parity(tn.Dropout2d(0.3), nn.Dropout2d(0.3), "4x16x4x4")
    assert checks(verify_port(tn.Dropout2d(0.3), nn.Dropout(p=0.3), "4x16x4x4")) == [("(model)", "random")]


def test_cancellation_near_zero_is_no_fault():
    assert_parity(tn.Softplus(), cell(lambda self, x: ops.softplus(x)), "99:-30..-10")
    assert_parity(tn.ELU(), nn.ELU(), "99:-0.0001..0")


def test_a_mask_that_is_drawn_once_and_kept_is_random_in_later_calls_too():
    def masked(self, x):
        if self.mask is None:
            self.mask = self.noise(x)
        return x * self.mask

    def forward(self, x):
        return self.drop(x) + self.drop(x + 1)

    original = module(forward, drop=module(masked, mask=None, noise=torch.rand_like))
    assert verify_port(original, cell(forward, drop=cell(masked, mask=None, noise=ops.rand_like)), "32x8").ok
