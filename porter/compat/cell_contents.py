"""Listing what a Cell holds with PyTorch's meaning, where the Cell's own methods are only near."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import mindspore as ms
from mindspore import nn

from .layer_names import is_placeholder, layer_paths


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _with_torch_names(cell: nn.Cell, held: dict[str, Any]) -> Iterator[tuple[str, nn.Cell]]:
    torch_name = {path: name for name, path in layer_paths(cell).items()}
    shown = {} if isinstance(cell, nn.BatchNorm3d) else dict(held)
    return ((torch_name.get(name, name), child) for name, child in shown.items() if child is not None)


def named_children(cell: nn.Cell) -> Iterator[tuple[str, nn.Cell]]:
    return _with_torch_names(cell, cell.name_cells())


def children(cell: nn.Cell) -> Iterator[nn.Cell]:
    return (child for _, child in named_children(cell))


def named_modules(
    cell: nn.Cell, memo: set[int] | None = None, prefix: str = "", remove_duplicate: bool = True
) -> Iterator[tuple[str, nn.Cell]]:
    """`cells_and_names` leaves out empty containers, and shows the inside of a BatchNorm3d."""
    memo = set() if memo is None else memo
    if id(cell) not in memo:
        memo.update([id(cell)] if remove_duplicate else [])
        yield prefix, cell
        held = cell.name_cells() if remove_duplicate else cell._cells  # the first has a shared child only once
        for name, child in _with_torch_names(cell, held):
            yield from named_modules(child, memo, _joined(prefix, name), remove_duplicate)


def modules(cell: nn.Cell) -> Iterator[nn.Cell]:
    return (child for _, child in named_modules(cell))


def _tensors(cell: nn.Cell, prefix: str, recurse: bool, statistics: bool) -> Iterator[tuple[str, ms.Tensor]]:
    """A Cell keeps BatchNorm's statistics as Parameters; PyTorch counts them among the buffers."""
    seen = set()
    for path, layer in named_modules(cell, prefix=prefix) if recurse else [(prefix, cell)]:
        torch_name = {target.rpartition(".")[2]: name for name, target in layer_paths(layer).items()}
        holder = layer.bn2d if isinstance(layer, nn.BatchNorm3d) else layer
        own = [(torch_name.get(name, name), tensor) for name, tensor in holder.parameters_and_names(expand=False)]
        own = [
            item for item in own if (item[0] in torch_name.values() and item[0].startswith("running_")) == statistics
        ]
        for name, tensor in own + (list(holder.named_buffers(recurse=False)) if statistics else []):
            if id(tensor) not in seen and not is_placeholder(layer, name):
                seen.add(id(tensor))
                yield _joined(path, name), tensor


def named_parameters(
    cell: nn.Cell, prefix: str = "", recurse: bool = True, torch_names: bool = True
) -> Iterator[tuple[str, ms.Parameter]]:
    """Frozen parameters too, but no statistics; under PyTorch's names, or the keys of the Cell's state dict."""
    found = _tensors(cell, prefix, recurse, statistics=False)
    if torch_names:
        return found
    keys = {id(tensor): key for key, tensor in cell.parameters_and_names(prefix)}
    return ((keys[id(tensor)], tensor) for _, tensor in found)


def parameters(cell: nn.Cell, recurse: bool = True) -> Iterator[ms.Parameter]:
    """`trainable_params` leaves out frozen parameters, and `get_parameters` adds BatchNorm's statistics."""
    return (tensor for _, tensor in named_parameters(cell, recurse=recurse))


def named_buffers(cell: nn.Cell, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, ms.Tensor]]:
    return _tensors(cell, prefix, recurse, statistics=True)


def buffers(cell: nn.Cell, recurse: bool = True) -> Iterator[ms.Tensor]:
    """`untrainable_params` adds frozen parameters, and `Cell.buffers` leaves out BatchNorm's statistics."""
    return (tensor for _, tensor in named_buffers(cell, recurse=recurse))


def get_submodule(cell: nn.Cell, target: str) -> nn.Cell:
    for name in target.split(".") if target else ():
        cell = getattr(cell, layer_paths(cell).get(name, name))
    return cell


def get_parameter(cell: nn.Cell, target: str) -> ms.Parameter:
    path, _, name = target.rpartition(".")
    return dict(named_parameters(get_submodule(cell, path), recurse=False))[name]


def freeze_or_thaw(cell: nn.Cell, requires_grad: bool = True) -> nn.Cell:
    for parameter in parameters(cell):
        parameter.requires_grad = requires_grad
    return cell


def construct(cell: nn.Cell, *args: Any, **kwargs: Any) -> Any:
    return cell.construct(*args, **kwargs)
