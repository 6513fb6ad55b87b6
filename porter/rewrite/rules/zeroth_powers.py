"""`x ** i` in a loop from 0 becomes `ms_compat.power(x, i)`, since MindSpore's gradient of `0 ** 0` is NaN."""

import ast

from porter.analysis.names.bindings import EACH
from porter.analysis.source.syntax import last_name
from porter.analysis.storage.lineage import lineage
from porter.analysis.storage.variables import bindings_at
from porter.analysis.training.history import gradient_block
from porter.analysis.values import kinds
from porter.mapping.binding import literal_of
from porter.mapping.code import TERNARY
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


def _counts_from_zero(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or last_name(node.func) not in ("range", "arange") or not node.args:
        return False
    return len(node.args) == 1 or literal_of(node.args[0]) == 0


def _shows_zero(port: Port, exponent: ast.expr) -> bool:
    if isinstance(exponent, ast.Constant):
        return exponent.value == 0
    if isinstance(exponent, ast.Name):
        counters = (one.node for one in bindings_at(port.module, exponent) if one.path == (EACH,))
        if any(map(_counts_from_zero, counters)):
            return True
    return port.source.has("arange") and any(map(_counts_from_zero, lineage(port.ownership, exponent)))


def _port(port: Port, node: ast.expr, base: ast.expr, exponent: ast.expr) -> None:
    if isinstance(base, ast.Constant) or not _shows_zero(port, exponent):
        return
    if port.kinds(base).shows(kinds.Tensor) and not gradient_block(port.names, port.module, node):
        port.replace(node, port.helper("power", *(port.code(side).within(TERNARY) for side in (base, exponent))))


@rule(ast.BinOp, stage=Stage.SPECIAL, before=["float64_numbers"])
def port_operator(port: Port, node: ast.BinOp) -> None:
    if isinstance(node.op, ast.Pow):
        _port(port, node, node.left, node.right)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "pow" and (seen.is_api or not seen.external))
def port_function(port: Port, call: ast.Call) -> None:
    is_method = isinstance(call.func, ast.Attribute) and not port.api(call.func)
    operands = [call.func.value, *call.args] if is_method and isinstance(call.func, ast.Attribute) else call.args
    if len(operands) == 2 and not call.keywords:
        _port(port, call, *operands)
