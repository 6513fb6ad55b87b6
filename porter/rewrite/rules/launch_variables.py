"""Reads `RANK`, `LOCAL_RANK`, `WORLD_SIZE` and the master's address from what `msrun` sets.

These are torchrun's variables, and msrun has other names for them.
"""

import ast

from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def _is_launch_variable(key: ast.expr) -> bool:
    return isinstance(key, ast.Constant) and key.value in _VARIABLES


def _redirect(port: Port, mapping: ast.expr, key: ast.expr) -> None:
    if port.externals.get(mapping) == "os.environ" and _is_launch_variable(key):
        port.replace(mapping, port.helper("launch_environ"))


@rule(ast.Subscript, stage=Stage.PREPARE)
def port_lookup(port: Port, node: ast.Subscript) -> None:
    if isinstance(node.ctx, ast.Load):
        _redirect(port, node.value, node.slice)


@rule(ast.Compare, stage=Stage.PREPARE)
def port_test(port: Port, node: ast.Compare) -> None:
    if isinstance(node.ops[0], ast.In | ast.NotIn):
        _redirect(port, node.comparators[0], node.left)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external in ("os.environ.get", "os.getenv"))
def port_get(port: Port, call: ast.Call) -> None:
    if not (call.args and _is_launch_variable(call.args[0])):
        return
    getter = port.helper("launch_environ") + ".get"
    if call.keywords:  # dict.get takes no `default=`
        port.replace(call, f"{getter}({port.text(call.args[0])}, {port.text(call.keywords[0].value)})")
    else:
        port.replace(call.func, getter)
