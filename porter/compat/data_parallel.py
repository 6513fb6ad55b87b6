"""The wrappers that spread a batch over devices. A MindSpore process has one device."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import mindspore as ms
from mindspore import nn

from .cell_contents import buffers, parameters
from .distributed import ReduceOp, broadcast_from_rank, get_world_size, reduced_over_processes


class _Wrapper(nn.Cell):
    def __init__(self, module: nn.Cell, device_ids: Any = None, output_device: Any = None, dim: int = 0) -> None:
        super().__init__(auto_prefix=False)
        self.module = module
        self.device_ids = list(device_ids or ())
        self.add_flags(training=True)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """`porter checkpoint` takes `module.` out of the keys, so both spellings load."""
        for key in self.module.state_dict():
            if prefix + key in state_dict and f"{prefix}module.{key}" not in state_dict:
                state_dict[f"{prefix}module.{key}"] = state_dict.pop(prefix + key)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class DataParallel(_Wrapper):
    """Runs the whole batch on this process's device."""


def data_parallel(
    module: nn.Cell,
    inputs: Any,
    device_ids: Any = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: Any = None,
) -> Any:
    return module(*(inputs if isinstance(inputs, tuple) else (inputs,)), **(module_kwargs or {}))


def _averaged(gradient: ms.Tensor) -> ms.Tensor:
    return reduced_over_processes(gradient, ReduceOp.AVG)


class DistributedDataParallel(_Wrapper):
    """Starts from rank 0's weights, and averages each gradient as the backward pass finds it.

    So every process must use the same parameters in a step.
    """

    def __init__(
        self,
        module: nn.Cell,
        device_ids: Any = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: Any = None,
        *_args: Any,
        **_options: Any,
    ) -> None:
        super().__init__(module, device_ids)
        self.require_backward_grad_sync = True
        self.broadcast_buffers = self._buffers_are_stale = broadcast_buffers and get_world_size(process_group) > 1
        if get_world_size(process_group) == 1:
            return
        for parameter in parameters(module):
            if init_sync:
                broadcast_from_rank(parameter, 0)
            if parameter.requires_grad:
                parameter.register_hook(_averaged)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        if self._buffers_are_stale:
            for buffer in buffers(self.module):
                broadcast_from_rank(buffer, 0)
        self._buffers_are_stale = self.broadcast_buffers and self.module.training
        return self.module(*args, **kwargs)

    def no_sync(self) -> AbstractContextManager[None]:
        """Averaging every part of an accumulated gradient gives the same sum."""
        return nullcontext()
