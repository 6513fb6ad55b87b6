"""A MindSpore tensor takes no format, so `f"{loss:.4f}"` and `"{:.4f}".format(loss)` get the number out of it."""

import ast
import itertools
import re
import string

from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.mapping.code import TERNARY
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


def _as_number(port: Port, node: ast.expr) -> None:
    value = port.kinds(node)
    if value.surely(kinds.Tensor):
        port.replace(node, f"{port.atom(node)}.item()")
    elif value.shows(kinds.Tensor):
        port.replace(node, port.helper("plain_number", port.text(node)))


@rule(ast.FormattedValue, stage=Stage.PREPARE)
def port_field(port: Port, node: ast.FormattedValue) -> None:
    has_conversion = node.conversion != -1  # such as !r, which makes it text first
    if node.format_spec is not None and not has_conversion:
        _as_number(port, node.value)


@rule(ast.Call, stage=Stage.GENERAL, after=["methods"], when=lambda seen: seen.name == "format")
def port_format_call(port: Port, call: ast.Call) -> None:
    if not isinstance(call.func, ast.Attribute):
        return
    given = {str(number): value for number, value in enumerate(call.args)}
    given |= {keyword.arg or "**": keyword.value for keyword in call.keywords}
    match call.func.value:
        case ast.Constant(str(pattern)):
            fields = _formatted_fields(pattern)
            if not (port.uses_torch and any(_may_hide_tensor(port, field, given) for field in fields)):
                _port_arguments(port, [given[field] for field in dict.fromkeys(fields) if field in given])
                return
        case _:
            has_tensor = any(port.kinds(value).shows(kinds.Tensor) for value in given.values())
            if not (port.uses_torch and (has_tensor or _spreads_object(given))):
                return
    _format_by_helper(port, call, call.func)


def _port_arguments(port: Port, arguments: list[ast.expr]) -> None:
    for argument in arguments:
        if not isinstance(argument, ast.Starred):
            _as_number(port, argument)


def _formatted_fields(pattern: str) -> list[str]:
    """The fields that have a format, with a number for each `{}`."""
    try:
        parts = list(string.Formatter().parse(pattern))
    except ValueError:
        return []
    numbers = itertools.count()
    fields = []
    for _, name, spec, conversion in parts:
        if name is None:
            continue
        if name[:1] in ("", ".", "["):
            name = f"{next(numbers)}{name}"
        if spec and not conversion:
            fields.append(name)
    return fields


def _spreads_object(given: dict[str, ast.expr]) -> bool:
    """As in `.format(**vars(self))`."""
    spread = given.get("**")
    if spread is None:
        return False
    return last_name(spread.func if isinstance(spread, ast.Call) else spread) in ("__dict__", "vars")


def _may_hide_tensor(port: Port, field: str, given: dict[str, ast.expr]) -> bool:
    """A field such as `{meter.avg:.3f}` formats a value that is no argument itself."""
    if _spreads_object(given):
        return True
    root = re.split(r"[.\[]", field)[0]
    if root == field or root not in given:
        return False
    return not port.kinds(given[root]).surely(kinds.Number, kinds.Str, kinds.Null, kinds.Array)


def _format_by_helper(port: Port, call: ast.Call, callee: ast.Attribute) -> None:
    """The arguments keep their layout."""
    opening = port.source.text.index("(", port.source.span(callee)[1]) + 1
    arguments = port.edits.text(opening, port.source.span(call)[1])
    gap = "" if port.source.text[opening].isspace() else " "
    pattern = port.code(callee.value).within(TERNARY)
    port.replace(call, f"{port.helper('formatted').removesuffix(')')}{pattern},{gap}{arguments}")


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.name == "format" and not seen.external)
def port_builtin(port: Port, call: ast.Call) -> None:
    if port.is_builtin(call.func, "format") and len(call.args) == 2:
        _as_number(port, call.args[0])
