"""Operators that mean something else on MindSpore's tensors, or raise: `~`, shifts, and complex arithmetic."""

import ast
import re

from porter.analysis.values.contents import traits
from porter.mapping import settings
from porter.mapping.code import TERNARY, literal_code
from porter.rewrite.port import Port

_SHIFTS = {ast.LShift: "bitwise_left_shift", ast.RShift: "bitwise_right_shift"}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_BYTE_MASKS = re.compile(r"\.byte\(|ByteTensor|torch\.uint8")  # they travel further than the analysis follows


def _shows(port: Port, node: ast.expr, dtype: str) -> bool:
    return dtype in traits(port.inference, port.module, node)


def _mentions_complex(port: Port) -> bool:
    """Spares the analysis in nearly every file."""
    facts = port.module.facts
    if "mentions complex" not in facts:
        imported = (alias.name for statement in port.module.scopes.imports for alias in statement.names)
        has_word = not {*port.module.attributes_by_name, *imported}.isdisjoint(settings("contents")["gives"]["complex"])
        facts["mentions complex"] = has_word or re.search(r"[jJ](?<=[\d.].)\b", port.source.text)
    return port.uses_torch and bool(facts["mentions complex"])


def port_inversion(port: Port, node: ast.UnaryOp) -> None:
    if not (isinstance(node.op, ast.Invert) and port.uses_torch):
        return
    tags, shown = port.tags(node.operand), traits(port.inference, port.module, node.operand)
    may_be_bytes = shown != {"bool"} and tags & {"tensor", "unknown"} and _BYTE_MASKS.search(port.source.text)
    if may_be_bytes or ("tensor" in tags and "int" in shown):
        port.replace(node, port.helper("bitwise_not", port.code(node.operand).within(TERNARY)))


def port_operation(port: Port, node: ast.BinOp) -> None:
    sides, operator = (node.left, node.right), type(node.op)
    may_be_complex = operator in _ARITHMETIC and _mentions_complex(port)
    if not (operator in _SHIFTS or may_be_complex) or not any("tensor" in port.tags(side) for side in sides):
        return
    left, right = (port.code(side).within(TERNARY) for side in sides)
    if operator in _SHIFTS:
        port.replace(node, port.helper(_SHIFTS[operator], left, right))
    elif any(_shows(port, side, "complex") for side in sides):
        port.replace(node, port.helper("complex_arithmetic", left, literal_code(_ARITHMETIC[operator]).text, right))


RULES = {ast.UnaryOp: port_inversion, ast.BinOp: port_operation}
