"""An eager call, watched for what a graph would do only once, or not at all."""

from __future__ import annotations

import dis
import os
import random
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any, Callable

import mindspore as ms
import numpy as np
from mindspore import ops

from .frozen_values import FrozenValues, nested_code

_HOST_READS = ("item", "tolist", "numpy", "asnumpy")
_CONVERSIONS = ("__bool__", "__int__", "__float__", "__index__", "__array__")
_EFFECTS = ("print", "open", "input", "exec", "eval", "setattr", "delattr", "globals")
_HOOKS = ("register_hook", "retain_grad")


class TrialRun:
    """`obstacle` is the first thing that the call did and a graph cannot, with its line."""

    def __init__(self, frozen: FrozenValues) -> None:
        self.obstacle = ""
        self.lines: dict[str, str] = {}  # for each name, where it was last used
        self._opaque = frozen.opaque
        self._code = {inner: _by_line(inner) for code in frozen.code for inner in nested_code(code)}
        self._local = self._code.keys() - frozen.code

    def run(self, call: Callable[[], Any]) -> Any:
        streams, tracer = _random_streams(), sys.gettrace()
        sys.settrace(self._on_call)
        try:
            result = call()
        finally:
            sys.settrace(tracer)
        if streams != _random_streams():
            self.obstacle = self.obstacle or "it draws from Python's or NumPy's random stream"
        return result

    def _on_call(self, frame: types.FrameType, event: str, argument: object) -> Any:
        caller = frame.f_back
        is_conversion = frame.f_code.co_name in _CONVERSIONS and isinstance(frame.f_locals.get("self"), ms.Tensor)
        if is_conversion and caller and caller.f_code in self._code:
            self._refuse(caller, "needs a tensor's value in Python")
        return self._on_line if frame.f_code in self._code else None

    def _on_line(self, frame: types.FrameType, event: str, argument: object) -> Any:
        for instruction in self._code[frame.f_code].get(frame.f_lineno, ()) if event == "line" else ():
            self.lines[instruction.argval] = _place(frame)
            if deed := self._deed(frame.f_code, instruction.opname, instruction.argval):
                self._refuse(frame, deed)
        return self._on_line

    def _deed(self, code: types.CodeType, operation: str, name: str) -> str:
        is_outer = operation.endswith("_DEREF") and name in code.co_freevars and code not in self._local
        if operation.startswith(("STORE", "DELETE")):
            return f"assigns `{name}`" if is_outer or operation.endswith(("_ATTR", "_GLOBAL")) else ""
        if name in _HOST_READS and operation != "LOAD_GLOBAL":
            return "needs a tensor's value in Python"
        if name in self._opaque or name in _HOOKS or (name in _EFFECTS and operation == "LOAD_GLOBAL"):
            return f"uses `{name}`, which a graph would not run each time"
        return ""

    def _refuse(self, frame: types.FrameType, deed: str) -> None:
        self.obstacle = self.obstacle or f"{_place(frame)} {deed}"

    def blame(self, name: str, deed: str) -> str:
        return f"{self.lines.get(name, 'it')} {deed} `{name}`"


def _place(frame: types.FrameType) -> str:
    return f"line {frame.f_lineno} of {os.path.basename(frame.f_code.co_filename)}"


def _by_line(code: types.CodeType) -> dict[int, list[dis.Instruction]]:
    """The instructions that name an attribute, or a variable of another scope."""
    starts, line = dict(dis.findlinestarts(code)), code.co_firstlineno
    found: dict[int, list[dis.Instruction]] = {}
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        if instruction.opcode in dis.hasname or instruction.opname.endswith("_DEREF"):
            found.setdefault(line, []).append(instruction)
    return found


def _random_streams() -> object:
    return random.getstate(), [np.asarray(part).tolist() for part in np.random.get_state()]


class TensorCopies:
    """What some named tensors held at one moment."""

    def __init__(self, tensors: Sequence[tuple[str, ms.Tensor]]) -> None:
        self._tensors = [(name, tensor) for name, tensor in tensors if tensor.numel()]
        self.values = [ops.stop_gradient(tensor).copy() for _, tensor in self._tensors]

    def changed(self) -> Iterator[str]:
        """All are compared on the device, and read at once."""
        names = [name for name, _ in self._tensors]
        flags = [_differs(tensor, value) for (_, tensor), value in zip(self._tensors, self.values)]
        found = ops.stack(flags).tolist() if flags else []
        return (name for name, differs in zip(names, found) if differs)

    def restore(self) -> None:
        for (_, tensor), value in zip(self._tensors, self.values):
            ops.stop_gradient(tensor).copy_(value)


def _differs(tensor: ms.Tensor, value: ms.Tensor) -> ms.Tensor:
    if (tensor.shape, tensor.dtype) != (value.shape, value.dtype):
        return ms.tensor(True)
    return (ops.stop_gradient(tensor) != value).any()
