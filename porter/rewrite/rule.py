"""How a rule says which nodes it wants, and when its turn comes.

    @rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external == "copy.deepcopy")
    def port_copy(port: Port, call: ast.Call) -> None:
        port.replace(call.func, marked("ms_compat.deepcopy"))

Children are ported before their parents. On one node, the stages run in turn.
"""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeVar, cast

from porter.mapping import Table
from porter.rewrite.port import Port

Node = TypeVar("Node", bound=ast.AST)


class Stage(IntEnum):
    """SPECIAL and GENERAL rules compete: the first that deals with the node is the only one that does.

    A rule deals with a node by replacing or renaming it, or by returning True.
    """

    PREPARE = 1  # changes the node's operands, or only marks or counts it
    SPECIAL = 2  # ports a case that the table alone would port wrongly, or worse
    GENERAL = 3  # ports the node as the table says
    WRAP = 4  # adds to whatever the node has become
    TIDY = 5  # removes what is left with nothing to do


class Seen(NamedTuple):
    """What a name, an attribute, a call's callee or a one-word string shows at a glance."""

    table: Table
    name: str  # the last part of a dotted name
    is_stored: bool
    external: str  # the full dotted name, if it is of another package
    is_api: bool  # and that package is torch or needs it


Filter = Callable[[Seen], object]


@dataclass(frozen=True, eq=False)
class Rule:
    apply: Callable[[Port, ast.AST], bool | None]
    node_types: tuple[type[ast.AST], ...]
    stage: Stage
    when: Filter | None
    before: Sequence[str]
    after: Sequence[str]

    @property
    def file(self) -> str:
        return self.apply.__module__.rpartition(".")[2]

    def precedes(self, other: "Rule") -> bool:
        """For two rules of one stage. Those of one file run from its top to its bottom."""
        if self.file == other.file:
            return self.apply.__code__.co_firstlineno < other.apply.__code__.co_firstlineno
        return other.file in self.before or self.file in other.after


def rule(
    *node_types: type[ast.AST],
    stage: Stage,
    when: Filter | None = None,
    before: Sequence[str] = (),
    after: Sequence[str] = (),
) -> Callable[[Callable[[Port, Node], bool | None]], Rule]:
    """Make a function in `porter/rewrite/rules/` a rule for these types of node.

    `when` keeps away the names, attributes, calls and strings that cannot matter; its answers are cached.
    `before` and `after` name other rules' files, for rules of one stage that may want the same node.
    """

    def declare(function: Callable[[Port, Node], bool | None]) -> Rule:
        apply = cast(Callable[[Port, ast.AST], bool | None], function)
        return Rule(apply, node_types, stage, when, before, after)

    return declare
