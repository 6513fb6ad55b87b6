"""Running a model again and again from the same state."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from porter.runtime import describe_failure, imports_of
from porter.verify.archive import Archive, ArchiveError
from porter.verify.outline import Subject
from porter.verify.pairing import ancestors
from porter.verify.records import Mode, Outline, Probe, Trace, parent_of
from porter.verify.run import Parameters, Run, Witness
from porter.verify.sides import Side
from porter.verify.sides.base import intercepting
from porter.verify.state import Snapshot
from porter.verify.witnesses import Follower, Recorder

Progress = Callable[[str, int, int], None]
MakeArguments = Callable[[Side], tuple[list[Any], dict[str, Any]]]
REPEATS = 16  # draws of a random tensor that are compared as a distribution
PROBE_NAMES = {"plain": "whole model", "real": "real input", "unit": "unit-scale input", "small": "small input"}


class Monitor:
    """Is told what is running, for a progress bar and for whoever watches for a hang."""

    def __init__(self, progress: Progress | None = None) -> None:
        self._progress = progress
        self.side = self.stage = ""
        self.layer: str | None = None
        self.done = self.total = 0

    def begin(self, side: str, stage: str, calls: int = 0) -> None:
        self.side, self.stage, self.layer, self.done, self.total = side, stage, None, 0, 2 * calls
        self.changed()

    def enter(self, layer: str) -> None:
        self.layer, self.done = layer, self.done + 1
        self.changed()

    def changed(self) -> None:
        if self._progress:
            self._progress(f"{self.side}: {self.stage}", self.done, max(self.total, self.done + 1))


def new_trace(mode: Mode, probe: Probe, with_gradients: bool = False) -> Trace:
    return Trace(mode=mode, probe=probe, with_gradients=with_gradients, calls={}, noise={}, changed={}, moments={})


@dataclass
class Ending:
    failure: str  # what the model raised
    changed: dict[str, Any]  # the weights that it updated, by its own keys


class Runner:
    """`parameters` are the model's trainable tensors by the keys of `original`, the outline of the original."""

    def __init__(
        self,
        subject: Subject,
        snapshot: Snapshot,
        arguments: MakeArguments,
        archive: Archive,
        monitor: Monitor,
        original: Outline,
        parameters: Parameters,
    ) -> None:
        self._subject, self._snapshot, self._arguments = subject, snapshot, arguments
        self._archive, self._monitor = archive, monitor
        self._inside: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, weight in original["weights"].items():
            if weight["identity"] in parameters:
                for path in (weight["layer"], *ancestors(parent_of(key))):
                    self._inside[path][weight["identity"]] = parameters[weight["identity"]]

    def run(
        self,
        trace: Trace,
        witness: Witness,
        layers: Mapping[str, Any],
        seed: int = 0,
        stage: str = "",
        inside: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> Ending:
        """`layers` are those to cut at, by the original's paths."""
        side = self._subject.side
        name = "original" if side.framework == "torch" else "port"
        self._monitor.begin(name, f"{trace['mode']} mode, {stage or PROBE_NAMES[trace['probe']]}", len(trace["calls"]))
        paths = {id(layer): path for path, layer in layers.items()}
        failure = ""
        try:
            with _seeded(seed), imports_of(side.model), inside(), side.running(trace["with_gradients"], seed):
                run = Run(side, trace, self._archive, witness, paths, self._inside.__getitem__, self._monitor.enter)
                logs = isinstance(witness, Recorder) and trace["probe"] == "real"
                args, kwargs = self._arguments(side)
                side.set_training(trace["mode"] == "train")
                with (
                    intercepting(layers.values(), run.handle),
                    side.watching_functions(run.note_function) if logs else nullcontext(),
                ):
                    side.model(*args, **kwargs)
        except ArchiveError:
            raise
        except (Exception, SystemExit) as error:
            failure = describe_failure(error)
        finally:
            changed = self._snapshot.restore()
        return Ending(failure, changed)

    def draw(self, trace: Trace, layers: Mapping[str, Any], first_seed: int) -> dict[str, list[list[float]]]:
        """Statistics of the trace's random tensors over repeated runs."""
        drawn: dict[str, list[list[float]]] = defaultdict(list)
        forward_only = trace.copy()
        forward_only["with_gradients"] = False
        for seed in range(first_seed, first_seed + REPEATS):
            follower = Follower(forward_only, self._archive, only_random=True)
            self.run(forward_only, follower, layers, seed, f"random layers, draw {seed - first_seed + 1} of {REPEATS}")
            for outcome in follower.outcomes.values():
                for seen in outcome.observations if follower.is_aligned(outcome.frame) else ():
                    if seen.moments:
                        drawn[seen.label].append(seen.moments)
        return dict(drawn)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A port keeps the original's calls of `random` and `numpy.random`, so these can be made to agree."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
