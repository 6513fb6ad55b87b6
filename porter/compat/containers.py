"""Containers that hold all that PyTorch's do, for where the stock ones would drop or reject a child."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any

import mindspore as ms
from mindspore import nn

from .internals import numbered_child_flags, own_cells, own_parameters
from .layer_names import layer_paths, refresh_sequence, torch_names


def _attach(container: nn.Cell, name: str, child: nn.Cell | None) -> None:
    own_cells(container)[name] = child
    if child is not None:
        child.update_parameters_name(f"{name}.")
    refresh_sequence(container)
    if isinstance(container, nn.SequentialCell):
        numbered_child_flags(container)[:] = [key.isdigit() for key in own_cells(container)]


def add_module(cell: nn.Cell, name: str, module: nn.Cell | None) -> None:
    """A child that `insert_child_to_cell` adds to a SequentialCell is never run."""
    if "." in name or not name:
        raise KeyError(f"a child's name cannot be empty or hold a dot: {name!r}")
    _attach(cell, layer_paths(cell).get(name, name), module)


def register_parameter(cell: nn.Cell, name: str, param: ms.Parameter | None) -> None:
    setattr(torch_names(cell), name, param)


def append(container: nn.Cell, module: nn.Cell) -> nn.Cell:
    container.append(module)
    return container


class _ChildList(nn.Cell):
    """What Sequential and ModuleList share."""

    def _renumber(self, children: list[nn.Cell]) -> None:
        own_cells(self).clear()
        self.extend(children)

    def append(self, module: nn.Cell) -> nn.Cell:
        _attach(self, str(len(own_cells(self))), module)
        return self

    def extend(self, modules: Iterable[nn.Cell]) -> nn.Cell:
        for module in modules:
            self.append(module)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: nn.Cell) -> nn.Cell:
        children = list(self)
        children.insert(index, module)
        self._renumber(children)
        return self

    def pop(self, key: int) -> nn.Cell:
        children = list(self)
        taken = children.pop(key)
        self._renumber(children)
        return taken

    def __iter__(self) -> Iterator[nn.Cell]:
        return iter(own_cells(self).values())


class Sequential(_ChildList, nn.SequentialCell):
    def __init__(self, *args: Any) -> None:
        nn.SequentialCell.__init__(self)
        self.training = True  # as a new Module is
        has_names = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, child in args[0].items() if has_names else enumerate(args):
            _attach(self, str(name), child)

    def insert_child_to_cell(self, child_name: str, child_cell: nn.Cell | None) -> None:
        """The stock one would never run the new child."""
        add_module(self, child_name, child_cell)

    def __getitem__(self, index: int | slice) -> nn.Cell:
        if not isinstance(index, slice):
            return list(self)[index]
        part = Sequential()  # filled directly, since attaching a child would rename its parameters
        own_cells(part).update(list(own_cells(self).items())[index])
        refresh_sequence(part)
        return part.add_flags(training=self.training)

    def __add__(self, other: Iterable[nn.Cell]) -> Sequential:
        return Sequential(*self, *other)

    def construct(self, input: Any) -> Any:
        for child in own_cells(self).values():
            input = child(input)
        return input


class ModuleList(_ChildList, nn.CellList):
    def __init__(self, modules: Iterable[nn.Cell] | None = None) -> None:
        nn.CellList.__init__(self)
        self.training = True  # as a new Module is
        self.extend(() if modules is None else modules)

    def __getitem__(self, index: int | slice) -> Any:
        children = list(self)[index]
        if not isinstance(index, slice):
            return children
        part = ModuleList()
        own_cells(part).update((str(place), child) for place, child in enumerate(children))
        return part

    def __setitem__(self, index: int, module: nn.Cell | None) -> None:
        _attach(self, list(own_cells(self))[index], module)

    def __add__(self, other: Iterable[nn.Cell]) -> ModuleList:
        return ModuleList([*self, *other])


class ModuleDict(nn.CellDict):
    """A CellDict rejects containers and None as values."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if modules is not None:  # a subclass may have an `update` of another meaning
            self.update(modules)

    def __setitem__(self, key: str, module: nn.Cell | None) -> None:
        add_module(self, key, module)

    def __bool__(self) -> bool:
        return bool(own_cells(self))


def _as_parameter(value: Any) -> Any:
    is_plain_tensor = isinstance(value, ms.Tensor) and not isinstance(value, ms.Parameter)
    return ms.Parameter(value) if is_plain_tensor else value


class ParameterDict(nn.Cell):
    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def update(self, parameters: Any) -> None:
        # PyTorch sorts the keys of a plain dict.
        pairs = sorted(parameters.items()) if type(parameters) is dict else dict(parameters).items()
        for key, value in pairs:
            self[key] = value

    def __setitem__(self, key: str, value: ms.Tensor) -> None:
        own_parameters(self)[key] = _as_parameter(value)
        self.update_parameters_name()

    def __getitem__(self, key: str) -> ms.Parameter:
        return own_parameters(self)[key]

    def __len__(self) -> int:
        return len(own_parameters(self))

    def __iter__(self) -> Iterator[str]:
        return iter(own_parameters(self))

    def keys(self) -> Iterable[str]:
        return own_parameters(self).keys()

    def values(self) -> Iterable[ms.Parameter]:
        return own_parameters(self).values()

    def items(self) -> Iterable[tuple[str, ms.Parameter]]:
        return own_parameters(self).items()


class ParameterList(nn.Cell):
    def __init__(self, values: Iterable[ms.Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def append(self, value: ms.Tensor) -> ParameterList:
        self.insert_param_to_cell(str(len(self)), _as_parameter(value))
        return self

    def extend(self, values: Iterable[ms.Tensor]) -> ParameterList:
        for value in values:
            self.append(value)
        return self

    __iadd__ = extend

    def __getitem__(self, index: int) -> Any:
        return list(own_parameters(self).values())[index]

    def __setitem__(self, index: int, value: ms.Tensor) -> None:
        own_parameters(self)[list(own_parameters(self))[index]] = _as_parameter(value)

    def __len__(self) -> int:
        return len(own_parameters(self))

    def __iter__(self) -> Iterator[ms.Parameter]:
        return iter(own_parameters(self).values())


def as_buffer(data: ms.Tensor) -> ms.Tensor:
    """A tensor that becomes a buffer of the Cell that it is assigned to, as any Cell's buffer does."""
    holder = nn.Cell()
    holder.register_buffer("data", ms.ops.stop_gradient(data))
    return holder.data
