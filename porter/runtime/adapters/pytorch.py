"""PyTorch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch.utils.checkpoint
from torch.overrides import TorchFunctionMode

from porter.runtime.adapters.base import Adapter, OwnTensor
from porter.runtime.tensors import Array, Layer, Nested, Tensor, is_dense, to_tensor

_CHECKPOINT_OPTIONS = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop")


class _TorchSource(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, anchor: Tensor, make: Callable[[], Tensor], receive: Callable[[Tensor], None]) -> Tensor:
        context.receive = receive
        context.set_materialize_grads(False)
        return make()

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> tuple[None, None, None]:
        if gradient is not None:
            context.receive(gradient)
        return None, None, None


class _TorchTap(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, total: Tensor, tensor: Tensor, make: Callable[[], Tensor]) -> Tensor:
        context.make = make
        return torch.zeros_like(total)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradient, context.make(), None


class _FunctionLog(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, seen: Callable[[str], None]) -> None:
        super().__init__()
        self._seen = seen

    def __torch_function__(
        self, function: Callable[..., Nested], types: object, args: Nested = (), kwargs: Nested = None
    ) -> Nested:
        self._seen(getattr(function, "__name__", ""))
        return function(*args, **(kwargs or {}))


class TorchAdapter(Adapter):
    framework = "torch"
    layer_class = torch.nn.Module
    method = "forward"
    registries = ("training", "_parameters", "_buffers")

    def __init__(self) -> None:
        self.device = torch.device("cpu")
        self._is_in_float64 = False

    def children(self, layer: Layer) -> dict[str, Layer]:
        return {name: child for name, child in layer._modules.items() if child is not None}

    def own_tensors(self, layer: Layer) -> Iterator[OwnTensor]:
        for name, tensor in layer._parameters.items():
            if tensor is not None:
                yield OwnTensor(name, tensor, "parameter")
        for name, tensor in layer._buffers.items():
            if is_dense(tensor):
                yield OwnTensor(name, tensor, "unsaved" if name in layer._non_persistent_buffers_set else "buffer")
        if layer._forward_pre_hooks:
            return  # weight_norm and its like keep the weight that they compute in a plain attribute
        for name, tensor in vars(layer).items():
            if is_dense(tensor) and tensor.grad_fn is None:
                yield OwnTensor(name, tensor, "unsaved")

    def saved_tensors(self, model: Layer) -> dict[str, Tensor]:
        state = model.state_dict(keep_vars=True)
        return {key: value for key, value in state.items() if isinstance(value, torch.Tensor)}

    def is_trainable(self, tensor: Tensor) -> bool:
        return isinstance(tensor, torch.nn.Parameter) and bool(tensor.requires_grad)

    def is_unbuilt(self, tensor: Tensor) -> bool:
        return bool(torch.nn.parameter.is_lazy(tensor))

    def set_training(self, layer: Layer, training: bool) -> None:
        if training:
            layer.train()
        else:
            layer.eval()

    def prepare(self, model: Layer) -> None:
        self.device = next((tensor.device for tensor in model.parameters()), self.device)

    def tensor(self, array: Array, dtype: str | None = None) -> Tensor:
        tensor = super().tensor(array, dtype).to(self.device)
        if self._is_in_float64 and tensor.is_floating_point():
            return tensor.double()
        return tensor

    def assign(self, tensor: Tensor, array: Array) -> None:
        is_expanded = 0 in tensor.stride()  # its elements share memory
        if array.shape == tuple(tensor.shape) and not is_expanded:
            self.write(tensor, array)
        else:
            tensor.data = to_tensor(array, "torch").to(tensor)

    def write(self, tensor: Tensor, array: Array) -> None:
        tensor.data.copy_(to_tensor(array, "torch").reshape(tensor.shape))

    def write_tracked(self, tensor: Tensor, value: Tensor) -> None:
        tensor.copy_(value)

    def version(self, tensor: Tensor) -> object:
        return tensor._version

    @contextmanager
    def running(self, model: Layer, with_gradients: bool, seed: int) -> Iterator[None]:
        with ExitStack() as undo:
            undo.enter_context(self.seeded(seed))
            undo.enter_context(torch.set_grad_enabled(with_gradients))
            if self.device.type == "cuda":  # TF32 has the precision of float16
                for backend in (torch.backends.cuda.matmul, torch.backends.cudnn):
                    undo.callback(setattr, backend, "allow_tf32", backend.allow_tf32)
                    backend.allow_tf32 = False
            if attention := getattr(torch.backends, "mha", None):  # its fast path skips the inner layers
                undo.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
                attention.set_fastpath_enabled(False)
            _keep_activations(model, undo)
            yield

    @contextmanager
    def in_float64(self, model: Layer) -> Iterator[None]:
        """The model, and each tensor that it or the adapter makes, is float64 in place of any narrower float."""
        tensors = {id(own.tensor): own.tensor for layer in model.modules() for own in self.own_tensors(layer)}
        floats = [(tensor, tensor.dtype) for tensor in tensors.values() if tensor.is_floating_point()]
        default = torch.get_default_dtype()
        try:
            for tensor, _ in floats:
                tensor.data = tensor.data.double()
            torch.set_default_dtype(torch.float64)
            self._is_in_float64 = True
            with patch.object(torch.Tensor, "float", torch.Tensor.double):
                yield
        finally:
            self._is_in_float64 = False
            torch.set_default_dtype(default)
            for tensor, dtype in floats:
                tensor.data = tensor.data.to(dtype)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        devices = [self.device] if self.device.type == "cuda" else []
        with torch.random.fork_rng(devices):
            torch.default_generator.manual_seed(seed)
            yield

    def random_state(self) -> bytes:
        states = [torch.get_rng_state()]
        if self.device.type == "cuda":
            states.append(torch.cuda.get_rng_state())
        return b"".join(state.numpy().tobytes() for state in states)

    def watching_functions(self, seen: Callable[[str], None]) -> AbstractContextManager[object]:
        return _FunctionLog(seen)

    def wait(self) -> None:
        if self.device.type == "mps":
            torch.mps.synchronize()
        elif self.device.type != "cpu":
            getattr(torch, self.device.type).synchronize(self.device)

    def is_grad_enabled(self) -> bool:
        return bool(torch.is_grad_enabled())

    def is_tracking(self) -> bool:
        return self.is_grad_enabled()

    def is_differentiable(self, tensor: Tensor) -> bool:
        return bool(getattr(tensor, "requires_grad", False))

    def differentiate(
        self, function: Callable[..., Tensor], inputs: Sequence[Tensor], parameters: Sequence[Tensor]
    ) -> list[Tensor]:
        leaves = [tensor.requires_grad_() for tensor in inputs]
        loss = function(*leaves)
        return list(torch.autograd.grad(loss, [*leaves, *parameters], allow_unused=True, materialize_grads=True))

    def anchor(self) -> Tensor:
        return torch.zeros((), requires_grad=True)

    def source(self, anchor: Tensor, make: Callable[[], Tensor], receive: Callable[[Tensor], None]) -> Tensor:
        return _TorchSource.apply(anchor, make, receive)

    def tap(self, total: Tensor, tensor: Tensor, make: Callable[[], Tensor]) -> Tensor:
        return _TorchTap.apply(total, tensor, make)

    def gradients(self, total: Tensor, tensors: Sequence[Tensor]) -> Sequence[Tensor | None]:
        return list(torch.autograd.grad(total, tensors, retain_graph=True, allow_unused=True))


def _keep_activations(model: Layer, undo: ExitStack) -> None:
    """Activation checkpointing would run layers a second time, in the midst of a backward pass."""
    checkpoint = torch.utils.checkpoint.checkpoint
    namespaces = [vars(torch.utils.checkpoint)]
    for layer in model.modules():
        if not isinstance(layer, torch.jit.ScriptModule):  # its `forward` is no Python function
            namespaces.append(getattr(type(layer).forward, "__globals__", {}))
    for namespace in {id(namespace): namespace for namespace in namespaces}.values():
        for name in [name for name, value in namespace.items() if value is checkpoint]:
            undo.callback(namespace.__setitem__, name, checkpoint)
            namespace[name] = _call_directly


def _call_directly(function: Callable[..., Nested], *args: Nested, **kwargs: Nested) -> Nested:
    own = {name: value for name, value in kwargs.items() if name not in _CHECKPOINT_OPTIONS}
    return function(*args, **own)
