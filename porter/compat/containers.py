"""Containers that hold all that PyTorch's do, for where the stock ones would drop or reject a child."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any

import mindspore as ms
from mindspore import nn


def _attach(container: nn.Cell, name: str, child: nn.Cell | None) -> None:
    container._cells[name] = child
    if child is not None:
        child.update_parameters_name(f"{name}.")
    if isinstance(container, nn.SequentialCell):
        vars(container)["cell_list"] = list(container._cells.values())
        container._is_dynamic_name[:] = [key.isdigit() for key in container._cells]


def add_module(cell: nn.Cell, name: str, module: nn.Cell | None) -> None:
    """A child that `insert_child_to_cell` adds to a SequentialCell is never run."""
    if "." in name or not name:
        raise KeyError(f"a child's name cannot be empty or hold a dot: {name!r}")
    _attach(cell, name, module)


def register_parameter(cell: nn.Cell, name: str, param: ms.Parameter | None) -> None:
    setattr(cell, name, param)


def append(container: Any, module: nn.Cell) -> Any:
    container.append(module)
    return container


class _ChildList:
    """What Sequential and ModuleList share."""

    _cells: Any

    def _renumber(self, children: list[Any]) -> None:
        self._cells.clear()
        self.extend(children)

    def append(self, module: Any) -> Any:
        _attach(self, str(len(self._cells)), module)
        return self

    def extend(self, modules: Iterable[Any]) -> Any:
        for module in modules:
            self.append(module)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Any) -> Any:
        children = list(self)
        children.insert(index, module)
        self._renumber(children)
        return self

    def pop(self, key: Any) -> Any:
        children = list(self)
        taken = children.pop(key)
        self._renumber(children)
        return taken

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cells.values())


class Sequential(_ChildList, nn.SequentialCell):
    def __init__(self, *args: Any) -> None:
        nn.SequentialCell.__init__(self)
        named = args[0].items() if len(args) == 1 and isinstance(args[0], OrderedDict) else enumerate(args)
        for name, child in named:
            _attach(self, str(name), child)

    def __getitem__(self, index: Any) -> Any:
        children = list(self._cells.items())[index]
        if not isinstance(index, slice):
            return children[1]
        part = Sequential()
        part._cells.update(children)
        return part.add_flags(training=self.training)

    def __add__(self, other: Any) -> Sequential:
        return Sequential(*self, *other)

    def construct(self, input: Any) -> Any:
        for child in self._cells.values():
            input = child(input)
        return input


class ModuleList(_ChildList, nn.CellList):
    def __init__(self, modules: Iterable[Any] | None = None) -> None:
        nn.CellList.__init__(self)
        self.extend(() if modules is None else modules)

    def __getitem__(self, index: Any) -> Any:
        children = list(self)[index]
        if not isinstance(index, slice):
            return children
        part = ModuleList()
        part._cells.update((str(place), child) for place, child in enumerate(children))
        return part

    def __setitem__(self, index: int, module: Any) -> None:
        _attach(self, list(self._cells)[index], module)

    def __add__(self, other: Any) -> ModuleList:
        return ModuleList([*self, *other])


class ModuleDict(nn.CellDict):
    """A CellDict rejects containers and None as values."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def __setitem__(self, key: str, module: Any) -> None:
        add_module(self, key, module)

    def __bool__(self) -> bool:
        return bool(self._cells)


def _as_parameter(value: Any) -> Any:
    return ms.Parameter(value) if isinstance(value, ms.Tensor) and not isinstance(value, ms.Parameter) else value


class ParameterDict(nn.Cell):
    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def update(self, parameters: Any) -> None:
        # PyTorch sorts the keys of a plain dict.
        pairs = sorted(parameters.items()) if type(parameters) is dict else dict(parameters).items()
        for key, value in pairs:
            self[key] = value

    def __setitem__(self, key: str, value: Any) -> None:
        self._params[key] = _as_parameter(value)
        self.update_parameters_name()

    def __getitem__(self, key: str) -> ms.Parameter:
        return self._params[key]

    def __len__(self) -> int:
        return len(self._params)

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def keys(self) -> Any:
        return self._params.keys()

    def values(self) -> Any:
        return self._params.values()

    def items(self) -> Any:
        return self._params.items()


class ParameterList(nn.Cell):
    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def append(self, value: Any) -> ParameterList:
        self.insert_param_to_cell(str(len(self)), _as_parameter(value))
        return self

    def extend(self, values: Iterable[Any]) -> ParameterList:
        for value in values:
            self.append(value)
        return self

    __iadd__ = extend

    def __getitem__(self, index: Any) -> Any:
        return list(self._params.values())[index]

    def __setitem__(self, index: int, value: Any) -> None:
        self._params[list(self._params)[index]] = _as_parameter(value)

    def __len__(self) -> int:
        return len(self._params)

    def __iter__(self) -> Iterator[ms.Parameter]:
        return iter(self._params.values())
