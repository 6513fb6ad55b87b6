"""`torch.utils.checkpoint` runs its function again in the backward pass, with the same masks and casts."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from porter.compat.recomputation import checkpoint, checkpoint_sequential
from tests.training.loop_runner import assert_close, converted
from tests.training.stand_in_device import as_if_on_ascend

MODEL = """
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

class Model(nn.Module):
    def __init__(self, p):
        super().__init__()
        self.stem, self.head, self.calls, self.p = nn.Linear(3, 8), nn.Linear(8, 2), 0, p
        self.block = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(p), nn.Sigmoid(), nn.Linear(8, 8))

    def inner(self, x, scale=1):
        self.calls += 1
        path = torch.rand(x.shape) >= self.p
        return x + F.dropout(self.block(x), self.p) * path * scale, None

    def outer(self, x):
        return checkpoint(self.inner, x, use_reentrant=False)[0].sigmoid()

    def forward(self, x):
        x = self.stem(x)
        return self.head(CALL)

model = seeded(Model(DROPOUT))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
torch.manual_seed(0)
for x, y in batches(2):
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)
    loss.backward()
    STEP
result = [weights(model), torch.rand(3) * DROPOUT, model.block[1].running_mean, model.calls]
"""
STEPS = {"value_and_grad": "optimizer.step()", "tape": "model.head.bias.grad *= 2; optimizer.step()"}


def program(call, form, dropout):
    port = converted(MODEL.replace("CALL", call).replace("STEP", STEPS[form]).replace("DROPOUT", str(dropout)))
    assert port.forms == {form}
    return port


@pytest.mark.parametrize("form", STEPS)
def test_the_masks_are_those_of_the_forward_pass(form, tmp_path):
    kept = program("self.inner(self.inner(x, scale=2)[0])[0].sigmoid()", form, 0.4).ported(tmp_path / "kept")
    call = "checkpoint(self.outer, checkpoint(self.inner, x, scale=2, use_reentrant=False)[0], use_reentrant=True)"
    recomputed = program(call, form, 0.4).ported(tmp_path)
    assert_close(recomputed[:2], kept[:2], 1e-6)
    assert (kept[3], recomputed[3]) == (4, 10)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("form", "call"),
    [
        ("value_and_grad", "checkpoint(self.inner, x, use_reentrant=True)[0]"),
        ("tape", "checkpoint_sequential(self.block, 2, x, use_reentrant=False)"),
        ("tape", "checkpoint(self.block, x.detach(), use_reentrant=True)"),  # which gives the block no gradient
    ],
)
def test_weights_and_statistics_are_pytorchs(form, call, tmp_path):
    program(call, form, 0.0).assert_trains_the_same(tmp_path)


def test_the_second_run_has_the_first_ones_casts(tmp_path):
    program = """
        layer, x, is_half = seeded(nn.Linear(3, 3)), draw(2, 3), []

        def block(x):
            y = layer(x)
            is_half.append([y.dtype == torch.float16, torch.is_autocast_enabled("cpu")])
            return y * y

        with torch.autocast("cpu", torch.float16):
            y = torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)
        y.float().sum().backward()
        result = [is_half, layer.weight.grad]
    """
    converted("import torch.utils.checkpoint\n" + program.replace("\n        ", "\n")).assert_trains_the_same(
        tmp_path, 2e-3
    )


def test_on_a_stand_in_for_ascend_a_draw_that_cannot_be_repeated_is_kept(monkeypatch):
    as_if_on_ascend(monkeypatch)
    masks = []

    def block(x):
        masks.append(ops.rand(x.shape))
        return x * masks[-1]

    with pytest.warns(UserWarning, match="keeps its activations"):
        gradient = ms.grad(lambda x: checkpoint(block, x, use_reentrant=False).sum())(ops.ones(4))
    assert len(masks) == 2 and np.array_equal(gradient.asnumpy(), masks[1].asnumpy())


def test_a_graph_keeps_the_masks_of_its_forward_pass():
    layers = nn.SequentialCell(nn.Dropout(p=0.5), nn.ReLU()).set_train()

    def total(x):
        dropped = checkpoint_sequential(layers, 2, x, use_reentrant=False)
        return dropped.sum(), dropped

    (_, dropped), gradient = ms.jit(ms.value_and_grad(total, has_aux=True))(ops.ones(40))
    assert 0 < dropped.sum() < 80 and np.array_equal(gradient.asnumpy(), dropped.asnumpy())
