"""Each schedule beside PyTorch's: rates and momenta at every step, and across a saved state."""

import copy
from types import SimpleNamespace

import mindspore as ms
import pytest
import torch
from torch.optim import lr_scheduler, swa_utils

from porter.compat import adam, cyclic_schedulers, optimizers, schedulers, weight_averaging
from porter.compat.serialization import load, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
OURS = SimpleNamespace(**vars(schedulers) | vars(cyclic_schedulers) | vars(weight_averaging))
THEIRS = SimpleNamespace(**vars(lr_scheduler) | vars(swa_utils))
CASES = [
    "LambdaLR(o, [lambda e: 0.9**e, lambda e: 1 / (e + 1)])",
    "MultiplicativeLR(o, lambda e: 0.95)",
    "StepLR(o, 4, 0.5)",
    "MultiStepLR(o, [0, 3, 3, 15], 0.5)",
    "ConstantLR(o, 0.2, 14)",
    "LinearLR(o, 0.1, 0.7, 15)",
    "LinearLR(o, 1.0, 0.0, 15)",
    "ExponentialLR(o, 0.9)",
    "PolynomialLR(o, 18, 2.0)",
    "CosineAnnealingLR(o, 7, 0.01)",
    "CosineAnnealingWarmRestarts(o, 3, 2, 0.01)",
    "CosineAnnealingWarmRestarts(o, 5)",
    "CyclicLR(o, [0.1, 0.2], 1.0, 3, 5, 'triangular2')",
    "CyclicLR(o, 0.1, 1.0, 4, mode='exp_range', gamma=0.9, cycle_momentum=False)",
    "CyclicLR(o, 0.1, 1.0, 4, scale_fn=lambda x: 1 / x)",
    "OneCycleLR(o, [1.0, 2.0], 25)",
    "OneCycleLR(o, 1.0, epochs=5, steps_per_epoch=5, three_phase=True, anneal_strategy='linear')",
    "SWALR(o, 0.05, 15)",
    "SWALR(o, [0.05, 0.1], 0, 'linear')",
    "SequentialLR(o, [LinearLR(o, 0.1, total_iters=4), CosineAnnealingLR(o, 10), StepLR(o, 2)], [4, 16])",
    "SequentialLR(o, [ConstantLR(o), CosineAnnealingWarmRestarts(o, 4)], [5])",
    "ChainedScheduler([ConstantLR(o, 0.5, 3), ExponentialLR(o, 0.9)])",
    "ReduceLROnPlateau(o, patience=1, cooldown=1, factor=0.5, min_lr=[0.2, 0.0])",
    "ReduceLROnPlateau(o, 'max', patience=2, threshold=0.5, threshold_mode='abs')",
]


def build(case, kind, ours):
    if ours:
        params, make = [ms.Parameter(ms.tensor(1.0)) for _ in "ab"], (vars(adam) | vars(optimizers))[kind]
    else:
        params, make = [torch.nn.Parameter(torch.tensor(1.0)) for _ in "ab"], getattr(torch.optim, kind)
    optimizer = make([{"params": params[:1]}, {"params": params[1:], "lr": 0.5}], lr=1.0)
    return optimizer, eval(case, vars(OURS if ours else THEIRS) | {"o": optimizer})


def values(optimizer, scheduler):
    found = [(group["lr"], *group.get("betas", [group.get("momentum")])) for group in optimizer.param_groups]
    return [value for row in [*found, scheduler.get_last_lr()] for value in row]


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("case", CASES)
def test_rates_equal_pytorchs(case, kind, tmp_path):
    ours, theirs = build(case, kind, ours=True), build(case, kind, ours=False)
    for step in range(24):
        assert values(*ours) == pytest.approx(values(*theirs), rel=1e-12, abs=1e-15)
        assert all(type(group["lr"]) is float for group in ours[0].param_groups)
        for optimizer, scheduler in (ours, theirs):
            scheduler.step(*[step % 5] * case.startswith("Reduce"))
            if step == 2:
                optimizer.param_groups[0]["lr"] *= 0.7  # by hand, which some schedules carry on from
        if step in (6, 12):  # resume from the port's own file, and then from PyTorch's state
            save([part.state_dict() for part in ours], tmp_path / "state.ckpt")
            states = load(tmp_path / "state.ckpt") if step == 6 else [copy.deepcopy(p.state_dict()) for p in theirs]
            ours = build(case, kind, ours=True)
            for part, state in zip(ours, states, strict=True):
                part.load_state_dict(state)


@pytest.mark.parametrize("case", CASES[:12])
def test_a_given_epoch_and_last_epoch_act_as_in_pytorch(case):
    sides = [build(case, "SGD", ours) for ours in (True, False)]
    for epoch in (3, 1, 7.5, 20):
        for _, scheduler in sides:
            scheduler.step(epoch)
        assert values(*sides[0]) == pytest.approx(values(*sides[1]), rel=1e-12, abs=1e-15)
    again = case[:-1] + ", last_epoch=3)"
    sides = [(o, eval(again, vars(names) | {"o": o})) for (o, _), names in zip(sides, (OURS, THEIRS), strict=True)]
    for _ in range(4):
        assert values(*sides[0]) == pytest.approx(values(*sides[1]), rel=1e-12, abs=1e-15)
        for _, scheduler in sides:
            scheduler.step()


def test_one_cycle_refuses_to_run_past_its_end():
    _, scheduler = build("OneCycleLR(o, 1.0, 4)", "SGD", ours=True)
    with pytest.raises(ValueError, match="total_steps is 4"):
        for _ in range(5):
            scheduler.step()
