"""Listing what a Cell holds with PyTorch's meaning, where the Cell's own methods are only near."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import mindspore as ms
from mindspore import nn

from .internals import own_buffers, own_cells, own_parameters
from .layer_names import has_extra_axis, is_placeholder, is_statistic, layer_paths, tensor_holder

# A name of the author's that is one of these has a trailing underscore in the port.
_RESERVED_NAMES = frozenset([*dir(nn.Cell()), "bprop"])


class Member(NamedTuple):
    """A child or a tensor of one layer."""

    torch_name: str
    path: str  # from the layer to the value, as in the keys of the Cell's own state dict
    value: Any


def joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _members(layer: nn.Cell, held: dict[str, Any], prefix: str = "") -> list[Member]:
    torch_names = {path: name for name, path in layer_paths(layer).items()}
    members = []
    for name, value in held.items():
        path = joined(prefix, name)
        was_reserved = name.endswith("_") and name[:-1] in _RESERVED_NAMES
        if value is not None:
            members.append(Member(torch_names.get(path, name[:-1] if was_reserved else name), path, value))
    return members


def child_members(layer: nn.Cell) -> list[Member]:
    """With a shared child under each of its names."""
    return [] if isinstance(layer, nn.BatchNorm3d) else _members(layer, own_cells(layer))


def _parameter_members(layer: nn.Cell) -> list[Member]:
    holder = tensor_holder(layer)
    return _members(layer, own_parameters(holder), "" if holder is layer else "bn2d")


def _learned_members(layer: nn.Cell) -> list[Member]:
    return [member for member in _parameter_members(layer) if not is_statistic(layer, member.torch_name)]


def _buffer_members(layer: nn.Cell) -> list[Member]:
    statistics = [member for member in _parameter_members(layer) if is_statistic(layer, member.torch_name)]
    return statistics + _members(layer, own_buffers(layer))


def tensor_members(layer: nn.Cell) -> list[Member]:
    """In PyTorch's order, with the placeholders for what is None there."""
    return _learned_members(layer) + _buffer_members(layer)


def named_children(cell: nn.Cell) -> Iterator[tuple[str, nn.Cell]]:
    seen = set()
    for name, path, child in child_members(cell):
        if id(child) not in seen:
            seen.add(id(child))
            yield (path if name in _RESERVED_NAMES else name), child  # these names go to getattr and setattr


def children(cell: nn.Cell) -> Iterator[nn.Cell]:
    return (child for _, child in named_children(cell))


def named_modules(
    cell: nn.Cell, memo: set[int] | None = None, prefix: str = "", remove_duplicate: bool = True
) -> Iterator[tuple[str, nn.Cell]]:
    """`cells_and_names` leaves out empty containers, and shows the inside of a BatchNorm3d."""
    seen = set() if memo is None else memo
    if id(cell) in seen:
        return
    if remove_duplicate:
        seen.add(id(cell))
    yield prefix, cell
    for name, _, child in child_members(cell):
        yield from named_modules(child, seen, joined(prefix, name), remove_duplicate)


def modules(cell: nn.Cell) -> Iterator[nn.Cell]:
    return (child for _, child in named_modules(cell))


def _named_tensors(
    cell: nn.Cell, prefix: str, recurse: bool, remove_duplicate: bool, learned: bool
) -> Iterator[tuple[str, ms.Tensor]]:
    layers = named_modules(cell, None, prefix, remove_duplicate) if recurse else [(prefix, cell)]
    seen = set()
    for path, layer in layers:
        for name, _, tensor in _learned_members(layer) if learned else _buffer_members(layer):
            if id(tensor) in seen or is_placeholder(layer, name):
                continue
            if remove_duplicate:
                seen.add(id(tensor))
            if has_extra_axis(layer, name):
                tensor.is_conv1d_weight = True  # for `torch_layout`
            yield joined(path, name), tensor


def named_parameters(
    cell: nn.Cell, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, ms.Parameter]]:
    """Under PyTorch's names; frozen parameters too, but no statistics."""
    return _named_tensors(cell, prefix, recurse, remove_duplicate, learned=True)


def parameters(cell: nn.Cell, recurse: bool = True) -> Iterator[ms.Parameter]:
    """`trainable_params` leaves out frozen parameters, and `get_parameters` adds BatchNorm's statistics."""
    return (tensor for _, tensor in named_parameters(cell, recurse=recurse))


def torch_layout(parameter: Any) -> Any:
    """A view with PyTorch's axes of what `parameters` gave: a Conv1d's weight has one more in MindSpore."""
    return parameter.squeeze(2) if getattr(parameter, "is_conv1d_weight", False) else parameter


def named_buffers(
    cell: nn.Cell, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, ms.Tensor]]:
    return _named_tensors(cell, prefix, recurse, remove_duplicate, learned=False)


def buffers(cell: nn.Cell, recurse: bool = True) -> Iterator[ms.Tensor]:
    """`untrainable_params` adds frozen parameters, and `Cell.buffers` leaves out BatchNorm's statistics."""
    return (tensor for _, tensor in named_buffers(cell, recurse=recurse))


def _member_named(name: str, members: list[Member]) -> Any:
    for member in members:
        if name in (member.torch_name, member.path):
            return member.value
    raise AttributeError(f"There is no {name!r} among {[member.torch_name for member in members]}")


def get_submodule(cell: nn.Cell, target: str) -> nn.Cell:
    for name in target.split(".") if target else ():
        cell = _member_named(name, child_members(cell))
    return cell


def get_parameter(cell: nn.Cell, target: str) -> ms.Parameter:
    path, _, name = target.rpartition(".")
    return _member_named(name, _learned_members(get_submodule(cell, path)))


def get_buffer(cell: nn.Cell, target: str) -> ms.Tensor:
    path, _, name = target.rpartition(".")
    return _member_named(name, _buffer_members(get_submodule(cell, path)))


def freeze_or_thaw(cell: nn.Cell, requires_grad: bool = True) -> nn.Cell:
    for parameter in parameters(cell):
        parameter.requires_grad = requires_grad
    return cell


def construct(cell: nn.Cell, *args: Any, **kwargs: Any) -> Any:
    return cell.construct(*args, **kwargs)
