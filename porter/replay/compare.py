"""Judging a run against the original's, step by step."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from porter.replay.records import Step
from porter.replay.result import Closeness, Difference, StepResult

# In the order in which a step produces them, so that a cause is named before its effects.
KINDS = ("model", "first weights", "batch", "dropout", "loss", "gradient", "setting", "weight", "stopped")
ROUNDED_KINDS = ("loss", "gradient", "weight")
TENSOR_FACTOR = 30  # a tensor's tolerance over the loss's: one ReLU that rounds the other way moves a gradient so far
NOISE_FACTOR = 10
_SETTING_TOLERANCE = 1e-5
_FIRST_WEIGHTS_TOLERANCE = 1e-6
_FLOOR = 1e-3

Errors = dict[str, dict[str | None, float]]  # by kind, then by tensor


def _size(values: Any) -> float:
    return float(np.linalg.norm(np.nan_to_num(values, posinf=0, neginf=0)))


def _error(want: Any, got: Any, scale: float) -> float:
    want, got = np.broadcast_arrays(np.atleast_1d(want), np.atleast_1d(got))
    differing = (want != got) & ~(np.isnan(want) & np.isnan(got))
    distance = float(np.linalg.norm(want[differing] - got[differing]))
    return 0.0 if distance == 0 else distance / scale if scale and math.isfinite(distance) else math.inf


def step_errors(original: Sequence[Step], other: Sequence[Step]) -> list[Errors]:
    """A gradient's error is relative to its size, and a weight's to how far training has moved it."""
    found, first = [], dict[str, Any]()
    for want, got in zip(original, other, strict=False):
        first |= want.first_weights
        errors: Errors = {kind: {} for kind in ROUNDED_KINDS}
        if want.loss is not None and got.loss is not None:
            errors["loss"][None] = _error(want.loss, got.loss, abs(want.loss))
        if want.gradients is not None and got.gradients is not None:
            floor = _FLOOR * math.hypot(*map(_size, want.gradients.values()))  # for those that cancel to nothing
            for name in want.gradients | got.gradients:
                if name in got.weights:
                    ours, theirs = want.gradients.get(name, 0.0), got.gradients.get(name, 0.0)
                    errors["gradient"][name] = _error(ours, theirs, _size(ours) + floor)
        for name, values in want.weights.items():
            if name in got.weights and got.weights[name].shape == values.shape:
                start = first[name] if first[name].shape == values.shape else 0.0
                errors["weight"][name] = _error(
                    values, got.weights[name], _size(values - start) + _FLOOR * _size(values)
                )
        found.append(errors)
    return found


def _tolerances(errors: list[Errors], noise: Sequence[list[Errors]], rtol: float) -> Iterator[Errors]:
    """Noise counts from the step at which it shows, for a tensor as much as for the median of its kind."""
    highest: Errors = {kind: {} for kind in ROUNDED_KINDS}
    for index, step in enumerate(errors):
        for run in noise:
            for kind, by_name in run[index].items() if index < len(run) else ():
                for name, error in by_name.items():
                    if math.isfinite(error):
                        highest[kind][name] = max(error, highest[kind].get(name, 0.0))
        tolerances: Errors = {}
        for kind, by_name in step.items():
            usual = float(np.median(list(highest[kind].values()) or 0.0))
            least = rtol * (1 if kind == "loss" else TENSOR_FACTOR)
            tolerances[kind] = {n: max(least, NOISE_FACTOR * max(usual, highest[kind].get(n, 0.0))) for n in by_name}
        yield tolerances


def _shown(numbers: Sequence[float]) -> str:
    return ", ".join(f"{number:.6g}" for number in numbers) or "none"


def _exact_differences(number: int, want: Step, got: Step) -> Iterator[Difference]:
    for kind, tensor, message in got.faults:
        yield Difference(number, kind, tensor, message)
    for name in want.first_weights:
        if name not in got.first_weights and name not in got.weights:
            continue
        values = want.first_weights[name]
        error = _error(values, got.first_weights.get(name, values), _size(values))
        if error > _FIRST_WEIGHTS_TOLERANCE:
            yield Difference(
                number, "first weights", name, "it starts from other values", error, _FIRST_WEIGHTS_TOLERANCE
            )
    if want.weights and not got.weights:
        yield Difference(number, "model", next(iter(want.weights)), "the port runs no Cell that has it")
    if want.dropout_rates != got.dropout_rates:
        rates = [_shown(sorted(step.dropout_rates)) for step in (got, want)]
        message = f"the rates in use are {rates[0]} in the port and {rates[1]} in the original{_mode_hint(want, got)}"
        yield Difference(number, "dropout", None, message)
    if want.loss is not None and got.loss is None:
        yield Difference(number, "loss", None, "the port computed no gradient before this step")
    for name, settings in want.settings.items():
        for key, ours in settings.items():
            theirs = got.settings.get(name, {}).get(key, ours)
            if len(ours) == len(theirs) and not np.allclose(theirs, ours, _SETTING_TOLERANCE, 0, equal_nan=True):
                yield Difference(number, "setting", name, f"its {key} is {_shown(theirs)}, not {_shown(ours)}")


def _mode_hint(want: Step, got: Step) -> str:
    if want.modes and got.modes and want.modes != got.modes and len(got.modes) == 1:
        return f"; the port's model ran in {'training' if True in got.modes else 'eval'} mode only"
    return ""


def _explanation(kind: str, name: str | None, want: Step, got: Step) -> str:
    if kind == "loss":
        return f"it is {got.loss:.7g}, not {want.loss:.7g}{_mode_hint(want, got)}"
    if kind == "weight":
        other = got.optimizer != want.optimizer and got.optimizer and want.optimizer
        return "it has moved differently" + f"; the port uses {got.optimizer} for {want.optimizer}" * bool(other)
    return _about_gradients(str(name), want.gradients or {}, got.gradients or {})


def _about_gradients(name: str, want: dict[str, Any], got: dict[str, Any]) -> str:
    size = _size(got.get(name, 0.0))
    if not size:
        return "the port has none for it"
    common = [key for key in want if key in got]
    ours, theirs = (np.concatenate([[0.0], *(side[key] for key in common)]) for side in (want, got))
    factor = _size(theirs) / (_size(ours) or 1.0)
    if abs(factor - 1) > 0.01 and _error(ours * factor, theirs, _size(theirs)) < 0.01:
        return f"all gradients are {factor:.3g} times the original's; look at clipping and at the loss's scale"
    return f"its norm is {size:.4g}, and the original's {_size(want.get(name, 0.0)):.4g}"


def _learning_rate(step: Step) -> float | None:
    return next((settings["lr"][0] for settings in step.settings.values() if "lr" in settings), None)


def judge(
    original: Sequence[Step], ported: Sequence[Step], noise: Sequence[list[Errors]], rtol: float
) -> tuple[list[StepResult], list[Difference]]:
    """Each step's figures, and every difference."""
    steps, differences, errors = [], [], step_errors(original, ported)
    for index, tolerances in enumerate(_tolerances(errors, noise, rtol)):
        want, got, number = original[index], ported[index], index + 1
        found, worst = list(_exact_differences(number, want, got)), {}
        for kind, by_name in errors[index].items():
            figures = [Closeness(name, error, tolerances[kind][name]) for name, error in by_name.items()]
            nearest = worst[kind] = max(figures, key=lambda one: one.error / one.tolerance, default=None)
            if nearest and nearest.error > nearest.tolerance:
                message = _explanation(kind, nearest.tensor, want, got)
                found.append(Difference(number, kind, nearest.tensor, message, nearest.error, nearest.tolerance))
        values = want.loss, got.loss, _learning_rate(want), _learning_rate(got)
        steps.append(
            StepResult(number, not found, want.optimizer, *values, worst["loss"], worst["gradient"], worst["weight"])
        )
        differences += sorted(found, key=lambda difference: KINDS.index(difference.kind))
    return steps, differences
