"""A call's arguments, described for the table's conditions and templates."""

import ast

from porter.analysis.numbers.proofs import PROOFS
from porter.analysis.source.syntax import descendants
from porter.analysis.values.contents import contents_of
from porter.mapping.binding import Argument, literal_of
from porter.mapping.code import Code, marked
from porter.mapping.schema import TENSOR
from porter.mapping.value import DTYPE
from porter.rewrite.layout import written_arguments
from porter.rewrite.port import Port

_HARMLESS_BUILTINS = ("len", "int", "float", "bool", "min", "max", "abs", "round", "list", "tuple", "range", "sum")
_EFFECTS = frozenset({ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await})
_PYTHON_DTYPES = {"bool": "ms.bool_", "int": "ms.int64", "float": "ms.float64"}


def is_simple(node: ast.AST) -> bool:
    """Short and cheap enough to write twice."""
    if type(node) is ast.Name or type(node) is ast.Constant:
        return True
    match node:
        case ast.Attribute(value) | ast.UnaryOp(_, value) | ast.Subscript(value, ast.Constant() | ast.Name()):
            return is_simple(value)
        case ast.Subscript(value, ast.UnaryOp(_, ast.Constant())):
            return is_simple(value)
        case ast.Tuple(items) | ast.List(items):
            return all(map(is_simple, items))
    return False


def is_pure(port: Port, node: ast.AST) -> bool:
    """Evaluating it earlier, later or not at all changes nothing but the random stream."""
    for inner in descendants(node):
        if type(inner) in _EFFECTS:
            return False
        if isinstance(inner, ast.Call) and not port.is_builtin(inner.func, *_HARMLESS_BUILTINS):
            row = port.row(inner.func)
            if row is None and isinstance(inner.func, ast.Attribute):
                row = port.table.member(TENSOR, inner.func.attr)
            if row is None or row.name.endswith("_"):
                return False
    return True


def describe(port: Port, node: ast.expr, position: int | None = -1, keyword: str | None = None) -> Argument:
    is_display = isinstance(node, ast.Tuple | ast.List) and not any(isinstance(i, ast.Starred) for i in node.elts)
    simple = is_simple(node)
    pure = simple or is_pure(port, node)
    return Argument(
        port.code(node),
        literal_of(node),
        lambda: port.kinds(node),
        [describe(port, item, position) for item in getattr(node, "elts", ())] if is_display else None,
        keyword,
        position,
        simple=simple,
        pure=pure,
        node=node,
        proves=lambda name: PROOFS[name](port.inference, port.module, node),
        contents=lambda: contents_of(port.inference, port.module, node),
    )


def call_arguments(port: Port, call: ast.Call) -> list[Argument]:
    found = []
    for position, node in enumerate(written_arguments(call)):
        if isinstance(node, ast.keyword):
            argument = describe(port, node.value, position, node.arg or "**")
            argument.starred = node.arg is None
            if node.arg == "dtype" and port.is_builtin(node.value, *_PYTHON_DTYPES):
                argument.code = Code(marked(_PYTHON_DTYPES[ast.unparse(node.value)]))
                argument.kinds = lambda: DTYPE
        else:
            argument = describe(port, node.value if isinstance(node, ast.Starred) else node, position)
            argument.starred = isinstance(node, ast.Starred)
        found.append(argument)
    return found
