"""Running a model again and again from the same state."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from porter.runtime.adapters import Adapter
from porter.runtime.distributions import Moments
from porter.runtime.failures import describe_failure
from porter.runtime.layers import intercepting
from porter.runtime.loading import imports_of
from porter.runtime.outline import LiveModel, ModelOutline
from porter.runtime.paths import ancestors
from porter.runtime.tensors import Array, Layer, Nested
from porter.runtime.watching import Monitor
from porter.verify.archive import Archive, ArchiveError
from porter.verify.records import PROBE_NAMES, Trace
from porter.verify.run import CutRun, Trainables, WeightCopy
from porter.verify.state import Snapshot
from porter.verify.witnesses import Follower, Recorder, Witness

MakeArguments = Callable[[Adapter], tuple[list[Nested], dict[str, Nested]]]
REPEATS = 16  # draws of a random tensor that are compared as a distribution; enough to show gaps of about 10%


@dataclass(frozen=True)
class Workspace:
    """What the two sides of one verification share."""

    archive: Archive  # has the original's arrays
    scratch: Archive  # takes what is no part of a recording
    monitor: Monitor
    cleanup: ExitStack  # puts live models back when it closes


@dataclass
class Ending:
    failure: str  # what the model raised
    changed: dict[str, Array]  # the weights that it updated, by its own keys


def trainables_by_layer(original: ModelOutline, copies: Mapping[str, list[WeightCopy]]) -> dict[str, Trainables]:
    inside: dict[str, dict[str, list[WeightCopy]]] = defaultdict(dict)
    for key, weight in original.weights.items():
        if weight.identity in copies:
            for path in ancestors(key):
                inside[path][weight.identity] = copies[weight.identity]
    return dict(inside)


@dataclass
class ModelRunner:
    live: LiveModel
    snapshot: Snapshot
    arguments: MakeArguments
    workspace: Workspace
    trainables: Mapping[str, Trainables]

    def run(
        self, trace: Trace, witness: Witness, layers: Mapping[str, Layer], seed: int = 0, stage: str = ""
    ) -> Ending:
        """`layers` are those to cut at, by the original's paths."""
        side = "original" if self.live.adapter.framework == "torch" else "port"
        visits = 2 * len(trace.calls)  # each call is entered, and then its parent again
        self.workspace.monitor.begin(side, f"{trace.mode} mode, {stage or PROBE_NAMES[trace.probe]}", visits)
        failure = ""
        try:
            self._call_model(trace, witness, layers, seed)
        except ArchiveError:
            raise
        except (Exception, SystemExit) as error:
            failure = describe_failure(error)
        finally:
            changed = self.snapshot.restore()
        return Ending(failure, changed)

    def _call_model(self, trace: Trace, witness: Witness, layers: Mapping[str, Layer], seed: int) -> None:
        model, adapter = self.live.model, self.live.adapter
        with ExitStack() as stack:
            stack.enter_context(_seeded(seed))
            stack.enter_context(imports_of(model))
            stack.enter_context(adapter.running(model, trace.with_gradients, seed))
            if isinstance(witness, NoiseMeter):
                stack.enter_context(adapter.in_float64(model))
            run = CutRun(adapter, trace, self.workspace.archive, witness, self.trainables, self.workspace.monitor)
            args, kwargs = self.arguments(adapter)
            adapter.set_training(model, trace.mode == "train")
            stack.enter_context(intercepting(layers, run.handle))
            if isinstance(witness, Recorder) and trace.probe == "real":
                stack.enter_context(adapter.watching_functions(run.note_function))
            model(*args, **kwargs)

    def draw(self, trace: Trace, layers: Mapping[str, Layer]) -> dict[str, list[Moments]]:
        """Statistics of the trace's random tensors over repeated runs. Seed 0 was the trace's own."""
        drawn: dict[str, list[Moments]] = defaultdict(list)
        forward_only = replace(trace, with_gradients=False)
        for seed in range(1, REPEATS + 1):
            follower = Follower(forward_only, self.workspace.archive, only_random=True)
            self.run(forward_only, follower, layers, seed, f"random layers, draw {seed} of {REPEATS}")
            for outcome in follower.outcomes.values():
                if not follower.is_aligned(outcome.call):
                    continue
                for seen in outcome.observations:
                    if seen.moments:
                        drawn[seen.label].append(seen.moments)
        return dict(drawn)


class NoiseMeter(Follower):
    """Follows the original itself, which runs in float64 for it."""


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A port keeps the original's calls of `random` and `numpy.random`, so these can be made to agree."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
