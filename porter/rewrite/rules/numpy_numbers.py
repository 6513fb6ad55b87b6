"""A NumPy number as an axis, a count or a fill value becomes a Python number.

PyTorch's functions take `np.int64(1)` or the result of `np.prod(shape)`; many of MindSpore's raise.
"""

import ast

from porter.analysis.values import kinds
from porter.mapping import Row, settings
from porter.mapping.binding import parse_signature
from porter.mapping.code import TERNARY
from porter.mapping.schema import TENSOR
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.is_api or seen.name in seen.table.member_names)
def port_arguments(port: Port, call: ast.Call) -> None:
    if not (call.args or call.keywords) or not _imports_arrays(port):
        return
    row = _function_row(port, call)
    if row is None:
        return
    signature = parse_signature(row.signature or "")
    named = [*zip(signature.positional, call.args, strict=False)]
    named += [(keyword.arg or "", keyword.value) for keyword in call.keywords]
    for name, argument in named:
        if name in settings("numbers")["numpy_numbers"]["parameters"] and _holds_numpy(port, argument):
            port.replace(argument, port.helper("python_numbers", port.code(argument).within(TERNARY)))


def _imports_arrays(port: Port) -> bool:
    """Spares the analysis of every argument in most files."""
    facts = port.module.facts
    if "imports arrays" not in facts:
        facts["imports arrays"] = port.source.has("numpy")
    return bool(facts["imports arrays"])


def _function_row(port: Port, call: ast.Call) -> Row | None:
    row = port.row(call.func)
    if row is None and isinstance(call.func, ast.Attribute) and port.kinds(call.func.value).likely(kinds.Tensor):
        row = port.table.member(TENSOR, call.func.attr)
    topics = tuple(settings("numbers")["numpy_numbers"]["topics"])
    return row if row and row.topic.startswith(topics) else None


def _holds_numpy(port: Port, argument: ast.expr) -> bool:
    if isinstance(argument, ast.Starred):
        return False
    value = port.kinds(argument)
    return value.shows(kinds.Array) or value.only(kinds.Sequence).element().shows(kinds.Array)
