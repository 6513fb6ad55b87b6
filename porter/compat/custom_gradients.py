"""Functions with a backward pass of their own."""

from __future__ import annotations

from typing import Any, Callable

import mindspore as ms
from mindspore import nn

from .compiled_layers import is_compiling, refuse_in_graph
from .internals import AutogradFunction

_MOST_INPUTS = 32


@ms.jit_class
class _ForwardOnlyContext:
    """The `ctx` of a function in a graph, which never runs its `backward`."""

    needs_input_grad = (False,) * _MOST_INPUTS

    def save_for_backward(self, *tensors: Any) -> None:
        pass

    def mark_non_differentiable(self, *tensors: Any) -> None:
        pass

    def set_materialize_grads(self, value: bool) -> None:
        pass


class _RefusingGradient(nn.Cell):
    def construct(self, output: ms.Tensor) -> ms.Tensor:
        return output

    def bprop(self, output: ms.Tensor, result: ms.Tensor, gradient: ms.Tensor) -> tuple[ms.Tensor]:
        refuse_in_graph("run the `backward` of a Function. Write it as a Cell with a `bprop` method")
        return (gradient,)


def _without_backward(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple([_without_backward(item) for item in result])
    return _RefusingGradient()(result) if isinstance(result, ms.Tensor) else result


class _Apply:
    """Gives `apply` as a plain function, since the compiler takes no class method."""

    def __get__(self, instance: object, kind: Any) -> Callable[..., Any]:
        eager, forward = super(Function, kind).apply, kind.forward  # type: ignore[misc]

        def apply(*args: Any, **kwargs: Any) -> Any:
            if is_compiling():
                return _without_backward(forward(_ForwardOnlyContext(), *args, **kwargs))
            return eager(*args, **kwargs)

        return apply


class Function(AutogradFunction):
    """torch.autograd.Function; MindSpore's has the same protocol under a private name."""

    apply = _Apply()

    @property
    def saved_variables(self) -> tuple[ms.Tensor, ...]:
        return self.saved_tensors

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("Legacy autograd function with non-static forward method is deprecated; use apply")
