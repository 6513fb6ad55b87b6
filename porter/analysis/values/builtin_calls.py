"""The kinds that Python's own functions and containers give. `mappings/settings/receivers.toml` lists the functions."""

import ast
from collections.abc import Callable
from typing import NamedTuple

from porter.analysis.names.modules import Module
from porter.analysis.values import kinds
from porter.analysis.values.arithmetic import arithmetic
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Value, container, fixed_tuple, one, union
from porter.analysis.values.solver import Solver
from porter.mapping import settings


class Arguments(NamedTuple):
    solver: Solver
    module: Module
    call: ast.Call

    def at(self, index: int) -> Value:
        """Keywords count on after the positional arguments."""
        solver, module, call = self
        if index < len(call.args):
            return solver.kinds(module, call.args[index])
        index -= len(call.args)
        return solver.kinds(module, call.keywords[index].value) if index < len(call.keywords) else NOTHING

    def positional(self) -> list[Value]:
        return [self.solver.kinds(self.module, argument) for argument in self.call.args]


def _dict_of(arguments: Arguments) -> Value:
    solver, module, call = arguments
    given = arguments.at(0) if call.args else NOTHING
    held = given.only(kinds.Dict).item() | given.without(kinds.Dict).item().element(1)
    for keyword in call.keywords:
        value = solver.kinds(module, keyword.value)
        held |= value if keyword.arg else value.item()
    return container(kinds.Dict, held, given.without(kinds.Dict).first_item().element(1))


def _one_of(arguments: Arguments) -> Value:
    """As `max` gives."""
    return union(arguments.positional()) if len(arguments.call.args) > 1 else arguments.at(0).element()


def _sum(arguments: Arguments) -> Value:
    items = arguments.at(0).element()
    return arithmetic(arguments.at(1) or items, ast.Add(), items)


def _zip(arguments: Arguments) -> Value:
    if any(isinstance(argument, ast.Starred) for argument in arguments.call.args):
        return container(kinds.Iterator, UNKNOWN)
    return container(kinds.Iterator, fixed_tuple(*[column.element() for column in arguments.positional()]))


def _super(arguments: Arguments) -> Value:
    cls = arguments.solver.classes.around(arguments.module, arguments.call)
    return one(kinds.Super(cls=cls)) if cls else UNKNOWN


def _round(arguments: Arguments) -> Value:
    return arguments.at(0) if arguments.at(1) else kinds.INT


_RULES: dict[str, Callable[[Arguments], Value]] = {
    "argument": lambda arguments: arguments.at(0),
    "list_of": lambda arguments: container(kinds.List, arguments.at(0).element()),
    "tuple_of": lambda arguments: container(kinds.Tuple, arguments.at(0).element()),
    "iterator_of": lambda arguments: container(kinds.Iterator, arguments.at(0).element()),
    "dict_of": _dict_of,
    "one_of": _one_of,
    "next": lambda arguments: arguments.at(0).element() | arguments.at(1),
    "sum": _sum,
    "round": _round,
    "range": lambda _: container(kinds.Iterator, kinds.INT),
    "iterable": lambda _: container(kinds.Iterator, UNKNOWN),
    "enumerate": lambda arguments: container(kinds.Iterator, fixed_tuple(kinds.INT, arguments.at(0).element())),
    "zip": _zip,
    "super": _super,
    "getattr": lambda arguments: kinds.LAYER | UNKNOWN if arguments.at(0).shows(kinds.Api) else UNKNOWN,
}


def known_function(name: str, arguments: Arguments) -> Value | None:
    word = settings("receivers")["functions"].get(name)
    if word is None:
        return None
    return kinds.RESULTS[word] if word in kinds.RESULTS else _RULES[word](arguments)


def container_method(holder: kinds.Holder, name: str, arguments: Arguments) -> Value:
    """Nothing for a method that is not known."""
    if holder.held is None or isinstance(holder, kinds.Tuple | kinds.Iterator):
        return NOTHING
    match name:
        case "values":
            return container(kinds.Iterator, holder.held)
        case "items":
            return container(kinds.Iterator, fixed_tuple(kinds.STR | UNKNOWN, holder.held))
        case "pop" | "get":
            return holder.held | arguments.at(1)
        case "copy":
            return one(holder)
    return NOTHING
