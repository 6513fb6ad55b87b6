"""Process groups and collectives for a job that `msrun` starts. One process needs no launcher."""

from __future__ import annotations

import enum
import os
import pickle
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Callable, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import communication, mint, ops

from .compiled_layers import runs_on_cpu
from .shared_memory import overwrite

_WORD_BYTES = 4
DEFAULT_TIMEOUT = timedelta(minutes=30)  # PyTorch's on CPU
_job: dict[str, Any] = {}  # its rank, size and backend, once the process group has started


# What msrun calls each of torchrun's environment variables.
_MSRUN_NAMES = {
    "RANK": "RANK_ID",
    "LOCAL_RANK": "DEVICE_ID",
    "WORLD_SIZE": "MS_WORKER_NUM",
    "MASTER_ADDR": "MS_SCHED_HOST",
    "MASTER_PORT": "MS_SCHED_PORT",
}


class ReduceOp(enum.Enum):
    """The values are NumPy's functions."""

    SUM = "sum"
    AVG = "mean"
    PRODUCT = "prod"
    MIN = "min"
    MAX = "max"


class ProcessGroup(NamedTuple):
    """Some of the job's processes, under the name that MindSpore knows them by."""

    name: str
    ranks: tuple[int, ...]


class ProcessGroups:
    """`torch.distributed.group`."""

    WORLD = None


def is_started_by_msrun() -> bool:
    return "MS_ROLE" in os.environ


def _msrun_line(processes: Any) -> str:
    return f"msrun --worker_num={processes} --local_worker_num={processes} --join=True SCRIPT.py ..."


def launch_environ() -> dict[str, str]:
    """`os.environ`, with what msrun sets under torchrun's names."""
    if not is_started_by_msrun():
        return dict(os.environ)
    # msrun's scheduler runs the script too, as far as init_process_group, and has no device.
    given = {"DEVICE_ID": "0", **os.environ}
    renamed = {name: given[msrun_name] for name, msrun_name in _MSRUN_NAMES.items() if msrun_name in given}
    return {**os.environ, **renamed}


def init_process_group(
    backend: Any = None,
    init_method: Any = None,
    timeout: Any = None,
    world_size: int = -1,
    rank: int = -1,
    *_args: Any,
    **_options: Any,
) -> None:
    """msrun decides the ranks and the address, and the device decides the back end."""
    if _job:
        raise ValueError("trying to initialize the default process group twice!")
    if not is_started_by_msrun():
        wanted = int(os.environ.get("WORLD_SIZE", -1)) if world_size == -1 else world_size
        if wanted != 1:
            raise RuntimeError(f"Start this job with msrun: {_msrun_line(wanted if wanted > 1 else 'N')}")
        _job.update(rank=0, size=1, backend=backend or "gloo")
        return
    if runs_on_cpu():  # where a collective would wait only 30 seconds for the other processes
        os.environ.setdefault("MS_NODE_TIMEOUT", str(int((timeout or DEFAULT_TIMEOUT).total_seconds())))
    communication.init()
    _job.update(rank=communication.get_rank(), size=communication.get_group_size(), backend=backend or "gloo")
    if world_size not in (-1, _job["size"]) or rank not in (-1, _job["rank"]):
        raise ValueError(f"This is rank {_job['rank']} of {_job['size']} for msrun, not rank {rank} of {world_size}.")


def destroy_process_group(group: Any = None) -> None:
    if group is not None:  # it goes with the job
        return
    if get_world_size() > 1:
        mint.distributed.destroy_process_group()
    _job.clear()


def require_msrun(processes: int) -> None:
    """In place of starting that many processes."""
    if not is_started_by_msrun() and processes > 1:
        raise RuntimeError(f"MindSpore starts its processes from outside: {_msrun_line(processes)}")


def spawn_workers(fn: Callable[..., Any], args: Any = (), nprocs: int = 1, *_args: Any, **_options: Any) -> None:
    """msrun has started the processes already, so this one runs its own share."""
    require_msrun(nprocs)
    local_rank = int(launch_environ()["LOCAL_RANK"]) if is_started_by_msrun() else 0
    fn(local_rank, *args)


def has_process_group() -> bool:
    return bool(_job)


def _ranks(group: ProcessGroup | None) -> tuple[int, ...]:
    if not _job:
        raise ValueError("Default process group has not been initialized, please make sure to call init_process_group.")
    return tuple(range(_job["size"])) if group is None else group.ranks


def group_name(group: ProcessGroup | None) -> str:
    if group is None or group.ranks == _ranks(None):
        return communication.GlobalComm.WORLD_COMM_GROUP
    if ms.get_current_device().device_target == "CPU":
        raise NotImplementedError(f"On CPU, MindSpore's collectives need all processes, not only {group.ranks}")
    return group.name


def new_group(ranks: Iterable[int] | None = None, *_args: Any, **_options: Any) -> ProcessGroup:
    """In MindSpore only the members build a group, and they build each one once."""
    everyone = _ranks(None)
    members = everyone if ranks is None else tuple(sorted(map(int, ranks)))
    if not set(members) <= set(everyone):
        raise ValueError(f"The job has {len(everyone)} processes, so it has no group {members}")
    if members == everyone:
        return ProcessGroup(group_name(None), members)
    group = ProcessGroup("ranks_" + "_".join(map(str, members)), members)
    built = _job.setdefault("groups", set())
    if get_rank() in members and len(members) > 1 and group not in built:
        communication.create_group(group.name, list(members))
        built.add(group)
    return group


def get_rank(group: ProcessGroup | None = None) -> int:
    """-1 in a process that is no member."""
    ranks = _ranks(group)
    return ranks.index(_job["rank"]) if _job["rank"] in ranks else -1


def get_world_size(group: ProcessGroup | None = None) -> int:
    return len(_ranks(group)) if get_rank(group) >= 0 else -1


def get_backend(group: ProcessGroup | None = None) -> str:
    _ranks(group)
    return _job["backend"]


class _Finished:
    """What `async_op=True` returns. MindSpore orders the collective before whatever uses its result."""

    def wait(self, timeout: Any = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


def _exchange(tensor: ms.Tensor, collective: Callable[[ms.Tensor], ms.Tensor], group: ProcessGroup | None) -> ms.Tensor:
    """Each process's share of the result, bit for bit. On CPU, Broadcast narrows int64 and float64 with no error."""
    tensor = ops.stop_gradient(tensor)
    if not tensor.numel():
        return ops.zeros((get_world_size(group), *tensor.shape), tensor.dtype)
    if get_world_size(group) == 1:
        return tensor.unsqueeze(0)
    content = ms.Tensor.copy(tensor.reshape(-1)).view(ms.uint8)  # the copy starts where its memory does
    if spare_bytes := -tensor.nbytes % _WORD_BYTES:
        content = ops.cat([content, ops.zeros(spare_bytes, ms.uint8)])
    shares = collective(content.view(ms.int32)).view(ms.uint8).reshape(-1, content.numel())
    return shares[:, : tensor.nbytes].contiguous().view(tensor.dtype).reshape((-1, *tensor.shape))


def _gathered(tensor: ms.Tensor, group: ProcessGroup | None) -> ms.Tensor:
    return _exchange(tensor, lambda words: ops.AllGather(group_name(group))(words), group)


def _store(tensor: ms.Tensor, values: ms.Tensor) -> None:
    if tensor.numel():
        overwrite(tensor, values.to(tensor.dtype).reshape(tensor.shape))


def reduced_over_processes(tensor: ms.Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None) -> ms.Tensor:
    """On CPU, AllReduce can only add float32 and float16."""
    size = get_world_size(group)
    if size == 1:
        return tensor
    if tensor.dtype == ms.bfloat16:
        return reduced_over_processes(tensor.float(), op, group).to(tensor.dtype)
    if tensor.dtype in (ms.float32, ms.float16) and op in (ReduceOp.SUM, ReduceOp.AVG):
        return ops.AllReduce(group=group_name(group))(tensor / size if op is ReduceOp.AVG else tensor.contiguous())
    reduce = getattr(np, op.value)
    result = reduce(_gathered(tensor, group).asnumpy(), axis=0)
    return ms.Tensor(np.asarray(result)).to(tensor.dtype)


# As in PyTorch, `src` and `dst` are ranks in the whole job, and a process outside the group does nothing.


def all_reduce(tensor: ms.Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False) -> Any:
    return reduce_to_rank(tensor, get_rank(), op, group, async_op)


def reduce_to_rank(
    tensor: ms.Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Any:
    if get_rank(group) < 0:
        return None
    result = reduced_over_processes(ops.stop_gradient(tensor), op, group)
    if get_rank() == dst:
        _store(tensor, result)
    return _Finished() if async_op else None


def broadcast_from_rank(tensor: ms.Tensor, src: int, group: Any = None, async_op: bool = False) -> Any:
    if get_world_size(group) == get_world_size() > 1:
        broadcast = ops.Broadcast(int(src))
        _store(tensor, _exchange(tensor, lambda words: broadcast((words,))[0], None)[0])
    elif get_world_size(group) > 1:  # gathering needs no root, which back ends number in different ways
        _store(tensor, _gathered(tensor, group)[_ranks(group).index(src)])
    return _Finished() if async_op else None


def all_gather(tensor_list: Any, tensor: ms.Tensor, group: Any = None, async_op: bool = False) -> Any:
    return gather_to_rank(tensor, tensor_list, get_rank(), group, async_op)


def gather_to_rank(
    tensor: ms.Tensor, gather_list: Any = None, dst: int | None = None, group: Any = None, async_op: bool = False
) -> Any:
    if get_rank(group) < 0:
        return None
    shares = _gathered(tensor, group)
    if get_rank() == (dst or 0):
        if len(gather_list) != len(shares):
            raise ValueError(f"the list has {len(gather_list)} tensors for {len(shares)} processes")
        for target, share in zip(gather_list, shares):
            _store(target, share)
    return _Finished() if async_op else None


def all_gather_into_tensor(
    output_tensor: ms.Tensor, input_tensor: ms.Tensor, group: Any = None, async_op: bool = False
) -> Any:
    if get_rank(group) >= 0:
        _store(output_tensor, _gathered(input_tensor, group))
    return _Finished() if async_op else None


def all_gather_object(object_list: list[Any], obj: Any, group: Any = None) -> None:
    """Pickled, as in PyTorch: the processes of one job trust each other."""
    if get_rank(group) < 0:
        return
    content = pickle.dumps(obj)
    longest = int(_gathered(ms.tensor([len(content)]), group).asnumpy().max())
    shares = _gathered(ms.Tensor(np.frombuffer(content.ljust(longest, b"\0"), np.uint8)), group).asnumpy()
    object_list[:] = [pickle.loads(share.tobytes()) for share in shares]


def gather_object(obj: Any, object_gather_list: Any = None, dst: int | None = None, group: Any = None) -> None:
    is_receiver = get_rank() == (dst or 0)
    all_gather_object(object_gather_list if is_receiver else [], obj, group)


def broadcast_object_list(
    object_list: list[Any], src: int | None = None, group: Any = None, device: Any = None
) -> None:
    src = src or 0
    shares: list[Any] = []
    all_gather_object(shares, object_list if get_rank() == src else None, group)
    if shares and get_rank() != src:
        object_list[:] = shares[_ranks(group).index(src)]


def barrier(group: Any = None, async_op: bool = False, device_ids: Any = None) -> Any:
    if get_rank(group) >= 0:
        _gathered(ms.tensor([get_rank()], ms.int32), group).asnumpy()  # the read makes this process wait
    return _Finished() if async_op else None
