"""`isinstance(m, torch.jit.ScriptModule)` never holds. Only as a base class does that name become `nn.Cell`."""

import ast

from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(
    ast.Name,
    ast.Attribute,
    stage=Stage.SPECIAL,
    when=lambda seen: seen.external == "torch.jit.ScriptModule",
    before=["api_names"],
)
def port_script_test(port: Port, node: ast.expr) -> None:
    classes = port.parents[node] if isinstance(port.parents[node], ast.Tuple) else node
    call = port.parents[classes]
    if isinstance(call, ast.Call) and port.is_builtin(call.func, "isinstance") and call.args[1:] == [classes]:
        port.replace(node, "()")
