"""MindSpore. Outside `ms_compat`, its private names belong here.

One layer's gradients come from the eager tape, which is private: `mindspore.grad` cannot take them
in the midst of a forward pass, and would keep every activation until the end.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import mindspore
import numpy as np
from mindspore._c_expression import run_backward
from mindspore.nn.cell import _pynative_executor as executor

from porter.runtime.adapters.base import Adapter, OwnTensor
from porter.runtime.tensors import Array, Layer, Tensor, dtype_name, to_numpy
from porter.runtime.values import tensor_list


class _MindSporeSource(mindspore._Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, anchor: Tensor, make: Callable[[], Tensor], receive: Callable[[Tensor], None]) -> Tensor:
        context.receive = receive
        return make()

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> tuple[None, None, None]:
        if gradient is not None:
            context.receive(gradient)
        return None, None, None


class _MindSporeTap(mindspore._Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, total: Tensor, tensor: Tensor, make: Callable[[], Tensor]) -> Tensor:
        context.make = make
        return mindspore.Tensor(np.float32(0))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradient, context.make(), None


class MindSporeAdapter(Adapter):
    framework = "mindspore"
    layer_class = mindspore.nn.Cell
    method = "construct"
    registries = ("training", "_phase", "_params", "_buffers")

    def children(self, layer: Layer) -> dict[str, Layer]:
        return {name: child for name, child in layer._cells.items() if child is not None}

    def own_tensors(self, layer: Layer) -> Iterator[OwnTensor]:
        for name, tensor in layer._params.items():
            if tensor is not None:
                yield OwnTensor(name, tensor, "parameter")
        for name, tensor in layer._buffers.items():
            if tensor is not None:
                yield OwnTensor(name, tensor, "unsaved" if name in layer._non_persistent_buffers_set else "buffer")
        for name, tensor in vars(layer).items():
            if isinstance(tensor, mindspore.Tensor) and name not in layer._params and name not in layer._buffers:
                yield OwnTensor(name, tensor, "unsaved")

    def saved_tensors(self, model: Layer) -> dict[str, Tensor]:
        return {key: value for key, value in model.state_dict().items() if isinstance(value, mindspore.Tensor)}

    def is_trainable(self, tensor: Tensor) -> bool:
        return isinstance(tensor, mindspore.Parameter) and bool(tensor.requires_grad)

    def is_unbuilt(self, tensor: Tensor) -> bool:
        return False

    def set_training(self, layer: Layer, training: bool) -> None:
        layer.set_train(training)

    def prepare(self, model: Layer) -> None:
        self.raise_errors_at_once()
        for parameter in model.get_parameters():
            if parameter.has_init:  # its values would be drawn only when first used
                parameter.init_data()

    def assign(self, tensor: Tensor, array: Array) -> None:
        value = self.tensor(array, dtype_name(tensor))
        with mindspore._no_grad():
            if isinstance(tensor, mindspore.Parameter):
                tensor.set_data(value)
            else:
                tensor.assign_value(value)

    def write(self, tensor: Tensor, array: Array) -> None:
        tensor.data.copy_(self.tensor(np.reshape(array, tensor.shape), dtype_name(tensor)))

    def write_tracked(self, tensor: Tensor, value: Tensor) -> None:
        tensor[...] = value

    def version(self, tensor: Tensor) -> object:
        return zlib.crc32(np.ascontiguousarray(to_numpy(tensor)))  # MindSpore's counter ignores assignment by index

    @contextmanager
    def running(self, model: Layer, with_gradients: bool, seed: int) -> Iterator[None]:
        with ExitStack() as undo:
            if mindspore.get_context("mode") == mindspore.GRAPH_MODE:  # a compiled graph shows no layers
                undo.callback(mindspore.set_context, mode=mindspore.GRAPH_MODE)
                mindspore.set_context(mode=mindspore.PYNATIVE_MODE)
            undo.callback(executor.set_enable_grad, executor.enable_grad())
            undo.callback(executor.set_grad_flag, executor.grad_flag())
            executor.set_enable_grad(True)
            executor.set_grad_flag(with_gradients)
            yield

    def raise_errors_at_once(self) -> None:
        mindspore.runtime.launch_blocking()

    def keep_full_precision(self) -> None:
        if mindspore.get_current_device().device_target == "Ascend":  # whose convolutions default to HF32
            with suppress(RuntimeError):  # the user's code has made its own choice
                mindspore.device_context.ascend.op_precision.conv_allow_hf32(False)

    def wait(self) -> None:
        executor.sync()  # `runtime.synchronize` does nothing on CPU

    def end_recording(self) -> None:
        if executor.grad_flag():
            executor.clear_res()

    def is_grad_enabled(self) -> bool:
        return bool(executor.enable_grad())

    def is_tracking(self) -> bool:
        return bool(executor.grad_flag() and executor.enable_grad())

    def is_differentiable(self, tensor: Tensor) -> bool:
        return self.is_trainable(tensor) or bool(getattr(tensor, "_requires_grad", False))

    def differentiate(
        self, function: Callable[..., Tensor], inputs: Sequence[Tensor], parameters: Sequence[Tensor]
    ) -> list[Tensor]:
        positions = tuple(range(len(inputs)))
        return tensor_list(mindspore.grad(function, positions or None, list(parameters) or None)(*inputs))

    def anchor(self) -> Tensor:
        return mindspore.Parameter(mindspore.Tensor(np.float32(0)), name="anchor")

    def source(self, anchor: Tensor, make: Callable[[], Tensor], receive: Callable[[Tensor], None]) -> Tensor:
        return _MindSporeSource.apply(anchor, make, receive)

    def tap(self, total: Tensor, tensor: Tensor, make: Callable[[], Tensor]) -> Tensor:
        return _MindSporeTap.apply(total, tensor, make)

    def gradients(self, total: Tensor, tensors: Sequence[Tensor]) -> Sequence[Tensor | None]:
        keep_graph, create_graph, allow_unreachable = True, False, True
        try:
            found = run_backward(
                (total,), None, keep_graph, create_graph, tuple(tensors), allow_unreachable, accumulate_grad=False
            )
            return list(found)
        finally:
            executor.set_enable_grad(True)  # a backward pass that raises leaves it off
