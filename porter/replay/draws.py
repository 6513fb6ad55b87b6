"""Giving the port the original's random draws, and switching dropout off on both sides."""

import random
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from porter.mapping import settings
from porter.replay.patching import argument, caller_module, wrap
from porter.replay.state import RunState
from porter.runtime.exchange import read_record, write_record
from porter.runtime.tensors import Array, Nested, Shape, dtype_name, is_tensor, to_numpy, to_tensor

_Queues = dict[tuple[str, Shape], deque[Array]]  # the original's draws in one step, by kind and shape


class _RandomFunction(NamedTuple):
    """A row of mappings/settings/replay.toml."""

    kind: str
    name: str
    spread: list[str] | None = None  # the two parameters that shift and scale the draw
    at: int = 0  # the position of the first of them

    def shift_and_scale(self, args: tuple[Nested, ...], kwargs: dict[str, Nested]) -> tuple[Array, Array]:
        assert self.spread
        shift = _as_array(argument(args, kwargs, self.at, self.spread[0], default=0))
        second = _as_array(argument(args, kwargs, self.at + 1, self.spread[1], default=1))
        return shift, second - shift if self.kind == "uniform" else second


def _as_array(value: Nested) -> Array:
    return np.asarray(to_numpy(value) if is_tensor(value) else value, np.float64)


class Draws:
    def __init__(self, state: RunState) -> None:
        self._state, known = state, settings("replay")
        self.is_paused = False  # inside a wrapped draw or a data loader
        self.calls = 0
        self._unshared_callers = re.compile(known["callers"]["unshared"])
        self._frameworks = re.compile(known["callers"]["frameworks"])
        self._queues: _Queues | None = None
        for kind, entries in known["draws"].items():
            for entry in entries:
                function = _RandomFunction(kind, **entry) if isinstance(entry, dict) else _RandomFunction(kind, entry)
                state.patcher.around(function.name, partial(self._draw, function))
        for key, training in (("training_by_default", True), ("idle_by_default", False)):
            for name in known["dropout"][key]:
                state.patcher.around(name, partial(self._skip_dropout, training))
        self._align_python_and_numpy()

    def _align_python_and_numpy(self) -> None:
        """Both sides run the same code on these streams, so it is enough that they start alike and stay undisturbed."""
        entropy, frameworks_own = random.Random(0), np.random.RandomState(0)
        random.seed(0)
        np.random.seed(0)

        def by_caller(
            for_frameworks: Callable[..., Nested], inner: Callable[..., Nested], /, *args: Nested, **kwargs: Nested
        ) -> Nested:
            return (for_frameworks if self._frameworks.search(caller_module()) else inner)(*args, **kwargs)

        for name in dir(np.random.RandomState):
            if not name.startswith("_") and self._state.order.role == "port":
                wrap(np.random, name, partial(by_caller, getattr(frameworks_own, name)))
        wrap(random, "seed", partial(by_caller, lambda *args: None))
        np.random.bit_generator.randbits = partial(by_caller, random.Random(1).getrandbits, entropy.getrandbits)

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = before

    def _path(self) -> Path:
        return self._state.order.shared / f"draws-{self._state.number}"

    def _queues_of_step(self) -> _Queues:
        if self._queues is None:
            recorded = None if self._state.leads else read_record(self._path())
            self._queues = defaultdict(deque, recorded or {})
        return self._queues

    def exchange(self, kind: str, own: Array) -> Array | None:
        """The original's next draw of this kind and shape in this step. None for the original, or if it made none."""
        queue = self._queues_of_step()[kind, own.shape]
        if self._state.leads:
            queue.append(own.copy())
            return None
        if not queue:
            self._state.step.counts["own draws"] += 1
            return None
        self._state.step.counts["draws"] += 1
        return queue.popleft()

    def rewinder(self) -> Callable[[], None]:
        """What it gives makes the draws that are now to come the next ones again."""
        remaining = {key: list(queue) for key, queue in self._queues_of_step().items()}
        counts = self._state.step.counts.copy()

        def rewind() -> None:
            self._queues = defaultdict(deque, {key: deque(draws) for key, draws in remaining.items()})
            for name in ("draws", "own draws"):
                self._state.step.counts[name] = counts[name]

        return rewind

    def close_step(self) -> None:
        queues = self._queues_of_step()
        if self._state.leads:
            write_record(self._path(), dict(queues))
        else:
            self._state.step.counts["unused draws"] = sum(map(len, queues.values()))
        self._queues = None

    def _draw(
        self, function: _RandomFunction, inner: Callable[..., Nested], /, *args: Nested, **kwargs: Nested
    ) -> Nested:
        self.calls += 1
        if self.is_paused or self._unshared_callers.search(caller_module()):
            return inner(*args, **kwargs)
        with self.paused():
            result = inner(*args, **kwargs)
        if not is_tensor(result):
            return result
        if function.spread is None:
            shared = self.exchange(function.kind, to_numpy(result))
        else:  # the standard draw is shared, so that a port with another mean or spread still differs
            shift, scale = function.shift_and_scale(args, kwargs)
            own = np.asarray((to_numpy(result) - shift) / np.where(scale == 0, 1, scale))
            standard = self.exchange(function.kind, own)
            shared = None if standard is None else standard * scale + shift
        if shared is not None:
            self._state.adapter.write(result, shared)
        return result

    def sample(self, inner: Callable[..., Nested], /, *args: Nested, **kwargs: Nested) -> Nested:
        """A distribution's sample, whose method each side is free to choose."""
        if self.is_paused:
            return inner(*args, **kwargs)
        with self.paused():
            result = inner(*args, **kwargs)
        shared = self.exchange("sample", to_numpy(result))
        return result if shared is None else to_tensor(shared, self._state.adapter.framework, dtype_name(result))

    def note_dropout(self, rate: Nested) -> None:
        if rate:
            self._state.step.dropout_rates.add(round(float(rate), 6))  # `1 - keep_prob` is rounded

    def _skip_dropout(
        self, by_default: bool, inner: Callable[..., Nested], /, *args: Nested, **kwargs: Nested
    ) -> Nested:
        if argument(args, kwargs, 2, "training", kwargs.get("train", by_default)):
            self.note_dropout(argument(args, kwargs, 1, "p", 0.5))
        return argument(args, kwargs, 0, "input")
