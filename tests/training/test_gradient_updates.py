"""Gradients are added to and clipped in place, by NumPy on CPU and by operators on a device."""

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


@pytest.mark.parametrize("is_on_cpu", [True, False])
@pytest.mark.parametrize(("dtype", "limit"), [("float", "0.5"), ("float", "1e6"), ("double", "0.5")])
def test_a_held_gradient_and_its_view_follow(dtype, limit, is_on_cpu, tmp_path, monkeypatch):
    if not is_on_cpu:
        as_if_off_the_cpu(monkeypatch)
    converted(ACCUMULATING.replace("DTYPE", dtype).replace("LIMIT", limit)).assert_trains_the_same(tmp_path)
