"""The parts that PyTorch's DataParallel is built from. A process has one device, so every replica lives on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms
from mindspore import nn, ops


def replicate(network: nn.Cell, devices: Sequence[Any], detach: bool = False) -> list[nn.Cell]:
    if detach:
        raise NotImplementedError("replicate is ported for detach=False only")
    return [network] * len(devices)


def scatter_batch(inputs: Any, target_gpus: Sequence[Any], dim: int = 0) -> Sequence[Any]:
    """One share for each device: tensors are cut, in whatever container they are, and anything else is repeated."""
    if isinstance(inputs, ms.Tensor):
        return inputs.chunk(len(target_gpus), dim)
    if not (isinstance(inputs, (tuple, list, dict)) and inputs):
        return [inputs] * len(target_gpus)
    items = inputs.items() if isinstance(inputs, dict) else inputs
    shares = zip(*(scatter_batch(item, target_gpus, dim) for item in items))
    return [_like(inputs, share) for share in shares]


def _like(container: Any, items: Any) -> Any:
    return type(container)(*items) if hasattr(container, "_fields") else type(container)(items)


def scatter_kwargs(
    inputs: tuple[Any, ...], kwargs: dict[str, Any] | None, target_gpus: Sequence[Any], dim: int = 0
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    positional = list(scatter_batch(inputs, target_gpus, dim)) if inputs else []
    named = list(scatter_batch(kwargs, target_gpus, dim)) if kwargs else []
    positional += [() for _ in range(len(named) - len(positional))]
    named += [{} for _ in range(len(positional) - len(named))]
    return tuple(positional), tuple(named)


def parallel_apply(modules: Sequence[Any], inputs: Sequence[Any], kwargs_tup: Any = None, devices: Any = None) -> Any:
    """One after the other."""
    results = []
    for module, share, named in zip(modules, inputs, kwargs_tup or [{}] * len(modules)):
        arguments = share if isinstance(share, (list, tuple)) else (share,)
        results.append(module(*arguments, **named))
    return results


def gather_batch(outputs: Sequence[Any], target_device: Any, dim: int = 0) -> Any:
    first = outputs[0]
    if first is None:
        return None
    if isinstance(first, ms.Tensor):
        return ops.cat(list(outputs), dim) if first.ndim else ops.stack(list(outputs))
    if isinstance(first, dict):
        return type(first)((key, gather_batch([one[key] for one in outputs], target_device, dim)) for key in first)
    return _like(first, [gather_batch(parts, target_device, dim) for parts in zip(*outputs)])


class Broadcast:
    @staticmethod
    def apply(target_gpus: Sequence[Any], *inputs: ms.Tensor) -> tuple[ms.Tensor, ...]:
        return inputs * len(target_gpus)


class ReduceAddCoalesced:
    @staticmethod
    def apply(destination: Any, num_inputs: int, *grads: ms.Tensor) -> tuple[ms.Tensor, ...]:
        return tuple(sum(grads[index::num_inputs]) for index in range(num_inputs))


class Gather:
    @staticmethod
    def apply(target_device: Any, dim: int, *inputs: ms.Tensor) -> ms.Tensor:
        return gather_batch(inputs, target_device, dim)


class Scatter:
    @staticmethod
    def apply(target_gpus: Sequence[Any], chunk_sizes: Any, dim: int, input: ms.Tensor) -> Sequence[ms.Tensor]:
        return input.split(list(chunk_sizes), dim) if chunk_sizes else scatter_batch(input, target_gpus, dim)


def flatten_dense_tensors(tensors: Sequence[ms.Tensor]) -> ms.Tensor:
    return ops.cat([tensor.reshape(-1) for tensor in tensors])


def unflatten_dense_tensors(flat: ms.Tensor, tensors: Sequence[ms.Tensor]) -> tuple[ms.Tensor, ...]:
    parts = flat.split([tensor.numel() for tensor in tensors])
    return tuple(part.reshape(tensor.shape) for part, tensor in zip(parts, tensors))


def take_tensors(tensors: Sequence[ms.Tensor], size_limit: int) -> Iterator[list[ms.Tensor]]:
    """Buckets of one dtype, each of at most `size_limit` bytes unless it has one tensor."""
    buckets: dict[ms.Type, list[ms.Tensor]] = {}
    for tensor in tensors:
        bucket = buckets.setdefault(tensor.dtype, [])
        filled = sum(one.nbytes for one in bucket)
        if filled and filled + tensor.nbytes > size_limit:
            yield bucket
            bucket = buckets[tensor.dtype] = []
        bucket.append(tensor)
    yield from buckets.values()
