"""Reading one of torchrun's variables, such as `os.environ["RANK"]`: msrun sets them under other names."""

import ast

from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def _redirect(port: Port, source: ast.expr, key: ast.expr) -> None:
    if isinstance(key, ast.Constant) and key.value in _VARIABLES:
        target = port.externals.get(source)
        if target == "os.environ":
            port.replace(source, port.helper("launch_environ"))
        elif target in ("os.environ.get", "os.getenv"):
            port.replace(source, port.helper("launch_environ") + ".get")


@rule(ast.Subscript, stage=Stage.PREPARE)
def port_lookup(port: Port, node: ast.Subscript) -> None:
    if isinstance(node.ctx, ast.Load):
        _redirect(port, node.value, node.slice)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external.startswith("os."))
def port_call(port: Port, call: ast.Call) -> None:
    if call.args:
        _redirect(port, call.func, call.args[0])
        if port.is_rewritten(call.func) and port.text(call.func).endswith("launch_environ().get") and call.keywords:
            arguments = [call.args[0], call.keywords[0].value]  # dict.get takes no `default=`
            port.replace(call, f"{port.text(call.func)}({', '.join(map(port.text, arguments))})")


@rule(ast.Compare, stage=Stage.PREPARE)
def port_test(port: Port, node: ast.Compare) -> None:
    if isinstance(node.ops[0], ast.In | ast.NotIn):
        _redirect(port, node.comparators[0], node.left)
