"""MindSpore's data loader and samplers, made to follow `manual_seed`, and the data sets that it lacks."""

from __future__ import annotations

import bisect
import copy
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Callable, TypeVar

import mindspore as ms
import numpy as np
from mindspore import ops
from mindspore.dataset import dataloader as stock

from .internals import STOCK_COLLATE_FUNCTIONS, is_tracked, stock_collate
from .model_inputs import BatchesAsInputs
from .seeding import numpy_generator

_Item = TypeVar("_Item", covariant=True)
NO_NUMBERS = re.compile("[SaUO]")  # finds NumPy's dtypes of text and objects, for a `collate_fn`


def _plain_index(index: Any) -> Any:
    """Python's integers in place of NumPy's, which a MindSpore tensor refuses as an index."""
    if isinstance(index, (np.integer, np.ndarray)):
        return index.tolist()
    return [_plain_index(item) for item in index] if type(index) is list else index


class Dataset(stock.Dataset[_Item]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super(stock.Dataset, self).__init__(*args, **kwargs)  # MindSpore's own would skip a second base class

    def __add__(self, other: Any) -> Any:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_Item], stock.IterableDataset[_Item]):
    def __add__(self, other: Any) -> Any:
        return ChainDataset([self, other])


class TensorDataset(stock.TensorDataset, Dataset[Any]):
    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(_plain_index(index))


class Subset(Dataset[_Item]):
    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, list):
            return self.dataset[[_plain_index(self.indices[item]) for item in index]]
        return self.dataset[_plain_index(self.indices[index])]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[_Item]):
    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> Any:
        if index < -len(self):
            raise ValueError("absolute value of index should not exceed dataset length")
        index = int(index) + len(self) if index < 0 else int(index)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        start = self.cumulative_sizes[part - 1] if part else 0
        return self.datasets[part][index - start]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


def random_split(dataset: Any, lengths: Sequence[Any], generator: Any = None) -> list[Subset[Any]]:
    are_fractions = math.isclose(sum(lengths), 1) and sum(lengths) <= 1
    if are_fractions:
        lengths = [math.floor(len(dataset) * fraction) for fraction in lengths]
        for extra in range(len(dataset) - sum(lengths)):
            lengths[extra % len(lengths)] += 1
    if sum(lengths) != len(dataset) or min(lengths) < 0:
        raise ValueError("Sum of input lengths does not equal the length of the input dataset!")
    order = numpy_generator(generator).permutation(len(dataset)).tolist()
    ends = itertools.accumulate(lengths)
    return [Subset(dataset, order[end - length : end]) for length, end in zip(lengths, ends)]


class RandomSampler(stock.RandomSampler):
    def __init__(
        self, data_source: Any, replacement: bool = False, num_samples: int | None = None, generator: Any = None
    ) -> None:
        super().__init__(data_source, replacement, num_samples, generator)

    def __iter__(self) -> Iterator[int]:
        """`generator` stays None, as in PyTorch, or a library that reseeds it would reseed the global stream."""
        generator = numpy_generator(self.generator)
        return iter(stock.RandomSampler(self.data_source, self.replacement, self._num_samples, generator))


class BatchSampler(stock.BatchSampler):
    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        super().__init__(sampler, batch_size, bool(drop_last))


class SubsetRandomSampler(stock.Sampler):
    def __init__(self, indices: Any, generator: Any = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[Any]:
        for position in numpy_generator(self.generator).permutation(len(self.indices)).tolist():
            yield _plain_index(self.indices[position])

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(stock.Sampler):
    def __init__(self, weights: Any, num_samples: int, replacement: bool = True, generator: Any = None) -> None:
        values = weights.asnumpy() if isinstance(weights, ms.Tensor) else [float(weight) for weight in weights]
        self.weights = ms.Tensor(np.asarray(values, np.float64))
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        weights = self.weights.asnumpy()
        shares = weights / weights.sum()
        drawn = numpy_generator(self.generator).choice(len(shares), self.num_samples, self.replacement, shares)
        yield from drawn.tolist()

    def __len__(self) -> int:
        return self.num_samples


class DistributedSampler(stock.DistributedSampler):
    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        super().__init__(dataset, num_replicas, rank, bool(shuffle), int(seed), bool(drop_last))
        self.total_size = self.total_samples

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(int(epoch))


def _stack_tensors(batch: Sequence[ms.Tensor], **_options: Any) -> ms.Tensor:
    """In NumPy where possible: a worker process cannot use the accelerator."""
    if batch[0].dtype == ms.bfloat16 or any(map(is_tracked, batch)):
        return ops.stack(list(batch))
    arrays = [tensor.asnumpy() for tensor in batch]
    if len({array.shape for array in arrays}) > 1:
        raise RuntimeError(f"stack expects each tensor to be equal size, but got {sorted({a.shape for a in arrays})}")
    return ms.Tensor(np.stack(arrays))


def _stack_arrays(batch: Sequence[Any], **_options: Any) -> ms.Tensor:
    """MindSpore's own refuses an array that is not contiguous."""
    if batch[0].dtype.kind not in "biufc":  # Booleans and numbers
        raise TypeError(f"default_collate: cannot make a tensor of {batch[0].dtype}")
    return ms.Tensor(np.ascontiguousarray(np.stack(batch)))


def default_collate(batch: Sequence[Any]) -> Any:
    own = {ms.Tensor: _stack_tensors, np.ndarray: _stack_arrays, (np.bool_, np.number, np.object_): _stack_arrays}
    return stock_collate(batch, collate_fn_map={**STOCK_COLLATE_FUNCTIONS, **own})


class _WorkerStart:
    """Without a seed of its own, every worker would repeat the same random crops in every epoch."""

    def __init__(self, authors: Callable[[int], Any] | None) -> None:
        self.authors = authors  # the `worker_init_fn` that the loader was given

    def __call__(self, worker_id: int) -> None:
        numpy_generator().manual_seed(stock.get_worker_info().seed)
        if self.authors:
            self.authors(worker_id)


class _PlainIndices:
    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler

    def __iter__(self) -> Iterator[Any]:
        return map(_plain_index, self.sampler)

    def __len__(self) -> int:
        return len(self.sampler)


def _batch_getter(dataset: Any) -> Callable[[list[Any]], Any] | None:
    """The data set's `__getitems__`, which fetches a whole batch at once."""
    if hasattr(dataset, "__getitems__") or not isinstance(dataset, Subset):
        return getattr(dataset, "__getitems__", None)
    inner = _batch_getter(dataset.dataset)
    if inner is None:
        return None
    return lambda indices: inner([_plain_index(dataset.indices[index]) for index in indices])


class _WholeBatches:
    """A data set whose items are the batches of another."""

    def __init__(self, dataset: Any) -> None:
        self.whole = dataset

    def __getitem__(self, indices: list[Any]) -> Any:
        fetch = _batch_getter(self.whole)
        assert fetch is not None
        return fetch(indices)

    def __getattr__(self, name: str) -> Any:
        """A `worker_init_fn` gets this in place of the data set."""
        return getattr(vars(self).get("whole"), name)


class DataLoader(stock.DataLoader[_Item]):
    """MindSpore's own ignores every seed unless it is given a generator."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Any = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Any = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_batched = batch_size is not None or batch_sampler is not None
        super().__init__(
            dataset,
            batch_size,
            bool(shuffle),
            sampler,
            batch_sampler,
            int(num_workers),
            collate_fn or (default_collate if is_batched else stock.default_convert),
            bool(pin_memory) and ms.get_current_device().device_target != "CPU",
            bool(drop_last),
            timeout,
            _WorkerStart(worker_init_fn),
            None if multiprocessing_context is ms.multiprocessing else multiprocessing_context,  # another loader's
            numpy_generator(generator),
            prefetch_factor=prefetch_factor,
            persistent_workers=bool(persistent_workers),
            in_order=bool(in_order),
        )
        # Libraries test the classes of these two, and build a loader again from its attributes.
        if shuffle:
            self.sampler = RandomSampler(dataset, generator=generator)
        if batch_sampler is None and is_batched:
            self.batch_sampler = BatchSampler(self.sampler, self.batch_size, drop_last)

    def __iter__(self) -> Any:
        if vars(self).get("_iterator", True) is None:  # which is how Lightning ends persistent workers
            del self._iterator
        if not self.auto_collation or _batch_getter(self.dataset) is None:
            return BatchesAsInputs(super().__iter__())
        # MindSpore's loader fetches item by item, so a twin of this one takes each batch for an item.
        if not (self.persistent_workers and "_twin" in vars(self)):
            twin = copy.copy(self)
            twin.__dict__.update(dataset=_WholeBatches(self.dataset), auto_collation=False)
            self._twin = twin
        return BatchesAsInputs(stock.DataLoader.__iter__(self._twin))

    @property
    def index_sampler(self) -> _PlainIndices:
        """Looked up for each pass, as in PyTorch, since a subclass may have replaced the sampler."""
        return _PlainIndices(self.sampler if self.batch_sampler is None else self.batch_sampler)

    @index_sampler.setter
    def index_sampler(self, sampler: Any) -> None:
        """MindSpore's constructor would fix it for good."""
