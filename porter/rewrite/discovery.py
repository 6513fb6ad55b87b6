"""Finding the rules in their folder, and putting them in the order that they ask for."""

import ast
import pkgutil
from collections.abc import Sequence
from graphlib import TopologicalSorter
from importlib import import_module
from types import ModuleType

from porter.rewrite import rules
from porter.rewrite.rule import Rule, Stage


def rule_files() -> dict[str, ModuleType]:
    names = sorted(found.name for found in pkgutil.iter_modules(rules.__path__))
    return {name: import_module(f"{rules.__name__}.{name}") for name in names}


def discover() -> list[Rule]:
    found = []
    for name, file in rule_files().items():
        found += [value for value in vars(file).values() if isinstance(value, Rule) and value.file == name]
    return found


def in_order(found: Sequence[Rule], node_type: type[ast.AST]) -> list[Rule]:
    """The rules for one type of node. Raises CycleError if they ask for the impossible."""
    ordered: list[Rule] = []
    for stage in Stage:
        peers = [one for one in found if one.stage is stage and node_type in one.node_types]
        predecessors = {one: [other for other in peers if other.precedes(one)] for one in peers}
        ordered += TopologicalSorter(predecessors).static_order()
    return ordered
