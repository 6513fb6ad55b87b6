"""`tensor * array`: PyTorch takes a NumPy operand. MindSpore raises, or lets NumPy compute a result without a gradient.

The operand goes through `ms_compat.from_array` wherever it can be traced to NumPy, through any file of the project.
A single number such as `np.sqrt(2)` goes through `float`.
`np.exp(tensor)` gives a tensor in PyTorch and an array in MindSpore, so the port makes it one again.
"""

import ast

from porter.analysis.names.mentions import USES_ARRAYS
from porter.analysis.values import kinds
from porter.analysis.values.calls import keeps_tensors
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_FLOAT_FUNCTIONS = frozenset(f"numpy.{name}" for name in ("sqrt", "exp", "log", "log2", "log10", "sin", "cos"))


@rule(ast.BinOp, stage=Stage.PREPARE)
def port_operation(port: Port, node: ast.BinOp) -> None:
    if ast.Constant in (type(node.left), type(node.right)) or not port.uses_torch:
        return
    if not port.names.any_file_mentions(USES_ARRAYS):
        return
    right = port.kinds(node.right)
    if right.shows(kinds.Array):
        if _is_tensor(port.kinds(node.left)):
            _convert(port, node.right)
    elif _is_tensor(right) and port.kinds(node.left).shows(kinds.Array):
        _convert(port, node.left)


def _convert(port: Port, operand: ast.expr) -> None:
    if _is_float_of_numbers(port, operand) and "float" not in port.bound_names:
        port.replace(operand, f"float({port.text(operand)})")
    else:
        port.replace(operand, port.helper("from_array", port.text(operand)))


def _is_float_of_numbers(port: Port, node: ast.expr) -> bool:
    """As `np.sqrt(2 / np.pi)` is."""
    match node:
        case ast.Call(callee, [number], []) if port.externals.get(callee) in _FLOAT_FUNCTIONS:
            return port.kinds(number).surely(kinds.Int, kinds.Float) or _is_float_of_numbers(port, number)
    return False


def _is_tensor(value: kinds.Value) -> bool:
    """Code that also takes arrays there, as `xywh2xyxy` does, must go on giving arrays for them."""
    return value.shows(kinds.Tensor) and not value.shows(kinds.Array)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: keeps_tensors(seen.external))
def port_numpy_function(port: Port, call: ast.Call) -> None:
    taker = port.module.call_taking(call)
    leaves_the_project = taker and taker.func in port.externals and not port.api(taker.func)  # as to `plt.imshow`
    is_passed_on = taker and keeps_tensors(port.externals.get(taker.func, ""))
    if call.args and port.kinds(call.args[0]).surely(kinds.Tensor) and (is_passed_on or not leaves_the_project):
        port.replace(call.args[0], f"{port.atom(call.args[0])}.asnumpy()")
        port.replace(call, f"{marked('ms.tensor')}({port.text(call)})")


@rule(ast.Subscript, stage=Stage.PREPARE)
def port_child_index(port: Port, node: ast.Subscript) -> None:
    """A container of layers takes no NumPy integer either."""
    if isinstance(node.slice, ast.Constant | ast.Slice | ast.Tuple) or not port.uses_torch:
        return
    if not port.names.any_file_mentions(USES_ARRAYS):
        return
    if port.kinds(node.value).shows(kinds.Layer) and port.kinds(node.slice).shows(kinds.Array):
        _convert(port, node.slice)


@rule(ast.BinOp, stage=Stage.PREPARE)
def port_repeated_list(port: Port, node: ast.BinOp) -> None:
    """`[label] * count`, where the count is a tensor."""
    if not isinstance(node.op, ast.Mult):
        return
    for items, count in ((node.left, node.right), (node.right, node.left)):
        if isinstance(items, ast.List) and port.kinds(count).shows(kinds.Tensor):
            port.replace(count, f"int({port.text(count)})")
