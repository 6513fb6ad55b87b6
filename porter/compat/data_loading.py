"""MindSpore's data loader and samplers, made to follow `manual_seed`, and the data sets that it lacks."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Callable, TypeVar

import mindspore as ms
import numpy as np
from mindspore import ops
from mindspore.dataset import dataloader as stock
from mindspore.dataset.dataloader._utils.collate import collate, default_collate_fn_map

from .seeding import numpy_generator

_Item = TypeVar("_Item", covariant=True)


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
        return super().__getitem__(int(index) if isinstance(index, np.integer) else index)


class Subset(Dataset[_Item]):
    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        return self.dataset[[self.indices[i] for i in index] if isinstance(index, list) else self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[_Item]):
    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> Any:
        if index < -len(self):
            raise ValueError("absolute value of index should not exceed dataset length")
        index = int(index) + len(self) * int(index < 0)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - self.cumulative_sizes[part - 1] if part else index]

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
    if math.isclose(sum(lengths), 1) and sum(lengths) <= 1:
        lengths = [math.floor(len(dataset) * fraction) for fraction in lengths]
        for extra in range(len(dataset) - sum(lengths)):
            lengths[extra % len(lengths)] += 1
    if sum(lengths) != len(dataset) or min(lengths) < 0:
        raise ValueError("Sum of input lengths does not equal the length of the input dataset!")
    order = numpy_generator(generator).permutation(len(dataset)).tolist()
    return [Subset(dataset, order[end - size : end]) for size, end in zip(lengths, itertools.accumulate(lengths))]


class RandomSampler(stock.RandomSampler):
    def __init__(
        self, data_source: Any, replacement: bool = False, num_samples: int | None = None, generator: Any = None
    ) -> None:
        super().__init__(data_source, replacement, num_samples, numpy_generator(generator))


class SubsetRandomSampler(stock.Sampler):
    def __init__(self, indices: Any, generator: Any = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[Any]:
        for position in numpy_generator(self.generator).permutation(len(self.indices)).tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(stock.Sampler):
    def __init__(self, weights: Any, num_samples: int, replacement: bool = True, generator: Any = None) -> None:
        values = weights.asnumpy() if isinstance(weights, ms.Tensor) else [float(weight) for weight in weights]
        self.weights = ms.Tensor(np.asarray(values, np.float64))
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        weights, generator = self.weights.asnumpy(), numpy_generator(self.generator)
        yield from generator.choice(len(weights), self.num_samples, self.replacement, weights / weights.sum()).tolist()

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
    if batch[0].dtype == ms.bfloat16 or any(tensor._requires_grad for tensor in batch):
        return ops.stack(list(batch))
    arrays = [tensor.asnumpy() for tensor in batch]
    if len({array.shape for array in arrays}) > 1:
        raise RuntimeError(f"stack expects each tensor to be equal size, but got {sorted({a.shape for a in arrays})}")
    return ms.Tensor(np.stack(arrays))


def _stack_arrays(batch: Sequence[Any], **_options: Any) -> ms.Tensor:
    """MindSpore's own refuses an array that is not contiguous."""
    if batch[0].dtype.kind not in "biufc":
        raise TypeError(f"default_collate: cannot make a tensor of {batch[0].dtype}")
    return ms.Tensor(np.ascontiguousarray(np.stack(batch)))


def default_collate(batch: Sequence[Any]) -> Any:
    own = {ms.Tensor: _stack_tensors, np.ndarray: _stack_arrays, (np.bool_, np.number, np.object_): _stack_arrays}
    return collate(batch, collate_fn_map={**default_collate_fn_map, **own})


class _WorkerStart:
    """Without this, every worker would repeat the same random crops in every epoch."""

    def __init__(self, authors: Callable[[int], Any] | None) -> None:
        self.authors = authors

    def __call__(self, worker_id: int) -> None:
        numpy_generator().manual_seed(stock.get_worker_info().seed)
        if self.authors:
            self.authors(worker_id)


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
        super().__init__(
            dataset,
            batch_size,
            bool(shuffle),
            sampler,
            batch_sampler,
            int(num_workers),
            collate_fn or (stock.default_convert if batch_size is None and batch_sampler is None else default_collate),
            bool(pin_memory) and ms.get_context("device_target") != "CPU",
            bool(drop_last),
            timeout,
            _WorkerStart(worker_init_fn),
            multiprocessing_context,
            numpy_generator(generator),
            prefetch_factor=prefetch_factor,
            persistent_workers=bool(persistent_workers),
            in_order=bool(in_order),
        )
