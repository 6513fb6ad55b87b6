"""Functions with a backward pass of their own, and gradient checkpointing."""

from __future__ import annotations

from typing import Any, Callable

import mindspore as ms

from .internals import AutogradFunction


class Function(AutogradFunction):
    """torch.autograd.Function; MindSpore's has the same protocol under a private name."""

    @property
    def saved_variables(self) -> tuple[ms.Tensor, ...]:
        return self.saved_tensors

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("Legacy autograd function with non-static forward method is deprecated; use apply")


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: Any = None,
    preserve_rng_state: bool = True,
    context_fn: Any = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """Keeps the activations. ms.recompute would save that memory, but draws new dropout masks for the backward pass."""
    return function(*args, **kwargs)


def checkpoint_sequential(functions: Any, segments: int, input: Any, use_reentrant: Any = None, **kwargs: Any) -> Any:
    for function in functions:
        input = function(input)
    return input
