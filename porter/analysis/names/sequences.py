"""Which subclasses of `nn.Sequential` can derive from the stock SequentialCell, which runs only its first children."""

import ast

from porter.analysis.names.classes import ClassInfo, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import last_name
from porter.mapping import Table
from porter.mapping.schema import SEQUENTIAL


def has_stock_sequential_base(cls: ClassInfo, table: Table) -> bool:
    """Told from the text of one class, so that the ports of all files agree."""
    return any(_is_fixed_sequence(known, table) for known in cls.lineage)


def _is_fixed_sequence(cls: ClassInfo, table: Table) -> bool:
    """Its constructor hands all the children to the base, and nothing in the class adds another."""
    row = table.get(cls.bases[0]) if len(cls.bases) == 1 and isinstance(cls.bases[0], str) else None
    init = cls.own_methods.get("__init__")
    if row is None or row.name != SEQUENTIAL or init is None or not _passes_children(init, table):
        return False
    receivers = [receiver_of(cls.module, method) for method in cls.own_methods.values()]
    uses = [use for receiver in receivers if receiver for use in cls.module.scopes.stored[receiver].uses]
    return all(_leaves_children(cls.module, use) for use in uses)


def _passes_children(init: ast.FunctionDef, table: Table) -> bool:
    """With no sign of a child that the stock class refuses: None, a ModuleDict, or one with a reserved name."""
    body = [node for statement in init.body for node in ast.walk(statement)]
    calls = [node for node in body if isinstance(node, ast.Call) and last_name(node.func) == "__init__"]
    if len(calls) != 1 or not calls[0].args or calls[0].keywords or _is_spread_parameter(init, calls[0].args[0]):
        return False
    labels = {node.value for node in body if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    names = set(map(last_name, body))
    return table.reserved_names.isdisjoint(labels) and "ModuleDict" not in names and not _may_list_none(body)


def _is_spread_parameter(init: ast.FunctionDef, argument: ast.expr) -> bool:
    """`*args` may be no children at all, which callers then add one by one."""
    spread = init.args.vararg
    return isinstance(argument, ast.Starred) and spread is not None and last_name(argument.value) == spread.arg


def _may_list_none(body: list[ast.AST]) -> bool:
    tests = [side for node in body if isinstance(node, ast.Compare) for side in node.comparators]
    return any(isinstance(node, ast.Constant) and node.value is None and node not in tests for node in body)


def _leaves_children(module: Module, receiver: ast.Name) -> bool:
    match module.parents[receiver]:
        case ast.Call(ast.Name("super" | "len")) | ast.For() | ast.Subscript(ctx=ast.Load()):
            return True
        case ast.Attribute(_, name, ast.Load()):
            return name in ("training", "modules", "children", "parameters", "apply")
    return False
