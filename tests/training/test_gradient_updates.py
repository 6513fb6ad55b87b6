"""Gradients are added to and clipped, and weights moved, in place: by NumPy on CPU and by operators on a device."""

import pytest

from tests.training.loop_runner import converted
from tests.training.stand_in_device import as_if_off_the_cpu

ACCUMULATING = """
model, result = seeded(Net()).DTYPE(), []
for x, y in batches():
    ((model(x.DTYPE()) - y.DTYPE()) ** 2).sum().backward()
    if not result:
        held, row = model.head.weight.grad, model.head.weight.grad[0]
    before = held * 1
    result += [nn.utils.clip_grad_norm_(model.parameters(), LIMIT).item(), before, held * 1, row * 1]
result += [p.grad for p in model.parameters()]
"""
WITH_MOMENTUM = """
model, result = seeded(Net()), []
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.1)
row = model.head.weight.data[0]
for x, y in batches():
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    before = model.head.weight * 1
    optimizer.step()
    result += [before, row * 1, model.head.weight.grad * 1]
result += weights(model)
"""


@pytest.mark.parametrize("is_on_cpu", [True, False])
def test_a_step_with_momentum_reaches_a_view_and_leaves_the_gradient(is_on_cpu, tmp_path, monkeypatch):
    if not is_on_cpu:
        as_if_off_the_cpu(monkeypatch)
    converted(WITH_MOMENTUM).assert_trains_the_same(tmp_path)


@pytest.mark.parametrize("is_on_cpu", [True, False])
@pytest.mark.parametrize(("dtype", "limit"), [("float", "0.5"), ("float", "1e6"), ("double", "0.5")])
def test_a_held_gradient_and_its_view_follow(dtype, limit, is_on_cpu, tmp_path, monkeypatch):
    if not is_on_cpu:
        as_if_off_the_cpu(monkeypatch)
    converted(ACCUMULATING.replace("DTYPE", dtype).replace("LIMIT", limit)).assert_trains_the_same(tmp_path)
