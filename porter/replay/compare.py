"""Judging a run against the original's, step by step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from porter.replay.records import Sketches, StepRecord
from porter.replay.result import Closeness, StepCheck, StepDifference, StepResult
from porter.runtime.differences import norm, relative_distance

ROUNDED_KINDS: tuple[StepCheck, ...] = ("loss", "gradient", "weight")
TENSOR_FACTOR = 30  # a tensor's tolerance over the loss's: one ReLU that rounds the other way moves a gradient so far
NOISE_FACTOR = 10  # a few noise runs show only the typical error, and the port's may be an unlucky one
_SETTING_TOLERANCE = 1e-5  # MindSpore keeps a learning rate in float32, and a schedule multiplies it many times
_FIRST_WEIGHTS_TOLERANCE = 1e-6  # they are copied or loaded, so only a noise run's jitter is left
_FLOOR = 1e-3  # of a larger scale, for a gradient that cancels to nothing or a weight that hardly moves
_SAME_DIRECTION = 0.01  # relative; gradients that agree this well after scaling differ only by that factor

Errors = dict[StepCheck, dict[str | None, float]]  # by kind, then by tensor


@dataclass
class Judgement:
    steps: list[StepResult] = field(default_factory=list)
    differences: list[StepDifference] = field(default_factory=list)
    excused: list[StepDifference] = field(default_factory=list)  # beyond the usual tolerance, but within the noise


def step_errors(original: Sequence[StepRecord], other: Sequence[StepRecord]) -> list[Errors]:
    """A gradient's error is relative to its size, and a weight's to how far training has moved it."""
    found: list[Errors] = []
    first_weights: Sketches = {}
    for expected, actual in zip(original, other, strict=False):
        first_weights |= expected.first_weights
        found.append(
            {
                "loss": _loss_errors(expected, actual),
                "gradient": _gradient_errors(expected, actual),
                "weight": _weight_errors(expected, actual, first_weights),
            }
        )
    return found


def _loss_errors(expected: StepRecord, actual: StepRecord) -> dict[str | None, float]:
    if expected.loss is None or actual.loss is None:
        return {}
    return {None: relative_distance(expected.loss, actual.loss, abs(expected.loss))}


def _gradient_errors(expected: StepRecord, actual: StepRecord) -> dict[str | None, float]:
    if expected.gradients is None or actual.gradients is None:
        return {}
    floor = _FLOOR * math.hypot(*map(norm, expected.gradients.values()))
    errors: dict[str | None, float] = {}
    for name in expected.gradients | actual.gradients:
        if name in actual.weights:
            wanted, got = expected.gradients.get(name, 0.0), actual.gradients.get(name, 0.0)
            errors[name] = relative_distance(wanted, got, norm(wanted) + floor)
    return errors


def _weight_errors(expected: StepRecord, actual: StepRecord, first_weights: Sketches) -> dict[str | None, float]:
    errors: dict[str | None, float] = {}
    for name, wanted in expected.weights.items():
        got = actual.weights.get(name)
        if got is None or got.shape != wanted.shape:
            continue
        start = first_weights[name] if first_weights[name].shape == wanted.shape else 0.0
        errors[name] = relative_distance(wanted, got, norm(wanted - start) + _FLOOR * norm(wanted))
    return errors


class _Noise:
    """PyTorch's largest errors against itself so far. Noise counts from the step at which it shows."""

    def __init__(self, runs: Sequence[list[Errors]]) -> None:
        self._runs = runs
        self._highest: Errors = {kind: {} for kind in ROUNDED_KINDS}

    def advance_to(self, index: int) -> None:
        for run in self._runs:
            if index >= len(run):
                continue
            for kind, errors in run[index].items():
                highest = self._highest[kind]
                highest |= {name: max(e, highest.get(name, 0.0)) for name, e in errors.items() if math.isfinite(e)}

    def closeness(self, kind: StepCheck, errors: dict[str | None, float], least: float) -> list[Closeness]:
        """A tensor is granted its own noise, or the median of its kind if that is more."""
        highest = self._highest[kind]
        usual = float(np.median(list(highest.values()) or 0.0))
        return [
            Closeness(name, error, max(least, NOISE_FACTOR * usual, NOISE_FACTOR * highest.get(name, 0.0)))
            for name, error in errors.items()
        ]


def judge(
    original: Sequence[StepRecord], ported: Sequence[StepRecord], noise_runs: Sequence[list[Errors]], rtol: float
) -> Judgement:
    judgement, noise = Judgement(), _Noise(noise_runs)
    for index, errors in enumerate(step_errors(original, ported)):
        expected, actual, number = original[index], ported[index], index + 1
        noise.advance_to(index)
        found = list(_exact_differences(number, expected, actual))
        worst: dict[StepCheck, Closeness | None] = {}
        for kind in ROUNDED_KINDS:
            least = rtol if kind == "loss" else rtol * TENSOR_FACTOR
            figures = noise.closeness(kind, errors[kind], least)
            nearest = worst[kind] = max(figures, key=lambda one: one.error / one.tolerance, default=None)
            if nearest and nearest.error > nearest.tolerance:
                found.append(_difference(number, kind, nearest, _explanation(kind, nearest.tensor, expected, actual)))
            for one in figures:
                if least < one.error <= one.tolerance:
                    judgement.excused.append(_difference(number, kind, one, "it is within PyTorch's own noise"))
        judgement.differences += sorted(found, key=lambda difference: get_args(StepCheck).index(difference.kind))
        judgement.steps.append(
            StepResult(
                step=number,
                ok=not found,
                optimizer=expected.optimizer,
                original_loss=expected.loss,
                ported_loss=actual.loss,
                original_lr=_learning_rate(expected),
                ported_lr=_learning_rate(actual),
                loss=worst["loss"],
                gradient=worst["gradient"],
                weight=worst["weight"],
            )
        )
    return judgement


def _difference(number: int, kind: StepCheck, figures: Closeness, message: str) -> StepDifference:
    return StepDifference(number, kind, figures.tensor, message, figures.error, figures.tolerance)


def _shown(numbers: Sequence[float]) -> str:
    return ", ".join(f"{number:.6g}" for number in numbers) or "none"


def _exact_differences(number: int, expected: StepRecord, actual: StepRecord) -> Iterator[StepDifference]:
    """Those that no noise can excuse."""
    for fault in actual.faults:
        yield StepDifference(number, fault.kind, fault.tensor, fault.message)
    for name, wanted in expected.first_weights.items():
        error = relative_distance(wanted, actual.first_weights.get(name, wanted), norm(wanted))
        if error > _FIRST_WEIGHTS_TOLERANCE:
            figures = Closeness(name, error, _FIRST_WEIGHTS_TOLERANCE)
            yield _difference(number, "first weights", figures, "it starts from other values")
    if expected.weights and not actual.weights:
        yield StepDifference(number, "model", next(iter(expected.weights)), "the port runs no Cell that has it")
    if expected.dropout_rates != actual.dropout_rates:
        in_port, in_original = _shown(sorted(actual.dropout_rates)), _shown(sorted(expected.dropout_rates))
        message = f"the rates in use are {in_port} in the port and {in_original} in the original"
        yield StepDifference(number, "dropout", None, message + _mode_hint(expected, actual))
    if expected.loss is not None and actual.loss is None:
        yield StepDifference(number, "loss", None, "the port computed no gradient before this step")
    for name, settings in expected.settings.items():
        for key, wanted in settings.items():
            got = actual.settings.get(name, {}).get(key, wanted)
            if len(wanted) == len(got) and not np.allclose(got, wanted, _SETTING_TOLERANCE, 0, equal_nan=True):
                yield StepDifference(number, "setting", name, f"its {key} is {_shown(got)}, not {_shown(wanted)}")


def _mode_hint(expected: StepRecord, actual: StepRecord) -> str:
    if not expected.modes or expected.modes == actual.modes or len(actual.modes) != 1:
        return ""
    mode = "training" if True in actual.modes else "eval"
    return f"; the port's model ran in {mode} mode only"


def _explanation(kind: StepCheck, name: str | None, expected: StepRecord, actual: StepRecord) -> str:
    if kind == "loss":
        return f"it is {actual.loss:.7g}, not {expected.loss:.7g}{_mode_hint(expected, actual)}"
    if kind == "gradient":
        return _about_gradients(str(name), expected.gradients or {}, actual.gradients or {})
    if actual.optimizer and expected.optimizer and actual.optimizer != expected.optimizer:
        return f"it has moved differently; the port uses {actual.optimizer} for {expected.optimizer}"
    return "it has moved differently"


def _about_gradients(name: str, expected: Sketches, actual: Sketches) -> str:
    size = norm(actual.get(name, 0.0))
    if not size:
        return "the port has none for it"
    common = [key for key in expected if key in actual]
    all_expected = np.concatenate([[0.0], *(expected[key] for key in common)])
    all_actual = np.concatenate([[0.0], *(actual[key] for key in common)])
    factor = norm(all_actual) / (norm(all_expected) or 1.0)
    is_scaled = relative_distance(all_expected * factor, all_actual, norm(all_actual)) < _SAME_DIRECTION
    if is_scaled and abs(factor - 1) > _SAME_DIRECTION:
        return f"all gradients are {factor:.3g} times the original's; look at clipping and at the loss's scale"
    return f"its norm is {size:.4g}, and the original's {norm(expected.get(name, 0.0)):.4g}"


def _learning_rate(step: StepRecord) -> float | None:
    return next((settings["lr"][0] for settings in step.settings.values() if "lr" in settings), None)
