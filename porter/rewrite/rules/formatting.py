"""`f"{loss:.4f}"`: a MindSpore tensor takes no format."""

import ast
import string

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


def port_format_call(port: Port, call: ast.Call) -> None:
    match call.func:
        case ast.Attribute(ast.Constant(str(pattern)), "format") if "{:" in pattern:
            specs = [spec for _, name, spec, _ in string.Formatter().parse(pattern) if name == ""]
            for spec, argument in zip(specs, call.args, strict=False):
                if spec and not isinstance(argument, ast.Starred):
                    _as_number(port, argument)


RULES = {ast.FormattedValue: port_field, ast.Call: port_format_call}
