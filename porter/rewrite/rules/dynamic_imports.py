"""`importlib.import_module("torch")` would bring PyTorch back in."""

import ast

from porter.findings import Reason
from porter.rewrite.calls import passed_on, unported
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(
    ast.Call,
    stage=Stage.SPECIAL,
    when=lambda seen: seen.external == "importlib.import_module" or seen.name == "__import__",
)
def port_import(port: Port, call: ast.Call) -> None:
    match call.args[:1]:
        case [ast.Constant(str(name))] if name.startswith("torch") and port.names.is_library(name):
            by_importlib = port.externals.get(call.func) == "importlib.import_module"
            if by_importlib or port.is_builtin(call.func, "__import__"):
                advice = "porter cannot follow an import by name; use an import statement and convert again"
                port.replace(
                    call, passed_on(port, call, unported(port, call, name, Reason.DYNAMIC_IMPORT, advice), None)
                )
