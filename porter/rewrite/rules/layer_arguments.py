"""Gives a layer the arguments that PyTorch takes and a stock layer refuses.

A size that may be a NumPy integer, such as `env.action_space.n`, is wrapped in `int()`. A layer that some caller in the
project gives a width of 0, a momentum above 1 or a probability of 1 becomes its helper. Where the project does not show
such a value, the layer stays stock, and raises when it is built with one.
"""

import ast
from collections.abc import Iterator

from porter.analysis.source.syntax import descendants
from porter.analysis.values import kinds
from porter.analysis.values.sizes import Numbers, NumberTracer
from porter.mapping import Row, settings
from porter.mapping.binding import parse_signature
from porter.mapping.code import marked
from porter.rewrite.calls import passed_on
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule


def _may_build_stock_layer(seen: Seen) -> bool:
    row = seen.table.get(seen.external) if seen.is_api else None
    return bool(row and row.is_layer and row.forms)


def _arguments(call: ast.Call, row: Row) -> Iterator[tuple[str, ast.expr]]:
    for name, value in zip(parse_signature(row.signature or "").positional, call.args, strict=False):
        if isinstance(value, ast.Starred):
            break
        yield name, value
    yield from ((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)


def _numbers(port: Port, node: ast.expr) -> Numbers:
    return port.inference.shared(NumberTracer).of(port.module, node)


def _is_tested(port: Port, value: ast.expr) -> bool:
    """As in `nn.Linear(width, classes) if classes > 0 else nn.Identity()`."""
    tests = [outer.test for outer in port.module.ancestors(value) if isinstance(outer, ast.If | ast.IfExp)]
    return any(ast.unparse(value) == port.source.segment(part) for test in tests for part in _expressions(test))


def _expressions(node: ast.AST) -> Iterator[ast.expr]:
    return (part for part in descendants(node) if isinstance(part, ast.Name | ast.Attribute))


def _stock_refuses(port: Port, name: str, value: ast.expr) -> bool:
    knowledge = settings("layers")
    if name in knowledge["widths"]:
        return 0 in _numbers(port, value).shown and not _is_tested(port, value)
    if name in knowledge["shares"]:
        return any(number >= 1 for number in _numbers(port, value).shown)
    return name in knowledge["windows"] and _numbers(port, value).may_be_numpy


def _needs_cast(port: Port, row: Row, count: ast.expr) -> bool:
    if port.kinds(count).shows(kinds.Array, kinds.Tensor):
        return not any("plain(" in (form.when or "") for form in row.forms)  # such forms leave it to a later one
    return _numbers(port, count).may_be_numpy


@rule(ast.Call, stage=Stage.SPECIAL, when=_may_build_stock_layer)
def port_layer_arguments(port: Port, call: ast.Call) -> None:
    row = port.row(call.func)
    assert row is not None
    arguments = list(_arguments(call, row))
    if row.helper and any(_stock_refuses(port, name, value) for name, value in arguments):
        port.replace(call, passed_on(port, call, marked(f"ms_compat.{row.helper}"), None))
        return
    for name, value in arguments:
        if name in settings("layers")["counts"] and "int" not in port.bound_names and _needs_cast(port, row, value):
            port.replace(value, f"int({port.text(value)})")
