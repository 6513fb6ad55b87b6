"""Giving the port the original's batches, and checking the port's own where no chance is involved."""

import pickle
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, count
from typing import TYPE_CHECKING, Any

import numpy as np

from porter.replay.records import read_record, write_record
from porter.runtime import is_tensor, to_numpy, to_tensor
from porter.runtime.tensors import dtype_name

if TYPE_CHECKING:
    from porter.replay.session import Session

_LONGEST_ORDER = 10_000_000  # a longer sampler is meant to be endless
_PIXEL_TOLERANCE = 1e-4


@dataclass
class _Tensor:
    array: Any
    dtype: str


@dataclass
class _Opaque:
    """An object of the script's own class. The port keeps its own."""


def _plain(value: Any) -> Any:
    if is_tensor(value):
        return _Tensor(to_numpy(value), dtype_name(value))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    is_array = isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject
    return value if is_array or type(value) in (str, bytes, int, float, bool, type(None)) else _Opaque()


def _difference(want: Any, got: Any, by_value: bool, place: str = "batch") -> tuple[str, str] | None:
    if isinstance(want, _Tensor) and isinstance(got, _Tensor):
        same_shape = want.array.shape == got.array.shape if by_value else want.array.ndim == got.array.ndim
        if not same_shape or want.array.dtype.kind != got.array.dtype.kind:
            return place, f"the port's own is {got.dtype} {got.array.shape}, not {want.dtype} {want.array.shape}"
        bound = _PIXEL_TOLERANCE * np.nanmax(np.abs(want.array), initial=0) if want.array.dtype.kind == "f" else 0
        if by_value and not np.allclose(got.array, want.array, rtol=0, atol=bound, equal_nan=True):
            return place, f"the port's own values are off by up to {np.abs(got.array * 1.0 - want.array).max():.2g}"
    elif isinstance(want, list | dict) and type(got) is type(want):
        ours, theirs = (dict(enumerate(side)) if isinstance(side, list) else side for side in (want, got))
        if by_value and ours.keys() != theirs.keys():
            return place, f"the port's own has {len(theirs)} entries, and they are not the original's {len(ours)}"
        found = (_difference(ours[key], theirs[key], by_value, f"{place}[{key!r}]") for key in ours if key in theirs)
        return next(filter(None, found), None)
    return None


class Batches:
    def __init__(self, session: "Session") -> None:
        self.session, self.draws = session, session.draws
        self._loaders: dict[int, tuple[Any, int, Iterator[int]]] = {}
        self._chance: Any = None

    def _fingerprint(self) -> Any:
        numpy_state = pickle.dumps(np.random.get_state())
        return self.session.framework.random_state(), numpy_state, random.getstate(), self.draws.calls

    def start(self, inner: Callable[[Any], Any], loader: Any) -> Any:
        """Around a loader's `__iter__`. Loaders pair up by the order in which they first run."""
        self._loaders.setdefault(id(loader), (loader, len(self._loaders), count()))
        with self.draws.paused():
            iterator = inner(loader)
        iterator.porter_loader = id(loader)
        return iterator

    def fetch(self, inner: Callable[[Any], Any], iterator: Any) -> Any:
        """Around an iterator's `__next__`."""
        if self.draws.is_paused or not hasattr(iterator, "porter_loader"):
            return inner(iterator)
        loader, place, turns = self._loaders[iterator.porter_loader]
        self._chance = self.session.leads and self._fingerprint()
        with self.draws.paused():
            batch = inner(iterator)
        path = self.session.job.shared / f"batch-{place}-{next(turns)}"
        if not self.session.framework.is_grad_enabled():
            return batch  # an evaluation, which may be of any size
        if self.session.leads:
            write_record(path, (_plain(batch), _has_known_order(loader) and self._chance == self._fingerprint()))
            return batch
        if (record := read_record(path)) is None:
            return batch
        original, is_determined = record
        self.session.step.count("batches")
        if is_determined:
            self.session.step.count("checked batches")
        if found := _difference(original, _plain(batch), is_determined):
            self.session.step.faults.append(("batch", *found))
        return self._rebuilt(original, batch)

    def _rebuilt(self, original: Any, own: Any) -> Any:
        """The original's values in the port's containers and dtypes."""
        if isinstance(original, _Tensor):
            dtype = dtype_name(own) if is_tensor(own) else original.dtype
            return to_tensor(original.array, self.session.framework.name, dtype)
        if isinstance(original, dict):
            owned = own if isinstance(own, Mapping) else {}
            items = {key: self._rebuilt(item, owned.get(key)) for key, item in original.items()}
            return type(own)(items) if owned and not hasattr(own, "default_factory") else items
        if isinstance(original, list):
            parts = own if isinstance(own, list | tuple) and own else [None]
            values = [self._rebuilt(item, parts[min(n, len(parts) - 1)]) for n, item in enumerate(original)]
            return type(own)(*values) if hasattr(own, "_fields") else tuple(values) if type(own) is tuple else values
        if isinstance(original, _Opaque):
            self.session.step.count("unshared objects")
            return own
        return original

    def shuffle(self, inner: Callable[[Any], Any], sampler: Any) -> Iterator[int]:
        """Around RandomSampler's `__iter__`."""
        if len(sampler) > _LONGEST_ORDER:
            yield from inner(sampler)
            return
        own = np.fromiter(inner(sampler), np.int64)
        shared = self.draws.exchange("order", own)
        self._chance = self.session.leads and self._fingerprint()
        yield from (own if shared is None else shared).tolist()

    def split(self, inner: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Around `random_split`."""
        with self.draws.paused():
            parts = inner(*args, **kwargs)
        shared = self.draws.exchange("split", np.array([index for part in parts for index in part.indices]))
        if shared is not None:
            for part, end in zip(parts, list(accumulate(map(len, parts))), strict=True):
                part.indices = shared[end - len(part) : end].tolist()
        return parts


def _has_known_order(loader: Any) -> bool:
    """Whether the port's loader will take the same items, in a process where a random transform would be noticed."""
    sampler = getattr(loader.batch_sampler, "sampler", None)
    is_stock = type(sampler).__name__ in ("SequentialSampler", "RandomSampler") and sampler is loader.sampler
    return is_stock and loader.num_workers == 0 and len(loader.sampler) <= _LONGEST_ORDER
