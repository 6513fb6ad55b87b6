"""`autocast`: inside its block, MindSpore casts the inputs of each operator as PyTorch would."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
import warnings
from collections.abc import Iterator
from typing import Any, Callable

import mindspore as ms

from .autocast_lists import (
    FLOAT32_OPERATORS,
    FLOAT32_OPERATORS_ON_ACCELERATORS,
    FLOAT32_OPERATORS_ON_CPU,
    HALF_OPERATORS,
)
from .compiled_layers import is_compiling, refuse_in_graph
from .internals import casting_operators


class _OpenBlocks(threading.local):
    def __init__(self) -> None:
        self.blocks: list[autocast] = []  # the innermost is last
        self.casts: list[contextlib.AbstractContextManager[None]] = []  # of each block


_OPEN = _OpenBlocks()


def _device_type(name: object) -> str:
    """Any accelerator is "cuda"."""
    name = str(name).lower().partition(":")[0]
    return "cuda" if name in ("ascend", "gpu", "npu") else name


def _own_device_type() -> str:
    return _device_type(ms.get_current_device().device_target)


def _innermost(device_type: object) -> autocast | None:
    blocks = [block for block in _OPEN.blocks if block.device == _device_type(device_type)]
    return blocks[-1] if blocks else None


@ms.constexpr(reuse_result=False)
def _is_enabled(device_type: object) -> bool:
    block = _innermost(device_type or _own_device_type())
    return block is not None and block.enabled


def is_autocast_enabled(device_type: object = None) -> bool:
    return _is_enabled(device_type or "cuda")


@ms.constexpr(reuse_result=False)
def _dtype(device_type: object) -> ms.Type:
    block = _innermost(device_type)
    if block is not None:
        return block.fast_dtype
    return ms.bfloat16 if _device_type(device_type) == "cpu" else ms.float16


def get_autocast_dtype(device_type: object) -> ms.Type:
    return _dtype(device_type)


def _can_cast(device_type: str, dtype: ms.Type) -> bool:
    if device_type not in ("cpu", _own_device_type()) or dtype not in (ms.float16, ms.bfloat16):
        return False
    if dtype == ms.bfloat16 and _own_device_type() == "cpu":
        warnings.warn("MindSpore has no bfloat16 kernels on CPU, so this autocast block casts nothing.", stacklevel=3)
        return False
    return True


def _casts(block: autocast) -> contextlib.AbstractContextManager[None]:
    if block.device != _own_device_type() or not (block.enabled or _is_enabled(None)):
        return contextlib.nullcontext()
    if not block.enabled:
        return casting_operators(None, [], [])
    by_device = FLOAT32_OPERATORS_ON_CPU if block.device == "cpu" else FLOAT32_OPERATORS_ON_ACCELERATORS
    return casting_operators(block.fast_dtype, HALF_OPERATORS.split(), (FLOAT32_OPERATORS + by_device).split())


def _open(block: autocast) -> None:
    casts = _casts(block)
    casts.__enter__()
    _OPEN.blocks.append(block)
    _OPEN.casts.append(casts)


def _inside(block: autocast, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with block:
            return function(*args, **kwargs)

    def call_method(self: Any, *args: Any, **kwargs: Any) -> Any:  # the compiler knows a method by this name
        with block:
            return function(self, *args, **kwargs)

    signature = inspect.signature(function)
    wrapper = functools.wraps(function)(call_method if "self" in signature.parameters else call)
    vars(wrapper)["__signature__"] = signature
    del vars(wrapper)["__wrapped__"]  # the compiler would take that function, and leave the block out
    return wrapper


@ms.jit_class
class autocast:
    """As in PyTorch, a block for an accelerator does nothing where there is none."""

    def __init__(
        self, device_type: object, dtype: ms.Type | None = None, enabled: bool = True, cache_enabled: object = None
    ) -> None:
        self.device = _device_type(device_type)
        self.fast_dtype = get_autocast_dtype(device_type) if dtype is None else dtype
        self.enabled = bool(enabled) and _can_cast(self.device, self.fast_dtype)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _inside(self, function)

    def __enter__(self) -> autocast:
        if not is_compiling():
            _open(self)
        elif self.enabled or _is_enabled(None):
            refuse_in_graph("switch `autocast` on or off. Compile what is inside the block")
        return self

    def __exit__(self, *error: Any) -> None:
        if not is_compiling():
            _OPEN.blocks.pop()
            _OPEN.casts.pop().__exit__(*error)


class cuda_autocast(autocast):
    def __init__(self, enabled: bool = True, dtype: ms.Type = ms.float16, cache_enabled: object = True) -> None:
        super().__init__("cuda", dtype, enabled)


class cpu_autocast(autocast):
    def __init__(self, enabled: bool = True, dtype: ms.Type = ms.bfloat16, cache_enabled: object = True) -> None:
        super().__init__("cpu", dtype, enabled)


def current_autocast() -> autocast:
    """A block that brings back the casts that hold now."""
    return _innermost(_own_device_type()) or autocast(_own_device_type(), enabled=False)


def _cast_floats(value: Any, dtype: ms.Type) -> Any:
    if isinstance(value, ms.Tensor):
        return value.to(dtype) if value.dtype in (ms.float16, ms.bfloat16, ms.float32) else value
    if isinstance(value, dict):
        return {name: _cast_floats(item, dtype) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_cast_floats(item, dtype) for item in value)
    return value


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: object = "cuda", cast_inputs: ms.Type | None = None
) -> Callable[..., Any]:
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        ctx.autocast = current_autocast()
        if cast_inputs is not None and is_autocast_enabled(device_type):
            args, kwargs = _cast_floats((args, kwargs), cast_inputs)
            ctx.autocast = autocast(device_type, enabled=False)
        with ctx.autocast:
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: object = "cuda") -> Callable[..., Any]:
    """The backward pass gets the casts that `custom_fwd` ran under."""
    if bwd is None:
        return custom_bwd

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        with ctx.autocast:
            return bwd(ctx, *args, **kwargs)

    return backward


@contextlib.contextmanager
def without_autocast() -> Iterator[None]:
    """For a helper that multiplies matrices where PyTorch's function keeps its precision."""
    with casting_operators(None, [], []):
        yield
