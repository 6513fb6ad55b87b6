"""`self.register_parameter("bias", None)` becomes `self.bias = None`.

In a class that derives from `nn.Sequential`, `add_module` becomes `insert_child_to_cell`, as it does in other Cells.
"""

import ast
from keyword import iskeyword

from porter.analysis.names.sequences import has_stock_sequential_base
from porter.analysis.values import kinds
from porter.mapping.schema import MODULE, SEQUENTIAL
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


def _is_own_layer(port: Port, callee: ast.Attribute, base: str) -> bool:
    """Is the receiver of a class that derives from `base`, and inherits the method?"""
    value = port.kinds(callee.value)
    classes = [layer.cls for layer in value.of(kinds.OwnLayer)]
    if not value.surely(kinds.OwnLayer) or any(cls.defines(callee.attr) for cls in classes):
        return False
    return all(cls.stock_base and cls.stock_base.name == base for cls in classes)


def _can_follow_dot(port: Port, name: str) -> bool:
    is_private = name.startswith("__")  # which Python would rename inside a class
    return name.isidentifier() and not (iskeyword(name) or is_private or name in port.table.reserved_names)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "add_module")
def port_new_child(port: Port, call: ast.Call) -> bool:
    callee = call.func
    if not isinstance(callee, ast.Attribute) or call.keywords or not _is_own_layer(port, callee, SEQUENTIAL):
        return False
    if any(has_stock_sequential_base(layer.cls, port.table) for layer in port.kinds(callee.value).of(kinds.OwnLayer)):
        return False
    port.count(call, f"{MODULE}.add_module")
    port.rename(callee, "insert_child_to_cell")
    return True


@rule(ast.Expr, stage=Stage.SPECIAL)
def port_new_parameter(port: Port, statement: ast.Expr) -> None:
    match statement.value:
        case ast.Call(
            ast.Attribute(ast.Name() as owner, "register_parameter") as callee, [ast.Constant(str(name)), value]
        ):
            if _can_follow_dot(port, name) and _is_own_layer(port, callee, MODULE):
                port.replace(statement, f"{port.text(owner)}.{name} = {port.text(value)}")
