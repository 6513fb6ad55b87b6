"""The original's side."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch.utils.checkpoint
from torch.overrides import TorchFunctionMode

from porter.runtime import to_tensor
from porter.verify.sides.base import Role, Side
from porter.verify.values import is_dense


class _Source(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, anchor: Any, make: Any, receive: Any) -> Any:
        context.receive = receive
        context.set_materialize_grads(False)
        return make()

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        if gradient is not None:
            context.receive(gradient)
        return None, None, None


class _Tap(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, total: Any, tensor: Any, make: Any) -> Any:
        context.make = make
        return torch.zeros_like(total)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return gradient, context.make(), None


class _FunctionLog(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, seen: Callable[[str], None]) -> None:
        super().__init__()
        self.seen = seen

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen(getattr(function, "__name__", ""))
        return function(*args, **(kwargs or {}))


def _without_checkpoint(function: Any, *args: Any, **kwargs: Any) -> Any:
    options = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop")
    return function(*args, **{name: value for name, value in kwargs.items() if name not in options})


class TorchSide(Side):
    framework = "torch"
    base = torch.nn.Module
    method = "forward"
    registries = ("training", "_parameters", "_buffers")

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._device = next((tensor.device for tensor in model.parameters()), torch.device("cpu"))
        self._widened = False

    def children(self, layer: Any) -> dict[str, Any]:
        return {name: child for name, child in layer._modules.items() if child is not None}

    def own_tensors(self, layer: Any) -> Iterator[tuple[str, Any, Role]]:
        yield from ((name, tensor, "parameter") for name, tensor in layer._parameters.items() if tensor is not None)
        for name, tensor in layer._buffers.items():
            if is_dense(tensor):
                yield name, tensor, "unsaved" if name in layer._non_persistent_buffers_set else "buffer"
        for name, tensor in vars(layer).items():
            # weight_norm and its like keep the weight that they compute in a plain attribute.
            if is_dense(tensor) and tensor.grad_fn is None and not layer._forward_pre_hooks:
                yield name, tensor, "unsaved"

    def is_trainable(self, tensor: Any) -> bool:
        return isinstance(tensor, torch.nn.Parameter) and bool(tensor.requires_grad)

    def assign(self, tensor: Any, array: Any) -> None:
        value = to_tensor(array, "torch")
        if value.shape == tensor.shape and 0 not in tensor.stride():
            tensor.data.copy_(value)
        else:
            tensor.data = value.to(tensor)

    def set_training(self, training: bool) -> None:
        self.model.train() if training else self.model.eval()

    @contextmanager
    def running(self, with_gradients: bool, seed: int) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng([self._device] if self._device.type == "cuda" else []))
            torch.default_generator.manual_seed(seed)
            stack.enter_context(torch.set_grad_enabled(with_gradients))
            if self._device.type == "cuda":  # TF32 has the precision of float16
                for backend in (torch.backends.cuda.matmul, torch.backends.cudnn):
                    stack.callback(setattr, backend, "allow_tf32", backend.allow_tf32)
                    backend.allow_tf32 = False
            if attention := getattr(torch.backends, "mha", None):  # its fast path skips the inner layers
                stack.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
                attention.set_fastpath_enabled(False)
            self._keep_activations(stack)
            yield

    def _keep_activations(self, stack: ExitStack) -> None:
        """Activation checkpointing would run layers a second time, in the midst of a backward pass."""
        checkpoint = torch.utils.checkpoint.checkpoint
        classes = {type(layer) for layer in self.model.modules()}
        for names in [vars(torch.utils.checkpoint), *(getattr(cls.forward, "__globals__", {}) for cls in classes)]:
            for name in [name for name, value in names.items() if value is checkpoint]:
                stack.callback(names.__setitem__, name, checkpoint)
                names[name] = _without_checkpoint

    @contextmanager
    def in_float64(self) -> Iterator[None]:
        tensors = {id(t): t for layer in self.model.modules() for _, t, _ in self.own_tensors(layer)}
        dtypes = [(tensor, tensor.dtype) for tensor in tensors.values() if tensor.is_floating_point()]
        default = torch.get_default_dtype()
        try:
            for tensor, _ in dtypes:
                tensor.data = tensor.data.double()
            torch.set_default_dtype(torch.float64)
            self._widened = True
            with patch.object(torch.Tensor, "float", torch.Tensor.double):
                yield
        finally:
            self._widened = False
            torch.set_default_dtype(default)
            for tensor, dtype in dtypes:
                tensor.data = tensor.data.to(dtype)

    def tensor(self, array: Any, dtype: str) -> Any:
        tensor = super().tensor(array, dtype).to(self._device)
        return tensor.double() if self._widened and tensor.is_floating_point() else tensor

    def is_tracking(self) -> bool:
        return bool(torch.is_grad_enabled())

    def is_differentiable(self, tensor: Any) -> bool:
        return bool(getattr(tensor, "requires_grad", False))

    def anchor(self) -> Any:
        return torch.zeros((), requires_grad=True)

    def source(self, anchor: Any, make: Callable[[], Any], receive: Callable[[Any], None]) -> Any:
        return _Source.apply(anchor, make, receive)

    def tap(self, total: Any, tensor: Any, make: Callable[[], Any]) -> Any:
        return _Tap.apply(total, tensor, make)

    def gradients(self, total: Any, tensors: Sequence[Any]) -> Sequence[Any]:
        return list(torch.autograd.grad(total, tensors, retain_graph=True, allow_unused=True))

    def version(self, tensor: Any) -> object:
        return tensor._version

    def overwrite(self, tensor: Any, value: Any) -> None:
        tensor.copy_(value)

    def random_state(self) -> object:
        states = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if self._device.type == "cuda" else [])]
        return [state.numpy().tobytes() for state in states]

    def watching_functions(self, seen: Callable[[str], None]) -> AbstractContextManager[Any]:
        return _FunctionLog(seen)
