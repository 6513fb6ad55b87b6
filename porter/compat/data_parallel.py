"""The wrappers that spread a batch over devices. A MindSpore process has one device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Callable

import mindspore as ms
from mindspore import nn, ops

from .buckets import MEBIBYTE, BucketReducer, take_from_rank_0
from .cell_contents import buffers, parameters
from .compiled_layers import refuse_in_graph
from .distributed import ReduceOp, get_world_size, reduced_over_processes
from .grad_mode import is_grad_enabled
from .tape import Pass, after_backward, running_passes

_BUCKET_MEBIBYTES = 25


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


class _GradientAverage:
    """Notes which parameters get a gradient, and averages their `.grad` when the backward pass has ended."""

    def __init__(self, trained: list[ms.Parameter], capacity: float, may_differ: bool) -> None:
        self.trained = trained
        self.may_differ = may_differ  # processes may use different parameters
        self.reducer = BucketReducer(capacity)
        self.used = [False] * len(trained)
        self.is_wanted = True
        for index, parameter in enumerate(trained):
            parameter.register_hook(self._hook(index))

    def _hook(self, index: int) -> Callable[[ms.Tensor], ms.Tensor | None]:
        def note(gradient: ms.Tensor) -> ms.Tensor | None:
            if not running_passes:
                return self._average_at_once(gradient)
            if running_passes[-1] is Pass.SETTING_GRAD:
                self.used[index] = True
                if self.is_wanted and self._average not in after_backward:
                    after_backward.append(self._average)
            return None

        return note

    def _average_at_once(self, gradient: ms.Tensor) -> ms.Tensor:
        """`value_and_grad` hands out what the hook returns, so nothing can wait for the end of the pass."""
        if self.may_differ:
            raise RuntimeError("find_unused_parameters=True needs ms_compat.backward, not ms.value_and_grad")
        return reduced_over_processes(gradient, ReduceOp.AVG)

    def _average(self) -> None:
        users: list[Any] = self.used
        self.used = [False] * len(self.trained)
        if self.may_differ:
            users = reduced_over_processes(ms.tensor(users, ms.float32)).tolist()
        parameters = [parameter for parameter, count in zip(self.trained, users) if count]
        for parameter in parameters:
            if getattr(parameter, "grad", None) is None:
                parameter.grad = ops.zeros(parameter.shape, parameter.dtype)
        self.reducer.average_gradients(parameters)


class DistributedDataParallel(_Wrapper):
    """Starts from rank 0's weights, and averages the gradients in buckets after each backward pass."""

    _average: _GradientAverage | None = None  # also for a model that an earlier port saved whole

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
            take_from_rank_0(parameters(module))
            if syncs_at_start:
                take_from_rank_0(buffers(module))
        trained = [parameter for parameter in parameters(module) if parameter.requires_grad]
        capacity = (bucket_cap_mb or _BUCKET_MEBIBYTES) * MEBIBYTE
        self._average = _GradientAverage(trained, capacity, find_unused_parameters) if has_peers else None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._average is None:
            return self.module(*args, **kwargs)
        refuse_in_graph("average gradients over processes. Compile the wrapped module, not DistributedDataParallel")
        if is_grad_enabled():  # as in PyTorch, the forward pass decides
            self._average.is_wanted = self.require_backward_grad_sync
        if self.broadcast_buffers and self._buffers_are_stale:
            take_from_rank_0(buffers(self.module))
        self._buffers_are_stale = is_grad_enabled() and self.require_backward_grad_sync
        return self.module(*args, **kwargs)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients add up in each process, and the first backward pass after the block averages the sums."""
        before = self.require_backward_grad_sync
        self.require_backward_grad_sync = False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before
