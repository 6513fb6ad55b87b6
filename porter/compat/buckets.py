"""Many tensors sent as one. A collective costs nearly the same for a small tensor as for a large one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import mindspore as ms
from mindspore import nn, ops

from .distributed import ReduceOp, broadcast_from_rank, get_rank, get_world_size, reduced_over_processes
from .grad_mode import no_grad
from .gradients import change_gradient
from .shared_memory import overwrite

MEBIBYTE = 2**20
_BROADCAST_BUCKET_BYTES = 250 * MEBIBYTE
# MindSpore's reducer adds in float32, which would narrow any other dtype.
_REDUCER_DTYPES = (ms.float32, ms.float16, ms.bfloat16)


def _buckets(tensors: Iterable[ms.Tensor], capacity: float) -> Iterator[list[ms.Tensor]]:
    """Lists of one dtype each. One is closed when it has reached the capacity, in bytes."""
    open_buckets: dict[str, list[ms.Tensor]] = {}
    sizes: dict[str, int] = {}
    for tensor in tensors:
        if not tensor.numel():
            continue
        dtype = str(tensor.dtype)
        open_buckets.setdefault(dtype, []).append(tensor)
        sizes[dtype] = sizes.get(dtype, 0) + tensor.nbytes
        if sizes[dtype] >= capacity:
            del sizes[dtype]
            yield open_buckets.pop(dtype)
    yield from open_buckets.values()


def _joined(tensors: Sequence[ms.Tensor]) -> ms.Tensor:
    return ops.cat([tensor.reshape(-1) for tensor in tensors])


def _parts(joined: ms.Tensor, tensors: Sequence[ms.Tensor]) -> list[ms.Tensor]:
    parts = joined.split([tensor.numel() for tensor in tensors])
    return [part.reshape(tensor.shape) for part, tensor in zip(parts, tensors)]


@no_grad()
def take_from_rank_0(tensors: Iterable[ms.Tensor]) -> None:
    if get_world_size() == 1:
        return
    for bucket in _buckets(tensors, _BROADCAST_BUCKET_BYTES):
        joined = _joined(bucket)
        broadcast_from_rank(joined, 0)
        if get_rank() != 0:
            for tensor, values in zip(bucket, _parts(joined, bucket)):
                overwrite(tensor, values)


class BucketReducer:
    """Averages gradients over all processes. In eager mode MindSpore's reducer sends each tensor by itself."""

    def __init__(self, capacity: float) -> None:
        self.capacity = capacity
        one_bucket = [ms.Parameter(ms.tensor([0.0]), name="bucket")]
        self.reducer = nn.DistributedGradReducer(one_bucket, mean=True, degree=get_world_size())

    def _averaged(self, joined: ms.Tensor) -> ms.Tensor:
        if joined.dtype in _REDUCER_DTYPES:
            return self.reducer((joined,))[0]
        return reduced_over_processes(joined, ReduceOp.AVG)

    @no_grad()
    def average_gradients(self, parameters: Iterable[ms.Parameter]) -> None:
        for bucket in _buckets(parameters, self.capacity):
            averaged = self._averaged(_joined([parameter.grad for parameter in bucket]))
            for parameter, gradient in zip(bucket, _parts(averaged, bucket)):
                change_gradient(parameter, gradient)
