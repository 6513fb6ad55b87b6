"""The port's side.

Gradients come from MindSpore's eager tape, which is private: `mindspore.grad` cannot take one layer's
gradient in the midst of a forward pass, and would keep every activation until the end.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import mindspore
import numpy as np
from mindspore._c_expression import run_backward
from mindspore.nn.cell import _pynative_executor as executor

from porter.runtime import to_numpy
from porter.runtime.tensors import dtype_name
from porter.verify.sides.base import Role, Side


class _Source(mindspore._Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, anchor: Any, make: Any, receive: Any) -> Any:
        context.receive = receive
        return make()

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        if gradient is not None:
            context.receive(gradient)
        return None, None, None


class _Tap(mindspore._Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, total: Any, tensor: Any, make: Any) -> Any:
        context.make = make
        return mindspore.Tensor(np.float32(0))

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return gradient, context.make(), None


class MindSporeSide(Side):
    framework = "mindspore"
    base = mindspore.nn.Cell
    method = "construct"
    registries = ("training", "_phase", "_params", "_buffers")

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        mindspore.runtime.launch_blocking()  # or an error surfaces in some later layer
        for parameter in model.get_parameters():
            if parameter.has_init:
                parameter.init_data()

    def children(self, layer: Any) -> dict[str, Any]:
        return {name: child for name, child in layer._cells.items() if child is not None}

    def own_tensors(self, layer: Any) -> Iterator[tuple[str, Any, Role]]:
        yield from ((name, tensor, "parameter") for name, tensor in layer._params.items() if tensor is not None)
        for name, tensor in layer._buffers.items():
            if tensor is not None:
                yield name, tensor, "unsaved" if name in layer._non_persistent_buffers_set else "buffer"
        for name, tensor in vars(layer).items():
            if isinstance(tensor, mindspore.Tensor) and name not in layer._params and name not in layer._buffers:
                yield name, tensor, "unsaved"

    def is_trainable(self, tensor: Any) -> bool:
        return isinstance(tensor, mindspore.Parameter) and bool(tensor.requires_grad)

    def assign(self, tensor: Any, array: Any) -> None:
        value = self.tensor(array, dtype_name(tensor))
        with mindspore._no_grad():
            if isinstance(tensor, mindspore.Parameter):
                tensor.set_data(value)
            else:
                tensor.assign_value(value)

    def set_training(self, training: bool) -> None:
        self.model.set_train(training)

    @contextmanager
    def running(self, with_gradients: bool, seed: int) -> Iterator[None]:
        with ExitStack() as stack:
            if mindspore.get_context("mode") == mindspore.GRAPH_MODE:  # a compiled graph shows no layers
                stack.callback(mindspore.set_context, mode=mindspore.GRAPH_MODE)
                mindspore.set_context(mode=mindspore.PYNATIVE_MODE)
            stack.callback(executor.set_enable_grad, executor.enable_grad())
            stack.callback(executor.set_grad_flag, executor.grad_flag())
            executor.set_enable_grad(True)
            executor.set_grad_flag(with_gradients)
            yield

    def is_tracking(self) -> bool:
        return bool(executor.grad_flag() and executor.enable_grad())

    def is_differentiable(self, tensor: Any) -> bool:
        return self.is_trainable(tensor) or bool(getattr(tensor, "_requires_grad", False))

    def anchor(self) -> Any:
        return mindspore.Parameter(mindspore.Tensor(np.float32(0)), name="anchor")

    def source(self, anchor: Any, make: Callable[[], Any], receive: Callable[[Any], None]) -> Any:
        return _Source.apply(anchor, make, receive)

    def tap(self, total: Any, tensor: Any, make: Callable[[], Any]) -> Any:
        return _Tap.apply(total, tensor, make)

    def gradients(self, total: Any, tensors: Sequence[Any]) -> Sequence[Any]:
        try:
            return list(run_backward((total,), None, True, False, tuple(tensors), True, accumulate_grad=False))
        finally:
            executor.set_enable_grad(True)  # a backward pass that raises leaves it off

    def version(self, tensor: Any) -> object:
        return zlib.crc32(np.ascontiguousarray(to_numpy(tensor)))  # MindSpore's counter ignores assignment by index

    def overwrite(self, tensor: Any, value: Any) -> None:
        tensor[...] = value
