"""Answers questions about `torch.__version__` for the release that the table follows.

A comparison with a literal version is decided at once. A message shows MindSpore's version. Anything else reads
`ms_compat.TORCH_VERSION`, which compares as a version, as PyTorch's does. `importlib.metadata.version` of torch, or of
a library that needs it, answers for the port.
"""

import ast
import operator
import re
from collections.abc import Callable

from porter.analysis.source.syntax import last_name
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.usage import is_only_displayed

Release = tuple[int, ...]

_API = "torch.__version__"
_PARSERS = ("parse", "parse_version", "Version", "LooseVersion", "StrictVersion", "TorchVersion")
_COMPARISONS: dict[type[ast.cmpop], Callable[[Release, Release], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def _is_version(port: Port, node: ast.AST) -> bool:
    row = port.row(node)
    return row is not None and row.name == _API


@rule(
    ast.Name,
    ast.Attribute,
    stage=Stage.SPECIAL,
    when=lambda seen: seen.is_api and seen.external.endswith(".__version__"),
    before=["api_names"],
)
def port_version(port: Port, node: ast.Name | ast.Attribute) -> None:
    if _is_version(port, node) and isinstance(node.ctx, ast.Load):
        port.count(node, _API)
        port.replace(node, marked("ms.__version__" if is_only_displayed(port, node) else "ms_compat.TORCH_VERSION"))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external == "importlib.metadata.version")
def port_installed_version(port: Port, call: ast.Call) -> None:
    match call.args:
        case [ast.Constant(str(name))] if name == "torch" or name in settings("libraries")["needs_torch"]:
            port.replace(call.func, marked("ms_compat.package_version"))


@rule(ast.Compare, stage=Stage.SPECIAL)
def decide_comparison(port: Port, node: ast.Compare) -> None:
    sides = _unparsed(node.left), _unparsed(node.comparators[0])
    if not any(_is_version(port, side) for side in sides):
        return
    compare = _COMPARISONS.get(type(node.ops[0]))
    left, right = (_release(port, side) for side in sides)
    if compare and left and right and len(node.ops) == 1:
        port.replace(node, str(compare(left, right)))


def _unparsed(node: ast.expr) -> ast.expr:
    """The `text` in `version.parse(text)`."""
    if isinstance(node, ast.Call) and len(node.args) == 1 and last_name(node.func) in _PARSERS:
        return node.args[0]
    return node


def _release(port: Port, node: ast.expr) -> Release | None:
    """Three numbers; None for a version with more to it, such as "2.1.0a0"."""
    text = settings("reflection")["torch_version"] if _is_version(port, node) else getattr(node, "value", None)
    if not (isinstance(text, str) and re.fullmatch(r"\d+(\.\d+){0,2}", text)):
        return None
    return (*map(int, text.split(".")), 0, 0)[:3]
