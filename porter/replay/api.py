"""`replay_training`: run both scripts, and PyTorch again where its own noise must be known."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.mapping import settings
from porter.replay.compare import NOISE_FACTOR, ROUNDED_KINDS, Errors, judge, step_errors
from porter.replay.launch import Run, run_script
from porter.replay.records import Job, Role, Step
from porter.replay.result import Difference, ReplayResult, StepResult

PathLike = str | os.PathLike[str]
_MOST_NOISE_RUNS = 3
_SWAMPED = 0.05  # a loss tolerance from which a step proves little
_BEYOND_ANY_NOISE = 100  # times the tolerance after a noise run; another would not close that gap


def replay_training(
    original: PathLike,
    ported: PathLike,
    arguments: Sequence[str] = (),
    *,
    steps: int = 20,
    original_python: PathLike | None = None,
    ported_python: PathLike | None = None,
    cwd: PathLike | None = None,
    keep_weights: bool = False,
    lockstep: bool = False,
    rtol: float = 1e-4,
    timeout: float = 600.0,
    progress: Callable[[str, int, int], None] | None = None,
) -> ReplayResult:
    """Run a PyTorch training script and its port with the same arguments, and compare them at each optimizer step.

    Each script runs in its own folder unless `cwd` is given. With `keep_weights` the port is not given the original's
    first weights and must load equal ones, as when both resume. With `lockstep` it takes over the original's weights
    after each step, so that training cannot amplify rounding. Raises PorterError if the original takes no step.
    """
    if steps < 1 or not rtol > 0 or not timeout > 0:
        raise PorterError("The steps, the tolerance and the timeout must be positive.", "Try --steps 20.")
    if cwd is not None and not Path(cwd).is_dir():
        raise PorterError(f"{cwd} is no folder.", "Give the folder in which both scripts are to run.")
    sides = {
        "original": (_script(original), _python(original_python)),
        "port": (_script(ported), _python(ported_python)),
    }
    result = ReplayResult(str(original), str(ported), list(map(str, arguments)), lockstep=lockstep)
    with tempfile.TemporaryDirectory(prefix="porter-replay-") as folder:

        def run(role: Role, count: int, seed: int = 0) -> Run:
            script, python = sides["port" if role == "port" else "original"]
            own = Path(folder, f"{role}-{seed}")
            options = settings("replay"), keep_weights, seed, lockstep
            job = Job(role, str(script), result.arguments, count, Path(folder), own, *options)
            stage = "PyTorch's own noise" if role == "noise" else f"the {role}"
            report = progress or (lambda stage, done, total: None)
            return run_script(job, python, Path(cwd or script.parent), timeout, lambda done: report(stage, done, count))

        lead = run("original", steps)
        _require_steps(lead, result.original)
        port = run("port", min(steps, len(lead.steps) + 1))
        noise: list[list[Errors]] = []
        result.steps, differences = judge(lead.steps, port.steps, noise, rtol)
        while len(noise) < _MOST_NOISE_RUNS and _may_be_noise(differences, bool(noise)):
            noise.append(step_errors(lead.steps, run("noise", len(result.steps), len(noise) + 1).steps))
            result.steps, differences = judge(lead.steps, port.steps, noise, rtol)
    if port.failure or len(port.steps) != len(lead.steps):
        ending = f"it takes {'fewer' if len(port.steps) < len(lead.steps) else 'more'} steps than the original"
        differences.append(Difference(len(result.steps) + 1, "stopped", None, port.failure or ending))
        result.ported_output = port.output
    if not lockstep and _may_be_amplified(differences):
        again = replay_training(
            original,
            ported,
            arguments,
            steps=steps,
            original_python=original_python,
            ported_python=ported_python,
            cwd=cwd,
            keep_weights=keep_weights,
            lockstep=True,
            rtol=rtol,
            timeout=timeout,
            progress=progress,
        )
        if again.ok:
            again.notes.insert(0, _about_free_run(differences[0], result))
            return again
    result.differences = _first_of_each_kind(differences)
    result.noise_runs = len(noise)
    counts = sum((Counter(step.counts) for step in port.steps), Counter[str]())
    result.shared = list(_shared(lead.steps, counts, keep_weights, lockstep))
    result.notes = list(_notes(result, counts, len(lead.steps), steps))
    return _with_short_names(result, lead.steps)


def _script(path: PathLike) -> Path:
    if not Path(path).is_file():
        raise PorterError(f"{path} is no file.", "Give the training script, such as train.py.")
    return Path(path).resolve()


def _python(given: PathLike | None) -> str:
    found = shutil.which(given) if given else sys.executable
    if not found:
        raise PorterError(f"{given} is no program.", "Give the path of a Python, such as .venv/bin/python.")
    return os.path.abspath(found)  # not resolved: a venv's Python is a link


def _require_steps(run: Run, name: str) -> None:
    if run.failure:
        remedy = "Check that it runs with these arguments in its own folder, or see --cwd and --original-python."
        raise PorterError(
            f"{name} failed after {len(run.steps)} steps: {run.failure}.", f"{remedy} It printed:\n{run.output}"
        )
    if not run.steps:
        raise PorterError(
            f"{name} ended without a training step.", "For a model that is only run, use `porter verify`."
        )


def _may_be_noise(differences: Sequence[Difference], is_measured: bool) -> bool:
    """Whether another run of the original could excuse the first difference."""
    first = [one for one in differences if one.step == differences[0].step]
    excesses = [one.error / one.tolerance for one in first if one.error and one.tolerance and one.kind in ROUNDED_KINDS]
    return bool(first) and len(excesses) == len(first) and not (is_measured and max(excesses) > _BEYOND_ANY_NOISE)


def _may_be_amplified(differences: Sequence[Difference]) -> bool:
    """Whether only tensors differ, after the weights have drifted. A ReLU that flips is too rare for a noise run."""
    return bool(differences) and all(one.step > 1 and one.kind in ("gradient", "weight") for one in differences)


def _about_free_run(first: Difference, free: ReplayResult) -> str:
    return (
        f"Left to run freely, the losses agree (largest error {free.max_loss_error or 0:.1e}), but a {first.kind} is "
        f"off by {first.error:.1e} in step {first.step}. It agrees in lockstep, so training has amplified rounding."
    )


def _first_of_each_kind(differences: Sequence[Difference]) -> list[Difference]:
    first: dict[str, Difference] = {}
    for difference in differences:
        first.setdefault(difference.kind, difference)
    return list(first.values())


def _shared(original: Sequence[Step], counts: Counter[str], keep_weights: bool, lockstep: bool) -> Iterator[str]:
    yield "first weights: " + ("each script's own" if keep_weights else "the original's")
    if lockstep:
        yield "later weights: the original's, after each step"
    if counts["batches"]:
        checked = counts["checked batches"]
        own = (
            f"the port's own were compared by value in {checked}"
            if checked
            else "the port's own values were not compared"
        )
        yield f"batches: {counts['batches']} of the original's; {own}"
    if counts["draws"]:
        yield f"random draws: {counts['draws']} of the original's"
    if any(step.dropout_rates for step in original):
        yield "dropout: switched off on both sides; the rates in use were compared"


def _notes(result: ReplayResult, counts: Counter[str], taken: int, wanted: int) -> Iterator[str]:
    if taken < wanted:
        yield f"The original ends after {taken} of the {wanted} steps."
    if not result.ok and (counts["own draws"] or counts["unused draws"]):
        yield (
            f"{counts['own draws']} of the port's random draws and {counts['unused draws']} of the original's had no "
            "partner of their kind and shape, which can cause a difference."
        )
    if counts["unshared objects"]:
        yield "The batches hold objects of the script's own classes, which were not shared."
    if result.noise_runs:
        yield (
            f"Where it is larger, the tolerance is {NOISE_FACTOR} times PyTorch's own noise, measured in "
            f"{result.noise_runs} more {'run' if result.noise_runs == 1 else 'runs'} with weights rounded differently."
        )
    if swamped := next((step.step for step in result.steps if _is_swamped(step)), None):
        remedy = "a smaller lr" if result.lockstep else "--lockstep"
        yield f"From step {swamped} on, that noise is so large that agreement proves little. Try {remedy}."
    if any(step.original_loss != step.original_loss for step in result.steps):
        yield "The original's loss is NaN, so agreement from there on proves nothing."


def _is_swamped(step: StepResult) -> bool:
    return bool((step.loss and step.loss.tolerance > _SWAMPED) or (step.gradient and step.gradient.tolerance > 1))


def _with_short_names(result: ReplayResult, original: Sequence[Step]) -> ReplayResult:
    """A tensor's name starts with its model's class only if there are several models."""
    labels = {name.partition(".")[0] for name in original[-1].weights}
    prefix = f"{labels.pop()}." if len(labels) == 1 else ""

    def short(item: Any) -> Any:
        return item and replace(item, tensor=item.tensor and item.tensor.removeprefix(prefix))

    result.differences = list(map(short, result.differences))
    result.steps = [replace(step, gradient=short(step.gradient), weight=short(step.weight)) for step in result.steps]
    return result
