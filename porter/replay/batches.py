"""Giving the port the original's batches, and checking the port's own where no chance is involved."""

import pickle
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from porter.replay.draws import Draws
from porter.replay.packing import Unpacker, first_mismatch, pack
from porter.replay.patching import Hooked
from porter.replay.state import RunState
from porter.runtime.exchange import read_record, write_record
from porter.runtime.sites import calling_line
from porter.runtime.tensors import Nested

_LONGEST_ORDER = 10_000_000  # a longer sampler is meant to be endless
_SHARED_ORDERS = ("SequentialSampler", "RandomSampler", "SeedableRandomSampler")  # the last is accelerate's


@dataclass
class _KnownLoader:
    loader: Hooked  # held, so that its id is not reused
    number: int
    batches: int = 0


@dataclass
class _SharedBatch:
    packed: Nested
    is_determined: bool  # the port's own loader must give the same values


class Batches:
    def __init__(self, state: RunState, draws: Draws) -> None:
        self._state, self._draws = state, draws
        self._loaders: dict[int, _KnownLoader] = {}
        self._chance_before: object = None

    def _chance(self) -> object:
        """Changes when the original draws, from any stream."""
        if not self._state.leads:
            return None
        numpy_state = pickle.dumps(np.random.get_state())
        return self._state.adapter.random_state(), numpy_state, random.getstate(), self._draws.calls

    def start(self, inner: Callable[[Hooked], Hooked], loader: Hooked) -> Hooked:
        """Around a loader's `__iter__`. Loaders pair up by the order in which they first run."""
        self._loaders.setdefault(id(loader), _KnownLoader(loader, len(self._loaders)))
        with self._draws.paused():
            iterator = inner(loader)
        iterator.porter_loader = id(loader)
        return iterator

    def fetch(self, inner: Callable[[Hooked], Nested], iterator: Hooked) -> Nested:
        """Around an iterator's `__next__`."""
        if self._draws.is_paused or not hasattr(iterator, "porter_loader"):
            return inner(iterator)
        known = self._loaders[iterator.porter_loader]
        self._chance_before = self._chance()
        with self._draws.paused():
            batch = inner(iterator)
        known.batches += 1
        self._state.step.lines["batch"] = calling_line()
        if not self._state.adapter.is_grad_enabled():
            return batch  # an evaluation, which may be of any size
        path = self._state.order.shared / f"batch-{known.number}-{known.batches}"
        if not self._state.leads:
            return self._exchanged(batch, path)
        is_determined = _has_known_order(known.loader) and self._chance_before == self._chance()
        write_record(path, _SharedBatch(pack(batch), is_determined))
        return batch

    def _exchanged(self, own: Nested, path: Path) -> Nested:
        shared: _SharedBatch | None = read_record(path)
        if shared is None:
            return own
        if mismatch := first_mismatch(shared.packed, pack(own), by_value=shared.is_determined):
            self._state.report("batch", mismatch.place, mismatch.message)
        unpacker = Unpacker(self._state.adapter.framework)
        batch = unpacker.unpack(shared.packed, own)
        counts = self._state.step.counts
        counts["batches"] += 1
        counts["checked batches"] += shared.is_determined
        counts["unshared objects"] += unpacker.unshared
        return batch

    def shuffle(self, inner: Callable[[Hooked], Iterator[int]], sampler: Hooked) -> Iterator[int]:
        """Around RandomSampler's `__iter__`."""
        if len(sampler) > _LONGEST_ORDER:
            yield from inner(sampler)
            return
        own = np.fromiter(inner(sampler), np.int64)
        shared = self._draws.exchange("order", own)
        self._chance_before = self._chance()  # this draw is shared, so it leaves the batch determined
        yield from (own if shared is None else shared).tolist()

    def split(self, inner: Callable[..., list[Hooked]], /, *args: Nested, **kwargs: Nested) -> list[Hooked]:
        """Around `random_split`."""
        with self._draws.paused():
            parts = inner(*args, **kwargs)
        shared = self._draws.exchange("split", np.array([index for part in parts for index in part.indices]))
        if shared is None:
            return parts
        start = 0
        for part in parts:
            part.indices = shared[start : start + len(part)].tolist()
            start += len(part)
        return parts


def _has_known_order(loader: Hooked) -> bool:
    """Whether the port's loader will take the same items, in a process where a random transform would be noticed."""
    sampler: Hooked = getattr(loader.batch_sampler, "sampler", None)
    is_batched_plainly = sampler is loader.sampler or type(loader.batch_sampler).__name__ == "BatchSampler"
    is_stock = type(sampler).__name__ in _SHARED_ORDERS and is_batched_plainly
    return is_stock and loader.num_workers == 0 and len(sampler) <= _LONGEST_ORDER
