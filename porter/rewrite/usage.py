"""What the code does with a value, as far as one file shows it."""

import ast

from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.mapping import settings
from porter.rewrite.port import Port

_BUILDING_TEXT = (ast.FormattedValue, ast.JoinedStr, ast.BinOp, ast.Tuple, ast.keyword, ast.IfExp)


def local_reads(port: Port, value: ast.AST) -> list[ast.Name] | None:
    """Where the value is read again, if all that takes it is a variable of a function."""
    match port.parents[value]:
        case ast.Assign([ast.Name() as target]) if port.module.function(target):
            binding = port.module.scopes.stored.get(target)
            is_local = binding and binding.scope.node is port.module.function(target)
            return binding.uses if binding and is_local else None
    return None


def is_only_displayed(port: Port, node: ast.AST) -> bool:
    """Does it go straight into a message for a person?"""
    parent = port.parents[node]
    if isinstance(parent, ast.Call) and parent.func is not node:
        name = last_name(parent.func)
        if name in settings("reflection")["text"]["displaying"] or isinstance(port.parents[parent], ast.Raise):
            return True
        return name in ("format", "str", "repr") and is_only_displayed(port, parent)
    if isinstance(parent, ast.Assert):
        return parent.msg is node
    if isinstance(parent, ast.Return):
        return getattr(port.module.function(parent), "name", "") in ("__repr__", "__str__", "extra_repr")
    return isinstance(parent, _BUILDING_TEXT) and is_only_displayed(port, parent)


def is_in_annotation(port: Port, node: ast.AST) -> bool:
    for outer in port.module.ancestors(node):
        if node in (getattr(outer, "annotation", None), getattr(outer, "returns", None)):
            return True
        if not isinstance(outer, ast.Subscript | ast.Tuple | ast.List | ast.BinOp):
            return False
        node = outer
    return False


def is_in_type_alias(port: Port, node: ast.AST) -> bool:
    """As in `Optional[HERE]`."""
    parent = port.parents[node]
    if isinstance(parent, ast.Tuple | ast.List | ast.BinOp):
        return is_in_type_alias(port, parent)
    if not (isinstance(parent, ast.Subscript) and parent.slice is node):
        return False
    return any(kind.name.startswith("typing") for kind in port.kinds(parent.value).of(kinds.Foreign))


def _is_dispatch_registration(port: Port, call: ast.Call) -> bool:
    """`function.register(HERE)`, for `functools.singledispatch`."""
    return last_name(call.func) == "register" and port.source.has("singledispatch")


def is_only_a_type(port: Port, node: ast.AST) -> bool:
    """In `isinstance(x, HERE)`, in an alias such as `Optional[HERE]`, or in a local variable that goes only there."""
    parent = port.parents[node]
    if isinstance(parent, ast.Tuple | ast.BinOp):
        return is_only_a_type(port, parent)
    if isinstance(parent, ast.MatchClass):
        return True
    if isinstance(parent, ast.Subscript):
        return is_in_type_alias(port, node)
    if isinstance(parent, ast.Call) and _is_dispatch_registration(port, parent):
        return parent.args[:1] == [node]
    if isinstance(parent, ast.Call):
        return port.is_builtin(parent.func, "isinstance", "issubclass") and parent.args[1:] == [node]
    reads = None if isinstance(node, ast.Name) and not port.api(node) else local_reads(port, node)
    return bool(reads) and all(is_only_a_type(port, read) for read in reads or ())


def subject_of_type(port: Port, node: ast.AST) -> ast.expr | None:
    """The `m` in `type(m)` or `m.__class__`."""
    match node:
        case ast.Call(callee, [subject]) if port.is_builtin(callee, "type"):
            return subject
        case ast.Attribute(subject, "__class__"):
            return subject
    return None


def items_of(node: ast.expr) -> list[ast.expr]:
    """The items of a display, or else the expression alone."""
    return node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
