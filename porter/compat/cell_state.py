"""A Cell's mode, and methods of the author's that a Cell would call at other times than a Module."""

from __future__ import annotations

from typing import Any, Callable

from mindspore import nn


def start_training(cell: Any) -> Any:
    """Training mode for every part whose mode nobody has set; `set_train` would also undo a deliberate eval."""
    if not isinstance(cell, nn.Cell):
        if isinstance(cell, (list, tuple, dict)):
            for item in cell.values() if isinstance(cell, dict) else cell:
                start_training(item)
        return cell
    if "training" not in cell.get_flags():
        cell.add_flags(training=True)
    for child in cell.cells():
        start_training(child)
    return cell


def set_own_mode(cell: nn.Cell, training: bool) -> None:
    """`module.training = mode`, which leaves the children alone. A BatchNorm3d has one that PyTorch's lacks."""
    cell.add_flags(training=training)
    if isinstance(cell, nn.BatchNorm3d):
        cell.set_train(training)


def overrides_set_train(kind: type[nn.Cell]) -> type[nn.Cell]:
    """A parent's `set_train` skips its children's own; this makes it call them, as PyTorch does."""
    own_set_train = kind.set_train

    def set_train(self: nn.Cell, *args: Any, **kwargs: Any) -> Any:
        was_setting = vars(self).get("_setting_mode")
        vars(self)["_setting_mode"] = True
        try:
            return own_set_train(self, *args, **kwargs)
        finally:
            vars(self)["_setting_mode"] = was_setting

    def add_flags_recursive(self: nn.Cell, **flags: bool) -> nn.Cell:
        if list(flags) != ["training"] or vars(self).get("_setting_mode"):
            return nn.Cell.add_flags_recursive(self, **flags)
        self.set_train(flags["training"])
        return self

    kind.set_train = set_train
    kind.add_flags_recursive = add_flags_recursive
    return kind


def without_recursion(lookup: Callable[[nn.Cell, str], Any]) -> Callable[[nn.Cell, str], Any]:
    """A Cell asks for missing attributes while it is built, before a delegating `__getattr__` has its delegate."""

    def __getattr__(self: nn.Cell, name: str) -> Any:
        pending = vars(self).setdefault("_pending_lookups", set())
        if name in pending:
            raise AttributeError(name)
        pending.add(name)
        try:
            return lookup(self, name)
        finally:
            pending.discard(name)

    return __getattr__
