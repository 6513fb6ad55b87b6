"""What a replay's result says in words: what the port was given, and what the verdict leaves open."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from porter.replay.compare import NOISE_FACTOR
from porter.replay.records import StepRecord, Tally
from porter.replay.result import ReplayResult, StepDifference, StepResult

# Tolerances from which a step proves little: a loss that may be 5% off, or a gradient that may point anywhere.
_SWAMPED_LOSS = 0.05
_SWAMPED_GRADIENT = 1.0
_UNCHECKED = 0.5  # a weight that may be off by half of its whole movement has not been checked
_MOST_NAMED = 5


def shared(original: Sequence[StepRecord], counts: Counter[Tally], keep_weights: bool, lockstep: bool) -> Iterator[str]:
    yield "first weights: each script's own" if keep_weights else "first weights: the original's"
    if lockstep:
        yield "later weights: the original's, after each step"
    batches = f"batches: {counts['batches']} of the original's"
    if counts["checked batches"]:
        yield f"{batches}; the port's own were compared by value in {counts['checked batches']}"
    elif counts["batches"]:
        yield f"{batches}; the port's own values were not compared"
    if counts["draws"]:
        yield f"random draws: {counts['draws']} of the original's"
    if counts["graphs"]:
        yield "graphs: the port's compiled code ran as it is"
    if any(step.dropout_rates for step in original):
        yield "dropout: switched off on both sides; the rates in use were compared"


def notes(result: ReplayResult, counts: Counter[Tally], taken: int, wanted: int) -> Iterator[str]:
    if taken < wanted:
        yield f"The original ends after {taken} of the {wanted} steps."
    if not result.ok and (counts["own draws"] or counts["unused draws"]):
        yield (
            f"{counts['own draws']} of the port's random draws and {counts['unused draws']} of the original's had no "
            "partner of their kind and shape, which can cause a difference."
        )
    if counts["unshared objects"]:
        yield "The batches hold objects that porter cannot look into, such as images. The port kept its own."
    if result.noise_runs:
        runs = "1 more run" if result.noise_runs == 1 else f"{result.noise_runs} more runs"
        yield (
            f"Where it is larger, the tolerance is {NOISE_FACTOR} times PyTorch's own noise, measured in "
            f"{runs} with weights rounded differently."
        )
    yield from _about_excused(result.excused)
    if swamped := next(filter(_is_swamped, result.steps), None):
        remedy = "a smaller lr" if result.lockstep else "--lockstep"
        yield f"From step {swamped.step} on, that noise is so large that agreement proves little. Try {remedy}."
    if any(step.original_loss is not None and math.isnan(step.original_loss) for step in result.steps):
        yield "The original's loss is NaN, so agreement from there on proves nothing."


def _about_excused(excused: Sequence[StepDifference]) -> Iterator[str]:
    if not excused:
        return
    named = [
        f"{one.subject} ({one.error:.2g} in step {one.step}, tolerance {one.tolerance:.2g})"
        for one in excused[:_MOST_NAMED]
    ]
    more = f", and {len(excused) - _MOST_NAMED} more" if len(excused) > _MOST_NAMED else ""
    yield f"Only that noise excuses these errors: {', '.join(named)}{more}."
    unchecked = [str(one.tensor) for one in excused if one.kind == "weight" and (one.tolerance or 0) > _UNCHECKED]
    if unchecked:
        yield (
            f"PyTorch itself does not repeat the updates of {', '.join(unchecked[:_MOST_NAMED])}, so they are "
            "unchecked. Adam does that where a gradient is only rounding, as for a bias in front of a normalization."
        )


def _is_swamped(step: StepResult) -> bool:
    if step.loss and step.loss.tolerance > _SWAMPED_LOSS:
        return True
    return bool(step.gradient and step.gradient.tolerance > _SWAMPED_GRADIENT)


def about_free_run(free: ReplayResult) -> str:
    """For a replay that differs when it runs freely, and agrees in lockstep."""
    first = free.differences[0]
    return (
        f"Left to run freely, the losses agree (largest error {free.max_loss_error or 0:.1e}), but the {first.subject} "
        f"is off by {first.error:.1e} in step {first.step}. It agrees in lockstep, so training has amplified rounding."
    )
