"""Questions about the device. "cuda" stands for whatever accelerator MindSpore runs on."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import mindspore as ms

from .compiled_layers import is_compiling, runs_on_cpu
from .internals import wait_for_kernels

# How MindSpore's allocators say that memory has run out.
_OUT_OF_MEMORY = re.compile(r"(?i)out of memory|memory (is )?not enough|memory isn't enough|alloc\w* (\w+ ){0,2}failed")


def accelerator_count() -> int:
    target = ms.get_current_device().device_target
    return 0 if target == "CPU" else getattr(ms.device_context, target.lower()).device_count()


def accelerator_name(device: Any = None) -> str:
    return ms.get_current_device().device_target


def accelerator_index() -> int:
    """`ms.get_current_device` does not know the device that msrun has chosen."""
    return ms.get_current_device().device_id or int(os.environ.get("DEVICE_ID", 0))


def select_accelerator(device: Any) -> None:
    """One MindSpore process has one device, which cannot change once it has computed; msrun has chosen it already."""
    index, target = str(device).rpartition(":")[2], ms.get_current_device().device_target
    if target != "CPU" and index.isdigit() and int(index) != accelerator_index():
        ms.set_device(target, int(index))


@contextmanager
def on_accelerator(device: Any) -> Iterator[None]:
    select_accelerator(device)
    yield


def to_cpu(value: Any) -> Any:
    """`value.cpu()`. As in PyTorch, a tensor that is there already is returned itself. A model stays on its device."""
    if isinstance(value, ms.Tensor) and not runs_on_cpu() and not is_compiling():
        return value.to("cpu")
    return value


def synchronize(device: Any = None) -> None:
    """`ms.runtime.synchronize` only logs an error on CPU."""
    wait_for_kernels()


def accelerator_memory(question: str) -> int:
    """Calls that function of `ms.runtime`, which has no memory to tell about on CPU."""
    return 0 if ms.get_current_device().device_target == "CPU" else getattr(ms.runtime, question)()


def _is_out_of_memory(error: object) -> bool:
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error)))
    )


class _ToldByMessage(type):
    def __instancecheck__(cls, error: object) -> bool:
        return type.__instancecheck__(cls, error) or _is_out_of_memory(error)


class OutOfMemoryError(RuntimeError, metaclass=_ToldByMessage):
    """For `raise` and `isinstance`. MindSpore itself raises a plain RuntimeError."""


def if_out_of_memory() -> type[BaseException]:
    """`except if_out_of_memory():` catches the error at hand only if memory has run out."""
    error = sys.exc_info()[1]
    return type(error) if isinstance(error, OutOfMemoryError) else OutOfMemoryError


@functools.cache
def _become_deterministic() -> None:
    """MindSpore takes this setting once in a process."""
    ms.set_deterministic(True)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    if mode:
        _become_deterministic()


def set_num_threads(count: int) -> None:
    """MindSpore takes this setting once, before it has computed anything; later it changes only speed, so it lapses."""
    try:
        ms.device_context.cpu.op_tuning.threads_num(int(count))
    except RuntimeError:
        return


def get_num_threads() -> int:
    return os.cpu_count() or 1


def tuning_flags(*_args: Any, **_options: Any) -> AbstractContextManager[None]:
    """cuDNN's flags change speed only."""
    return nullcontext()
