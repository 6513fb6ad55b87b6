"""`replay_training`: run both scripts, and PyTorch again where its own noise must be known."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from porter.errors import PorterError
from porter.mapping import Table, table_for
from porter.replay import notes
from porter.replay.compare import ROUNDED_KINDS, Errors, Judgement, judge, step_errors
from porter.replay.launch import ScriptRun, run_script
from porter.replay.records import RunOrder, RunRole, Script, StepRecord, Tally
from porter.replay.result import Closeness, ReplayResult, StepDifference
from porter.replay.session import Observer
from porter.runtime.watching import Position, Progress

PathLike = str | os.PathLike[str]
_Named = TypeVar("_Named", StepDifference, Closeness)
_NOISE_RUNS = ((1, 1), (2, 1), (3, 1))  # the seed and the loudness of each, which costs a run of the original
_FLIP_RUNS = ((4, 16), (4, -16))  # in opposite directions, so that one takes a value that is beside a kink across it
_LARGEST_FLIP = 0.1  # of a gradient's size, from one ReLU or pool that rounds the other way in a small layer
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
    mappings: Iterable[PathLike] = (),
    keep_weights: bool = False,
    lockstep: bool = False,
    compiled: bool = False,
    rtol: float = 1e-4,
    timeout: float = 600.0,
    progress: Progress | None = None,
) -> ReplayResult:
    """Run a PyTorch training script and its port with the same arguments, and compare them at each optimizer step.

    Each script runs in its own folder unless `cwd` is given. With `keep_weights` the port is not given the original's
    first weights and must load equal ones, as when both resume. With `lockstep` it takes over the original's weights
    after each step, so that training cannot amplify rounding. Raises PorterError if the original takes no step.
    With `compiled` the port's graphs run, and a step that stays eager is a difference.
    `mappings` are files or packs of your own rows; those that made the port are found without it.
    """
    if steps < 1 or not rtol > 0 or not timeout > 0:
        raise PorterError("The steps, the tolerance and the timeout must be positive.", "Try --steps 20.")
    if cwd is not None and not Path(cwd).is_dir():
        raise PorterError(f"{cwd} is no folder.", "Give the folder in which both scripts are to run.")
    replay = Replay(
        original=_script(original, original_python, cwd),
        ported=_script(ported, ported_python, cwd),
        arguments=list(map(str, arguments)),
        steps=steps,
        table=table_for(mappings, near=[Path(original), Path(ported)]),
        keep_weights=keep_weights,
        lockstep=lockstep,
        compiled=compiled,
        rtol=rtol,
        timeout=timeout,
        progress=progress,
    )
    return replay.run()


@dataclass(frozen=True)
class Replay:
    """`run` does it all. Its parts are for a caller who has work to do between the two scripts."""

    original: Script
    ported: Script
    arguments: list[str]
    steps: int
    table: Table
    timeout: float
    progress: Progress | None
    keep_weights: bool = False
    lockstep: bool = False
    rtol: float = 1e-4
    inference_calls: int = 0
    compiled: bool = False

    def run(self) -> ReplayResult:
        with tempfile.TemporaryDirectory(prefix="porter-replay-") as name:
            folder = Path(name)
            original = self.run_script(folder, "original", self.steps)
            _require_steps(original, self.original.title)
            return self.compare(folder, original, self.run_port(folder, original))

    def run_port(self, folder: Path, original: ScriptRun, observers: Sequence[Observer] = ()) -> ScriptRun:
        # One step more shows whether the port would go on where the original ends.
        return self.run_script(folder, "port", min(self.steps, len(original.steps) + 1), observers=observers)

    def compare(self, folder: Path, original: ScriptRun, port: ScriptRun) -> ReplayResult:
        """Runs the original again, or both in lockstep, where rounding may be the cause of a difference."""
        noise: list[list[Errors]] = []
        judgement = judge(original.steps, port.steps, noise, self.rtol)
        runs = _NOISE_RUNS + _FLIP_RUNS if _may_be_a_flip(judgement.differences) else _NOISE_RUNS
        for seed, loudness in runs:
            if not _may_be_noise(judgement.differences, is_measured=bool(noise)):
                break
            rerun = self.run_script(folder, "noise", len(judgement.steps), seed, loudness=loudness)
            noise.append(step_errors(original.steps, rerun.steps))
            judgement = judge(original.steps, port.steps, noise, self.rtol)
        result = self._result(original, port, judgement, len(noise))
        if self.lockstep or not _may_be_amplified(result.differences):
            return result
        in_lockstep = replace(self, lockstep=True).run()
        if not in_lockstep.ok:
            return result
        in_lockstep.notes.insert(0, notes.about_free_run(result))
        return in_lockstep

    def run_script(
        self,
        folder: Path,
        role: RunRole,
        steps: int,
        seed: int = 0,
        observers: Sequence[Observer] = (),
        loudness: int = 1,
    ) -> ScriptRun:
        stage = "PyTorch's own noise" if role == "noise" else f"the {role}"

        def report(at: Position) -> None:
            if self.progress and at.stage in ("starting", "training"):
                self.progress(stage, at.done, steps)
            elif self.progress:  # an observer's work
                self.progress(f"{at.side}: {at.stage}", at.done, max(at.total, at.done + 1))

        order = RunOrder(
            role=role,
            script=self.ported if role == "port" else self.original,
            arguments=self.arguments,
            steps=steps,
            shared=folder,
            folder=folder / f"{role}-{seed}-{loudness}",
            table=self.table if role == "port" else None,
            keep_weights=self.keep_weights,
            lockstep=self.lockstep,
            seed=seed,
            loudness=loudness,
            inference_calls=self.inference_calls,
            compiled=self.compiled and role == "port",
        )
        return run_script(order, observers, self.timeout, report)

    def _result(self, original: ScriptRun, port: ScriptRun, judgement: Judgement, noise_runs: int) -> ReplayResult:
        result = ReplayResult(self.original.title, self.ported.title, self.arguments, judgement.steps)
        result.lockstep, result.noise_runs = self.lockstep, noise_runs
        result.compiled = self.compiled
        result.differences = _first_of_each_kind(judgement.differences)
        result.excused = _largest_of_each_tensor(judgement.excused)
        if port.failure or len(port.steps) != len(original.steps):
            how_many = "fewer" if len(port.steps) < len(original.steps) else "more"
            message = port.failure or f"it takes {how_many} steps than the original"
            result.differences.append(StepDifference(len(result.steps) + 1, "stopped", None, message))
            result.ported_output = port.output
        _shorten_names(result, original.steps)
        counts = sum((step.counts for step in port.steps), Counter[Tally]())
        result.shared = list(notes.shared(original.steps, counts, self.keep_weights, self.lockstep))
        result.notes = list(notes.notes(result, counts, len(original.steps), self.steps))
        return result


def _script(path: PathLike, python: PathLike | None, cwd: PathLike | None) -> Script:
    if not Path(path).is_file():
        raise PorterError(f"{path} is no file.", "Give the training script, such as train.py.")
    file = Path(path).resolve()
    return Script(str(path), file, _python(python), Path(cwd) if cwd else file.parent)


def _python(given: PathLike | None) -> str:
    found = shutil.which(given) if given else sys.executable
    if not found:
        raise PorterError(f"{given} is no program.", "Give the path of a Python, such as .venv/bin/python.")
    return os.path.abspath(found)  # not resolved: a venv's Python is a link


def _require_steps(run: ScriptRun, name: str) -> None:
    if run.failure:
        remedy = "Check that it runs with these arguments in its own folder, or see --cwd and --original-python."
        raise PorterError(
            f"{name} failed after {len(run.steps)} steps: {run.failure}.", f"{remedy} It printed:\n{run.output}"
        )
    if not run.steps:
        raise PorterError(
            f"{name} ended without a training step.", "For a model that is only run, use `porter verify`."
        )


def _may_be_noise(differences: Sequence[StepDifference], is_measured: bool) -> bool:
    """Whether another run of the original could excuse the first step that differs."""
    first = [one for one in differences if one.step == differences[0].step]
    for one in first:
        if one.kind not in ROUNDED_KINDS or not (one.error and one.tolerance):
            return False
        if is_measured and one.error > _BEYOND_ANY_NOISE * one.tolerance:
            return False
    return bool(first)


def _may_be_a_flip(differences: Sequence[StepDifference]) -> bool:
    """A first gradient that is a little off, although the loss agrees. No lockstep can take that away."""
    if not differences:
        return False
    first = differences[0]
    return first.step == 1 and first.kind == "gradient" and (first.error or 1) < _LARGEST_FLIP


def _may_be_amplified(differences: Sequence[StepDifference]) -> bool:
    """Whether only tensors differ, after the weights have drifted. A ReLU that flips is too rare for a noise run."""
    return bool(differences) and all(one.step > 1 and one.kind in ("gradient", "weight") for one in differences)


def _first_of_each_kind(differences: Sequence[StepDifference]) -> list[StepDifference]:
    first: dict[str, StepDifference] = {}
    for difference in differences:
        first.setdefault(difference.kind, difference)
    return list(first.values())


def _largest_of_each_tensor(differences: Sequence[StepDifference]) -> list[StepDifference]:
    largest: dict[str, StepDifference] = {}
    for difference in sorted(differences, key=lambda one: one.error or 0, reverse=True):
        largest.setdefault(difference.subject, difference)
    return list(largest.values())


def _shorten_names(result: ReplayResult, original: Sequence[StepRecord]) -> None:
    """A tensor's name starts with its model's class only if there are several models."""
    labels = {name.partition(".")[0] for name in original[-1].weights}
    if len(labels) != 1:
        return
    prefix = f"{labels.pop()}."

    def short(item: _Named) -> _Named:
        return replace(item, tensor=item.tensor and item.tensor.removeprefix(prefix))

    result.differences = [short(difference) for difference in result.differences]
    result.excused = [short(difference) for difference in result.excused]
    result.steps = [
        replace(step, gradient=step.gradient and short(step.gradient), weight=step.weight and short(step.weight))
        for step in result.steps
    ]
