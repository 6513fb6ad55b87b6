"""A replay as a terminal summary, and as an HTML page that plots both curves."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TextIO

from rich.console import Console

from porter.replay import ReplayResult, StepDifference, StepResult
from porter.report.html import render
from porter.report.verify_plot import figure

_WIDTH, _LEFT, _RIGHT, _TOP = 1160, 84, 1144, 14
_ROWS_IN_TERMINAL = 20
_LOWEST_ERROR = 1e-9


def headline(result: ReplayResult) -> str:
    if first := result.first_divergence:
        return f"The port differs, first in step {first.step}: {first.subject}."
    count = f"{len(result.steps)} {'step' if len(result.steps) == 1 else 'steps'}"
    largest = "" if result.max_loss_error is None else f", largest loss error {figure(result.max_loss_error)}"
    verdict = f"The port trains the same: {count} compared{largest}."
    if not result.excused:
        return verdict
    worst = result.excused[0]
    return f"{verdict} The {worst.subject} is off by {figure(worst.error)}, which is within PyTorch's own noise."


def describe(difference: StepDifference) -> str:
    error = f" (error {figure(difference.error)}, tolerance {figure(difference.tolerance)})" if difference.error else ""
    return f"step {difference.step}, {difference.subject}: {difference.message}{error}"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.7g}"


def _excused_in(step: StepResult, result: ReplayResult) -> str:
    """Names the tensor behind a large figure in a step that agrees."""
    excused = {(one.kind, one.tensor) for one in result.excused}
    for kind, part in (("weight", step.weight), ("gradient", step.gradient)):
        if step.ok and part and (kind, part.tensor) in excused:
            return f"  {kind} of {part.tensor}: noise allows {figure(part.tolerance)}"
    return ""


def print_summary(result: ReplayResult, file: TextIO | None = None) -> None:
    console = Console(file=file, markup=False, emoji=False, highlight=False, soft_wrap=True)
    every = max(1, math.ceil(len(result.steps) / _ROWS_IN_TERMINAL))
    row = "{:>4}  {:>13}  {:>13}  {:>10}  {:>8}  {:>8}"
    if result.steps:
        console.print(
            row.format("step", "original loss", "ported loss", "loss error", "gradient", "weights"), style="dim"
        )
    for step in result.steps[every - 1 :: every]:
        errors = [figure(part.error if part else None) for part in (step.loss, step.gradient, step.weight)]
        line = row.format(step.step, _number(step.original_loss), _number(step.ported_loss), *errors)
        line += _excused_in(step, result)
        console.print(line, style=None if step.ok else "red")
    console.print(headline(result), style="bold green" if result.ok else "bold red")
    for difference in result.differences:
        console.print(f"  {describe(difference)}")
    if result.ported_output:
        console.print(f"The port printed:\n{result.ported_output}")
    for line in result.shared:
        console.print(line, style="dim")
    for note in result.notes:
        console.print(note, style="yellow")


def _plot(
    title: str, series: Mapping[str, Sequence[float | None]], result: ReplayResult, height: int, *, logarithmic: bool
) -> dict[str, Any] | None:
    """`series` holds one value a step under each line's CSS class."""
    position: Callable[[float], float] = (lambda v: math.log10(max(v, _LOWEST_ERROR))) if logarithmic else float
    lines = {
        name: [(n, position(value)) for n, value in enumerate(values, 1) if value is not None and math.isfinite(value)]
        for name, values in series.items()
    }
    heights = [value for points in lines.values() for _, value in points]
    if not heights:
        return None
    low, high, bottom, count = min(heights), max(heights), height - 28, len(result.steps)
    levels: list[tuple[float, str]]
    if logarithmic:
        low, high = math.floor(low), math.floor(high) + 1
        levels = [(power, f"1e{power}") for power in range(int(low), int(high) + 1, math.ceil((high - low) / 5))]
    else:
        margin = (high - low) * 0.05 or abs(high) * 0.1 or 1.0
        levels = [(value, f"{value:.4g}") for value in sorted({low + (high - low) * part / 4 for part in range(5)})]
        low, high = low - margin, high + margin

    def x(step: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (step - 0.5) / count, 1)

    def y(value: float) -> float:
        return round(bottom - (bottom - _TOP) * (value - low) / (high - low), 1)

    first = result.first_divergence
    return {
        "title": title,
        "box": {"width": _WIDTH, "height": height, "left": _LEFT, "right": _RIGHT, "top": _TOP, "bottom": bottom},
        "lines": {name: [(x(step), y(value)) for step, value in points] for name, points in lines.items() if points},
        "levels": [(y(value), label) for value, label in levels],
        "ticks": [(x(step), step) for step in range(1, count + 1, math.ceil(count / 20))],
        "divergence": x(first.step) if first and first.step <= count else None,
    }


def render_report(result: ReplayResult) -> str:
    return render("replay.html.j2", result=result, **section_context(result))


def section_context(result: ReplayResult, title: str = "") -> dict[str, Any]:
    """What `{% include "replay_section.html.j2" %}` needs: the one name `replay`."""

    def column(name: str) -> list[Any]:
        return [getattr(step, name) for step in result.steps]

    losses = {"original": column("original_loss"), "port": column("ported_loss")}
    rates = {"original": column("original_lr"), "port": column("ported_lr")}
    errors = {
        "error": [part and part.error for part in column("loss")],
        "tolerance": [part and part.tolerance for part in column("loss")],
    }
    plots = [
        _plot("Loss", losses, result, 300, logarithmic=False),
        _plot("Relative error of the loss", errors, result, 200, logarithmic=True),
        _plot("Learning rate", rates, result, 160, logarithmic=False),
    ]
    helpers = {"figure": figure, "number": _number, "describe": describe}
    return {
        "replay": {"result": result, "headline": title or headline(result), "plots": filter(None, plots), **helpers}
    }
