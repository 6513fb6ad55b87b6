"""In a project that makes sparse tensors, a matrix product becomes `a @ b`, which takes sparse and dense ones.

`x.is_sparse` and `x.to_dense()` are then asked at run time. In any other project, every tensor is dense.
"""

import ast

from porter.analysis.names.mentions import Mention
from porter.analysis.values.receivers import Receiver
from porter.mapping import settings
from porter.mapping.code import TERM, UNARY, Code
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule
from porter.rewrite.rules.methods import member_row


def _makes_sparse_tensors(port: Port) -> bool:
    searches = ([Mention.ATTRIBUTE.of(name) for name in maker.split(".")] for maker in settings("sparse")["makers"])
    return any(port.names.any_file_mentions(*keys) for keys in searches)


def _is_product(seen: Seen) -> bool:
    return seen.name in settings("sparse")["products"]


@rule(ast.Call, stage=Stage.SPECIAL, when=_is_product)
def port_product(port: Port, call: ast.Call) -> None:
    operands = _operands(port, call)
    is_plain = len(operands) == 2 and not call.keywords and not any(isinstance(one, ast.Starred) for one in operands)
    if is_plain and _makes_sparse_tensors(port):
        left, right = map(port.code, operands)
        port.replace(call, Code(f"{left.within(TERM)} @ {right.within(UNARY)}", TERM))


def _operands(port: Port, call: ast.Call) -> list[ast.expr]:
    if function := port.row(call.func):
        return call.args if function.owner == "torch" else []
    if isinstance(call.func, ast.Attribute) and member_row(port, call.func)[1] is Receiver.TENSOR:
        return [call.func.value, *call.args]
    return []


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "to_dense")
def port_to_dense(port: Port, call: ast.Call) -> None:
    if isinstance(call.func, ast.Attribute) and not (call.args or call.keywords) and _makes_sparse_tensors(port):
        port.replace(call, port.helper("to_dense", port.text(call.func.value)))


@rule(ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.name == "is_sparse")
def port_is_sparse(port: Port, node: ast.Attribute) -> None:
    is_read = isinstance(node.ctx, ast.Load) and not port.module.call_of(node)
    if is_read and member_row(port, node)[0] and _makes_sparse_tensors(port):
        port.replace(node, port.helper("is_sparse", port.text(node.value)))
