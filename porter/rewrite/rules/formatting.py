"""`f"{loss:.4f}"`: a MindSpore tensor takes no format."""

import ast
import itertools
import re
import string

from porter.analysis.source.syntax import last_name
from porter.mapping.code import TERNARY
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port


def _as_number(port: Port, node: ast.expr) -> None:
    found = port.tags(node)
    if found == {"tensor"}:
        port.replace(node, f"{port.atom(node)}.item()")
    elif "tensor" in found:
        port.replace(node, port.helper("plain_number", port.text(node)))


def port_field(port: Port, node: ast.FormattedValue) -> None:
    if node.format_spec is not None and node.conversion == -1:
        _as_number(port, node.value)


def _formatted_fields(pattern: str) -> list[str]:
    """The fields that have a format, with a number for each `{}`."""
    numbers = map(str, itertools.count())
    try:
        fields = [(name, spec, conversion) for _, name, spec, conversion in string.Formatter().parse(pattern)]
    except ValueError:
        return []
    numbered = [(next(numbers) + n if n[:1] in ("", ".", "[") else n, s, c) for n, s, c in fields if n is not None]
    return [name for name, spec, conversion in numbered if spec and not conversion]


def _may_hold_tensor(port: Port, node: ast.expr) -> bool:
    return not port.tags(node) <= {"int", "float", "bool", "str", "none", "array", "shape"}


@when(lambda seen: seen.name == "format")
def port_format_call(port: Port, call: ast.Call) -> None:
    if not isinstance(call.func, ast.Attribute) or call in port.settled:
        return
    given = {str(n): value for n, value in enumerate(call.args)} | {k.arg or "**": k.value for k in call.keywords}
    spreads_object = "**" in given and last_name(getattr(given["**"], "func", given["**"])) in ("__dict__", "vars")
    if isinstance(call.func.value, ast.Constant) and isinstance(call.func.value.value, str):
        fields = _formatted_fields(call.func.value.value)
        roots = {field: re.split(r"[.\[]", field)[0] for field in fields}
        holders = [given[root] for field, root in roots.items() if field != root and root in given]
        is_hidden = any(_may_hold_tensor(port, holder) for holder in holders) or (spreads_object and bool(fields))
        if not (is_hidden and port.uses_torch):
            for value in (given[field] for field in roots if field in given):
                if not isinstance(value, ast.Starred):
                    _as_number(port, value)
            return
    elif not (port.uses_torch and (spreads_object or any("tensor" in port.tags(value) for value in given.values()))):
        return
    # The arguments keep their layout.
    middle, end = port.source.span(call.func)[1], port.source.span(call)[1]
    opening = port.source.text.index("(", middle) + 1
    gap = "" if port.source.text[opening].isspace() else " "
    pattern, rest = port.code(call.func.value).within(TERNARY), port.edits.text(opening, end)
    port.replace(call, f"{port.helper('formatted').removesuffix(')')}{pattern},{gap}{rest}")


RULES = {ast.FormattedValue: port_field, ast.Call: port_format_call}
