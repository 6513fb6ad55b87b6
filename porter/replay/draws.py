"""Giving the port the original's random draws, and switching dropout off on both sides."""

import random
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from porter.replay.patching import caller_module, wrap
from porter.replay.records import read_record, write_record
from porter.runtime import is_tensor, to_numpy, to_tensor
from porter.runtime.tensors import dtype_name

if TYPE_CHECKING:
    from porter.replay.session import Session


def argument(args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str, default: Any = None) -> Any:
    return args[position] if len(args) > position else kwargs.get(name, default)


class Draws:
    def __init__(self, session: "Session") -> None:
        self.session, settings = session, session.job.settings
        self.is_paused = False  # inside a wrapped draw or a data loader
        self.calls = 0
        self._unshared_callers = re.compile(settings["callers"]["unshared"])
        self._frameworks = re.compile(settings["callers"]["frameworks"])
        self._queues: dict[Any, deque[Any]] | None = None
        for kind, entries in settings["draws"].items():
            for entry in entries:
                row = entry if isinstance(entry, dict) else {"name": entry}
                session.patcher.around(row["name"], partial(self.draw, kind, row))
        for key, training in (("training_by_default", True), ("idle_by_default", False)):
            for name in settings["dropout"][key]:
                session.patcher.around(name, partial(self._skip_dropout, training))
        self._align_python_and_numpy()

    def _align_python_and_numpy(self) -> None:
        """Both sides run the same code on these streams, so it is enough that they start alike and stay undisturbed."""
        entropy, frameworks_own = random.Random(0), np.random.RandomState(0)
        random.seed(0)
        np.random.seed(0)

        def by_caller(
            for_frameworks: Callable[..., Any], inner: Callable[..., Any], /, *args: Any, **kwargs: Any
        ) -> Any:
            return (for_frameworks if self._frameworks.search(caller_module()) else inner)(*args, **kwargs)

        for name in dir(np.random.RandomState):
            if not name.startswith("_") and self.session.job.role == "port":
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

    def _path(self) -> Any:
        return self.session.job.shared / f"draws-{self.session.number}"

    def exchange(self, kind: str, own: Any) -> Any:
        """The original's next draw of this kind and shape in this step. None for the original, or if it made none."""
        if self._queues is None:
            self._queues = defaultdict(deque, {} if self.session.leads else read_record(self._path()) or {})
        queue = self._queues[kind, own.shape]
        if self.session.leads:
            queue.append(own.copy())
            return None
        self.session.step.count("draws" if queue else "own draws")
        return queue.popleft() if queue else None

    def close_step(self) -> None:
        if self.session.leads:
            write_record(self._path(), dict(self._queues or {}))
        else:
            queues = self._queues if self._queues is not None else read_record(self._path()) or {}
            self.session.step.counts["unused draws"] = sum(map(len, queues.values()))
        self._queues = None

    def draw(self, kind: str, row: dict[str, Any], inner: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self.calls += 1
        if self.is_paused or self._unshared_callers.search(caller_module()):
            return inner(*args, **kwargs)
        with self.paused():
            result = inner(*args, **kwargs)
        if not is_tensor(result):
            return result
        own, shift, scale = to_numpy(result), 0.0, 1.0
        if "spread" in row:
            given = [argument(args, kwargs, row["at"] + n, name, n) for n, name in enumerate(row["spread"])]
            shift, scale = (np.asarray(to_numpy(value) if is_tensor(value) else value, np.float64) for value in given)
            scale = scale - shift if kind == "uniform" else scale
            own = np.asarray((own - shift) / np.where(scale == 0, 1, scale))
        shared = self.exchange(kind, own)
        if shared is not None:
            self.session.framework.write(result, shared * scale + shift if "spread" in row else shared)
        return result

    def sample(self, inner: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A distribution's sample, whose method each side is free to choose."""
        if self.is_paused:
            return inner(*args, **kwargs)
        with self.paused():
            result = inner(*args, **kwargs)
        shared = self.exchange("sample", to_numpy(result))
        return result if shared is None else to_tensor(shared, self.session.framework.name, dtype_name(result))

    def note_dropout(self, rate: Any) -> None:
        if rate:
            self.session.step.dropout_rates.add(round(float(rate), 6))

    def _skip_dropout(self, by_default: bool, inner: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if argument(args, kwargs, 2, "training", kwargs.get("train", by_default)):
            self.note_dropout(argument(args, kwargs, 1, "p", 0.5))
        return argument(args, kwargs, 0, "input")
