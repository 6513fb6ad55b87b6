"""Which rules a node is offered to. Most rules care for a few names, and most nodes have none of them."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from porter.analysis.source.syntax import children_of, last_name
from porter.mapping import Table
from porter.rewrite.port import Port

Rule = Callable[[Port, Any], None]
SomeRule = TypeVar("SomeRule", bound=Rule)


class Seen(NamedTuple):
    """What a name, an attribute, a call's callee or a string shows at a glance."""

    table: Table
    name: str  # the last part of a dotted name
    is_stored: bool
    external: str  # the full dotted name, if it is of another package
    is_api: bool  # and that package is torch or needs it


_WANTS: dict[Rule, Callable[[Seen], object]] = {}


def when(wants: Callable[[Seen], object]) -> Callable[[SomeRule], SomeRule]:
    """The rule gets only such nodes."""

    def register(rule: SomeRule) -> SomeRule:
        _WANTS[rule] = wants
        return rule

    return register


class Dispatch:
    def __init__(self, table: Table, rules: Mapping[type, Sequence[Rule]]) -> None:
        self._table = table
        self._rules = rules
        self._chosen: dict[tuple[type, str, bool, str], Sequence[Rule]] = {}

    def offers(self, port: Port) -> list[tuple[ast.AST, Sequence[Rule]]]:
        """Children before parents, so that a rule sees its operands already ported."""
        chosen, externals, skipped = self._chosen, port.externals, port.skipped.statements
        pending: list[Any] = [port.module.tree]
        backwards = []
        while pending:
            node = pending.pop()
            kind = type(node)
            if kind is ast.Name:
                if node not in externals:  # a variable by itself is nothing to port
                    continue
                key = kind, node.id, False, externals[node]
            elif kind is ast.Constant:
                if type(node.value) is not str or not node.value.isidentifier():
                    continue
                key = kind, node.value, False, ""
            elif kind is ast.Attribute:
                pending.append(node.value)
                key = kind, node.attr, type(node.ctx) is ast.Store, externals.get(node, "")
            elif kind is ast.Call:
                callee = node.func
                pending += [callee, *node.args, *node.keywords]
                key = kind, last_name(callee), False, externals.get(callee, "")
            else:
                if node not in skipped:
                    pending += children_of(node)
                    if kind in self._rules:
                        backwards.append((node, self._rules[kind]))
                continue
            if key not in chosen:
                chosen[key] = self._choose(port, *key)
            if rules := chosen[key]:
                backwards.append((node, rules))
        return backwards[::-1]

    def _choose(self, port: Port, kind: type, name: str, is_stored: bool, external: str) -> list[Rule]:
        seen = Seen(self._table, name, is_stored, external, port.names.is_library(external))
        return [rule for rule in self._rules[kind] if rule not in _WANTS or _WANTS[rule](seen)]
