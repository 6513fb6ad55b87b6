"""Offering each node of a file to the rules that want it. Most rules care for a few names, and most nodes have none."""

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from porter.analysis.source.file import SourceError
from porter.analysis.source.syntax import children_of, last_name
from porter.mapping import Table
from porter.rewrite.discovery import discover, in_order
from porter.rewrite.port import Port
from porter.rewrite.rule import Rule, Seen, Stage

# A node's type, its last name, whether it is assigned to, and its full name if it is of another package.
Glance = tuple[type[ast.AST], str, bool, str]
Apply = Callable[[Port, ast.AST], bool | None]


class RuleError(Exception):
    """A rule failed on the node at this line; the cause says how."""

    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line


class _Turns(NamedTuple):
    """The rules that want a node, in their order."""

    before: Sequence[Apply]
    competing: Sequence[Apply]
    after: Sequence[Apply]


def _turns_of(rules: Sequence[Rule]) -> _Turns | None:
    before = [one.apply for one in rules if one.stage < Stage.SPECIAL]
    competing = [one.apply for one in rules if one.stage in (Stage.SPECIAL, Stage.GENERAL)]
    after = [one.apply for one in rules if one.stage > Stage.GENERAL]
    return _Turns(before, competing, after) if rules else None


def _take_turns(port: Port, node: ast.AST, turns: _Turns) -> None:
    before, competing, after = turns
    rewritten = port.rewritten
    for apply in before:
        apply(port, node)
    for apply in competing:
        if node in rewritten or apply(port, node):
            break
    for apply in after:
        apply(port, node)


class Dispatch:
    def __init__(self, table: Table, rules: Sequence[Rule]) -> None:
        self._table = table
        node_types = {node_type for one in rules for node_type in one.node_types}
        self._by_type = {node_type: in_order(rules, node_type) for node_type in node_types}
        self._turns_by_type = {node_type: _turns_of(rules) for node_type, rules in self._by_type.items()}
        self._by_glance: dict[Glance, _Turns | None] = {}

    def apply(self, port: Port) -> None:
        for node, turns in self._offers(port):
            try:
                _take_turns(port, node, turns)
            except SourceError:
                raise
            except Exception as error:
                raise RuleError(getattr(node, "lineno", 1)) from error

    def _offers(self, port: Port) -> list[tuple[ast.AST, _Turns]]:
        """Children before parents, so that a rule sees its operands already ported.

        This loop sees every node of every file, so it tests exact types and calls as little as it can.
        """
        externals = port.externals
        skipped = port.skipped.statements
        pending: list[ast.AST] = [port.module.tree]
        parents_first = []
        glance: Glance
        while pending:
            node = pending.pop()
            if type(node) is ast.keyword and ast.keyword not in self._by_type:
                node = node.value
            if type(node) is ast.Name:
                if node not in externals:  # a variable by itself is nothing to port
                    continue
                glance = ast.Name, node.id, False, externals[node]
            elif type(node) is ast.Constant:
                if type(node.value) is not str or not node.value.isidentifier():
                    continue
                glance = ast.Constant, node.value, False, ""
            elif type(node) is ast.Attribute:
                pending.append(node.value)
                glance = ast.Attribute, node.attr, type(node.ctx) is ast.Store, externals.get(node, "")
            elif type(node) is ast.Call:
                pending += [node.func, *node.args, *node.keywords]
                glance = ast.Call, last_name(node.func), False, externals.get(node.func, "")
            else:
                if node not in skipped:
                    pending += children_of(node)
                    if turns := self._turns_by_type.get(type(node)):
                        parents_first.append((node, turns))
                continue
            try:
                turns = self._by_glance[glance]
            except KeyError:
                turns = self._by_glance[glance] = _turns_of(self._interested(port, glance))
            if turns:
                parents_first.append((node, turns))
        return parents_first[::-1]

    def _interested(self, port: Port, glance: Glance) -> list[Rule]:
        node_type, name, is_stored, external = glance
        seen = Seen(self._table, name, is_stored, external, port.names.is_library(external))
        return [one for one in self._by_type.get(node_type, ()) if one.when is None or one.when(seen)]


@lru_cache(maxsize=1)
def dispatch_for(table: Table) -> Dispatch:
    return Dispatch(table, discover())
