"""A Cell's mode, copies and saved state."""

from __future__ import annotations

import copy
from collections import namedtuple
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .cell_contents import named_modules
from .layer_names import is_placeholder, layer_paths

_IncompatibleKeys = namedtuple("_IncompatibleKeys", ["missing_keys", "unexpected_keys"])


def start_training(cell: nn.Cell) -> nn.Cell:
    """Training mode for every part whose mode nobody has set; `set_train` would also undo a deliberate eval."""
    if "training" not in cell.get_flags():
        cell.add_flags(training=True)
    for child in cell.cells():
        start_training(child)
    return cell


def overrides_set_train(kind: Any) -> Any:
    """A parent's `set_train` skips its children's own; this makes it call them, as PyTorch does."""
    own = kind.set_train

    def set_train(self: Any, *args: Any, **kwargs: Any) -> Any:
        was_setting, vars(self)["_setting_mode"] = vars(self).get("_setting_mode"), True
        try:
            return own(self, *args, **kwargs)
        finally:
            vars(self)["_setting_mode"] = was_setting

    def add_flags_recursive(self: Any, **flags: Any) -> Any:
        if list(flags) != ["training"] or vars(self).get("_setting_mode"):
            return nn.Cell.add_flags_recursive(self, **flags)
        self.set_train(flags["training"])
        return self

    kind.set_train, kind.add_flags_recursive = set_train, add_flags_recursive
    return kind


def without_recursion(lookup: Any) -> Any:
    """A Cell asks for missing attributes while it is built, before a delegating `__getattr__` has its delegate."""

    def __getattr__(self: Any, name: str) -> Any:
        pending = vars(self).setdefault("_pending_lookups", set())
        if name in pending:
            raise AttributeError(name)
        pending.add(name)
        try:
            return lookup(self, name)
        finally:
            pending.discard(name)

    return __getattr__


def _plain_tensors(value: Any, seen: set[int]) -> list[ms.Tensor]:
    if id(value) in seen or isinstance(value, (ms.Parameter, type)):
        return []
    seen.add(id(value))
    if isinstance(value, ms.Tensor):
        return [value]
    if isinstance(value, dict):
        inside = list(value.values())
    else:
        inside = list(value) if isinstance(value, (list, tuple)) else list(getattr(value, "__dict__", {}).values())
    return [tensor for item in inside if not isinstance(item, ops.Primitive) for tensor in _plain_tensors(item, seen)]


def deepcopy(value: Any, memo: dict[int, Any] | None = None) -> Any:
    """`copy.deepcopy` alone leaves buffers and plain tensors sharing their memory with the original."""
    memo = {} if memo is None else memo
    for tensor in _plain_tensors(value, set()):
        if not tensor.has_init and id(tensor) not in memo:
            memo[id(tensor)] = ops.stop_gradient(tensor).copy()
    return copy.deepcopy(value, memo)


def load_state_dict(cell: nn.Cell, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
    """Takes keys with MindSpore's parameter names or PyTorch's, and reports as PyTorch does."""
    own, state = cell.state_dict(), dict(state_dict)
    for path, layer in named_modules(cell):
        prefix = f"{path}." if path else ""
        for name, target in layer_paths(layer).items():
            if prefix + name in state and prefix + target in own:
                state[prefix + target] = state.pop(prefix + name)
            elif prefix + target in own and is_placeholder(layer, name):
                state.setdefault(prefix + target, own[prefix + target])
        if prefix + "num_batches_tracked" not in own:
            state.pop(prefix + "num_batches_tracked", None)
        if isinstance(layer, (nn.Conv1d, nn.Conv1dTranspose)) and getattr(state.get(prefix + "weight"), "ndim", 0) == 3:
            state[prefix + "weight"] = state[prefix + "weight"].unsqueeze(2)
    cell.load_state_dict(state, strict)
    return _IncompatibleKeys([key for key in own if key not in state], [key for key in state if key not in own])
