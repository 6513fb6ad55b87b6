"""Gradient checkpointing: the backward pass runs a function again, so its activations need no memory until then."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Sequence
from typing import Any, Callable

import mindspore as ms

from .autocasting import current_autocast
from .compiled_layers import is_compiling, runs_on_ascend
from .grad_mode import no_grad, requires_grad
from .internals import grad_mode, tape_is_on
from .seeding import drawing_again_from, stream_positions


def _no_contexts() -> tuple[Any, Any]:
    return contextlib.nullcontext(), contextlib.nullcontext()


class _Segment:
    """A call that gives the same result each time: with the same casts, and the same random numbers."""

    def __init__(self, call: Callable[[], Any], context_fn: Callable[[], tuple[Any, Any]]) -> None:
        self.call = call
        self.first_context, self.later_context = context_fn()
        self.casts = current_autocast()
        self.positions = stream_positions()
        self.has_run = False

    def __call__(self) -> Any:
        if not self.has_run:
            self.has_run = True
            with self.first_context:
                return self.call()
        with drawing_again_from(self.positions), self.casts, self.later_context:
            return self.call()

    def cannot_be_repeated(self) -> bool:
        """On Ascend, the random functions of `ops` ignore their seeds."""
        return runs_on_ascend() and stream_positions().ops != self.positions.ops


def _recomputed(call: Callable[[], Any], context_fn: Callable[[], tuple[Any, Any]]) -> Any:
    segment = _Segment(call, context_fn)
    # After an early stop, MindSpore leaves mint's random stream where the recomputation ended.
    result = ms.recompute(segment, use_reentrant=False, early_stop=False)
    if not segment.cannot_be_repeated():
        return result
    warnings.warn(
        "This checkpoint keeps its activations, since Ascend cannot repeat the random functions of mindspore.ops. "
        "Use those of mindspore.mint, or convert with --target ascend.",
        stacklevel=3,
    )
    return call()


def _has_trained_input(args: Sequence[Any]) -> bool:
    return any(isinstance(value, ms.Tensor) and requires_grad(value) for value in args)


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], tuple[Any, Any]] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """ms.recompute alone would draw new masks for the Dropouts of `nn` and `ops`."""
    if is_compiling():
        return function(*args, **kwargs)
    if not (grad_mode() and tape_is_on()):
        return function(*args, **kwargs)
    is_reentrant = use_reentrant is None or use_reentrant
    if is_reentrant and not _has_trained_input(args):
        warnings.warn("None of the inputs have requires_grad=True. Gradients will be None", stacklevel=2)
        return no_grad()(function)(*args, **kwargs)
    return _recomputed(functools.partial(function, *args, **kwargs), context_fn or _no_contexts)


def _in_turn(functions: Sequence[Callable[[Any], Any]], input: Any) -> Any:
    for function in functions:
        input = function(input)
    return input


def checkpoint_sequential(
    functions: Any, segments: int, input: Any, use_reentrant: bool | None = None, preserve_rng_state: bool = True
) -> Any:
    """The last segment keeps its activations, since the backward pass starts there."""
    steps = list(functions)
    length = len(steps) // segments
    for index in range(segments - 1):
        segment = steps[index * length : (index + 1) * length]
        input = checkpoint(_in_turn, segment, input, use_reentrant=use_reentrant)
    return _in_turn(steps[(segments - 1) * length :], input)
