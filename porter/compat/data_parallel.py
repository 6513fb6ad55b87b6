"""The wrappers that spread a batch over devices. A MindSpore process has one device."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .cell_contents import buffers, parameters
from .distributed import ReduceOp, broadcast_from_rank, get_world_size, reduced_over_processes
from .grad_mode import is_grad_enabled
from .tape import after_backward


class _Wrapper(nn.Cell):
    def __init__(self, module: nn.Cell, device_ids: Any = None, output_device: Any = None, dim: int = 0) -> None:
        super().__init__(auto_prefix=False)
        self.module = module
        self.device_ids = list(device_ids or ())
        self.add_flags(training=True)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)  # which an author's subclass overrides

    def forward(self, *args: Any, **kwargs: Any) -> Any:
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
    if not isinstance(inputs, tuple):
        inputs = (inputs,)
    return module(*inputs, **(module_kwargs or {}))


def _averaged(gradient: ms.Tensor) -> ms.Tensor:
    return reduced_over_processes(gradient, ReduceOp.AVG)


def _take_from_rank_0(tensors: Iterable[ms.Tensor]) -> None:
    for tensor in tensors:
        broadcast_from_rank(tensor, 0)


class _LateAverage:
    """Where processes use different parameters, they first agree on which were used at all, after the pass."""

    def __init__(self, trained: list[ms.Parameter]) -> None:
        self.trained = trained
        self.used = [0.0] * len(trained)
        for index, parameter in enumerate(trained):
            parameter.register_hook(self._hook(index))

    def _hook(self, index: int) -> Any:
        def note(gradient: ms.Tensor) -> None:
            self.used[index] = 1.0
            if self.average not in after_backward:
                after_backward.append(self.average)

        return note

    def average(self) -> None:
        users = reduced_over_processes(ms.tensor(self.used)).tolist()
        self.used = [0.0] * len(self.used)
        for parameter, count in zip(self.trained, users):
            if not count:
                continue
            gradient = getattr(parameter, "grad", None)
            if gradient is None:
                gradient = ops.zeros(parameter.shape, parameter.dtype)
            parameter.grad = _averaged(gradient)


class DistributedDataParallel(_Wrapper):
    """Starts from rank 0's weights, and averages each gradient as the backward pass finds it."""

    def __init__(
        self,
        module: nn.Cell,
        device_ids: Any = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: Any = None,
        bucket_cap_mb: Any = None,
        find_unused_parameters: bool = False,
        *_args: Any,
        forward_sync_buffers: bool | None = None,
        **_options: Any,
    ) -> None:
        super().__init__(module, device_ids)
        self.require_backward_grad_sync = True
        if get_world_size(process_group) != get_world_size():
            raise NotImplementedError("DistributedDataParallel is ported for the group of all processes only")
        has_peers = get_world_size() > 1
        if forward_sync_buffers is None:  # the older `broadcast_buffers` decides about the start too
            syncs_at_start = forward_sync_buffers = broadcast_buffers is None or broadcast_buffers
        else:
            syncs_at_start = True
        self.broadcast_buffers = has_peers and forward_sync_buffers
        self._buffers_are_stale = True
        if init_sync:
            _take_from_rank_0(parameters(module))
            if syncs_at_start:
                _take_from_rank_0(buffers(module))
        trained = [parameter for parameter in parameters(module) if has_peers and parameter.requires_grad]
        self._late = _LateAverage(trained) if find_unused_parameters else None
        if not find_unused_parameters:
            for parameter in trained:
                parameter.register_hook(_averaged)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._late and self._late.average in after_backward:
            raise RuntimeError("find_unused_parameters=True needs ms_compat.backward; no gradient has been averaged")
        if self.broadcast_buffers and self._buffers_are_stale:
            _take_from_rank_0(buffers(self.module))
        self._buffers_are_stale = is_grad_enabled() and self.require_backward_grad_sync
        return self.module(*args, **kwargs)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients are still averaged: doing so for every part of an accumulation gives the same sum."""
        before = self.require_backward_grad_sync
        self.require_backward_grad_sync = False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before
