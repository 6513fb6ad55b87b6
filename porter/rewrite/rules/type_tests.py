"""Keeps tests of a layer's class true, whether the layer is a stock one or its subclass in `ms_compat`.

That covers `type(m) == nn.Conv2d`, `isinstance(m, norm_layer)`, and a `type(m)` that is kept in a variable or serves as
a key, and `isinstance(layers, list)` for a ModuleList. A test stays as it is where the source proves that none of
PyTorch's classes takes part.
"""

import ast

from porter.analysis.names.bindings import Origin, unnarrowed
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.findings import Reason
from porter.mapping.code import NOT, Code, marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.targets import has_both_forms
from porter.rewrite.usage import is_only_a_type, is_only_displayed, items_of, local_reads, subject_of_type
from porter.rewrite.values import api_type

_EQUALITIES = (ast.Eq, ast.Is, ast.In)
_INEQUALITIES = (ast.NotEq, ast.IsNot, ast.NotIn)
_LAYER_LISTS = ("torch.nn.ModuleList", "torch.nn.Sequential")
_PROTOCOLS_OF_LISTS = (
    "list",
    "List",
    "Sequence",
    "MutableSequence",
    "Iterable",
    "Collection",
    "Container",
    "Reversible",
)


@rule(ast.Compare, stage=Stage.SPECIAL)
def port_comparison(port: Port, node: ast.Compare) -> None:
    """`type(m) == nn.Conv2d`, or the other way round."""
    if not (test := _spelled_out_test(port, node)):
        return
    subject, classes = test
    call = port.helper("is_exactly", port.text(subject), *(_class_text(port, one) for one in classes))
    port.replace(node, Code(f"not {call}", NOT) if isinstance(node.ops[0], _INEQUALITIES) else Code(call))


def _spelled_out_test(port: Port, node: ast.AST) -> tuple[ast.expr, list[ast.expr]] | None:
    """The value whose class is tested, and the classes, if one of them is written as PyTorch's."""
    if not (isinstance(node, ast.Compare) and len(node.ops) == 1):
        return None
    left, right = node.left, node.comparators[0]
    for tested, wanted in ((left, right), (right, left)):
        subject = subject_of_type(port, tested)
        if subject and any(row and api_type(row) for row in map(port.row, items_of(wanted))):
            return subject, items_of(wanted)
    return None


def _class_text(port: Port, node: ast.expr) -> str:
    row = port.row(node)
    stock = api_type(row) if row else None
    return stock.text if stock else port.text(node)


@rule(ast.Call, ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.name in ("type", "__class__"))
def port_class_of(port: Port, node: ast.Call | ast.Attribute) -> None:
    subject = subject_of_type(port, node)
    if subject is None or isinstance(getattr(node, "ctx", None), ast.Store):
        return
    value = port.kinds(subject)
    is_own = value.likely(kinds.OwnLayer, kinds.OwnInstance) or last_name(subject) == "self"
    may_be_stock = value.shows(kinds.Layer) or (port.uses_torch and value.may_be(kinds.Tensor))
    if is_own or not may_be_stock:
        return
    if _meets_torch_class(port, node):
        port.replace(node, port.helper("class_of", port.text(subject)))
    if value.shows(kinds.Layer) and (call := port.module.call_of(node)) and (call.args or call.keywords):
        message = "this builds a layer of another's class; a stock MindSpore class takes other arguments and defaults"
        port.mark(node, Reason.MAY_DIFFER, message)


def _meets_torch_class(port: Port, kind: ast.AST) -> bool:
    """May this class be compared with one of PyTorch's, or be looked up among them?"""
    parent = port.parents[kind]
    if isinstance(parent, ast.Attribute) or port.module.call_of(kind) or is_only_displayed(port, kind):
        return False
    if isinstance(parent, ast.Compare):
        others = [side for side in (parent.left, *parent.comparators) if side is not kind]
        is_plain = all(_is_no_torch_class(port, one) for side in others for one in items_of(side))
        return not (is_plain or _spelled_out_test(port, parent))
    if isinstance(parent, ast.Call):
        return not port.is_builtin(
            parent.func, "str", "repr", "isinstance", "issubclass", "super", "hasattr", "getattr"
        )
    reads = None if isinstance(kind, ast.Name) else local_reads(port, kind)
    return reads is None or any(_meets_torch_class(port, read) for read in reads)


def _is_no_torch_class(port: Port, node: ast.expr) -> bool:
    """`int`, `np.ndarray`, `type(None)`, a class of the project, or a tuple of these."""
    if port.api(node):
        return False
    if isinstance(node, ast.Constant) or node in port.externals:
        return True
    if isinstance(node, ast.Name) and port.is_builtin(node, node.id):
        return True
    if subject := subject_of_type(port, node):
        return port.kinds(subject).never(kinds.Layer, kinds.Tensor) or last_name(subject) == "self"
    if isinstance(node, ast.BinOp):
        return _is_no_torch_class(port, node.left) and _is_no_torch_class(port, node.right)
    value = port.kinds(node)
    classes = value.without(kinds.Container) | value.only(kinds.Container).element()
    return classes.surely(kinds.OwnClass, kinds.Foreign)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "isinstance")
def port_isinstance(port: Port, call: ast.Call) -> None:
    """`isinstance(m, norm_layer)`: the variable holds a class from ms_compat, and `m` may be of its stock base."""
    if not (len(call.args) == 2 and port.is_builtin(call.func, "isinstance")):
        return
    subject, classes = call.args
    if any(last_name(one) in _PROTOCOLS_OF_LISTS for one in items_of(classes)) and _shows_layer_list(port, subject):
        port.replace(call.func, marked("ms_compat.is_instance"))
        return
    held = [one for one in items_of(classes) if not (_is_written_out(port, one) or _is_no_torch_class(port, one))]
    if not held:
        return
    value = port.kinds(subject)
    if value.shows(kinds.Layer) or (port.uses_torch and value.may_be(kinds.Layer)):
        port.replace(call.func, marked("ms_compat.is_instance"))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "hasattr")
def port_test_for_iteration(port: Port, call: ast.Call) -> None:
    match call.args:
        case [subject, ast.Constant("__iter__")] if _shows_layer_list(port, subject):
            port.replace(call, port.helper("is_iterable", port.text(subject)))


def _shows_layer_list(port: Port, node: ast.expr) -> bool:
    """A CellList is a `list`, and a SequentialCell is no `Iterable`. With PyTorch's it is the other way round."""
    value = port.kinds(node)
    names = [layer.api for layer in value.of(kinds.StockLayer)]
    names += [layer.cls.stock_base.name for layer in value.of(kinds.OwnLayer) if layer.cls.stock_base]
    return any(name in _LAYER_LISTS for name in names)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "issubclass")
def port_issubclass(port: Port, call: ast.Call) -> None:
    if not (port.uses_torch and len(call.args) == 2 and port.is_builtin(call.func, "issubclass")):
        return
    if not all(_is_written_out(port, one) or _is_no_torch_class(port, one) for one in items_of(call.args[1])):
        port.replace(call.func, marked("ms_compat.is_subclass"))


def _is_one_stock_class(port: Port, node: ast.AST) -> bool:
    row = port.row(node)
    return is_only_a_type(port, node) and not (row and has_both_forms(port, row))


def _is_written_out(port: Port, node: ast.AST) -> bool:
    """Does it hold only classes that the port names by their stock class?"""
    if port.api(node):
        return _is_one_stock_class(port, node)
    if isinstance(node, ast.Tuple):
        return all(_is_written_out(port, one) or _is_no_torch_class(port, one) for one in node.elts)
    if isinstance(node, ast.BinOp):
        return all(_is_written_out(port, one) or _is_no_torch_class(port, one) for one in (node.left, node.right))
    bindings = unnarrowed(port.module.scopes.reaching.get(node, ())) if isinstance(node, ast.Name) else []
    values = [one.node for one in bindings if one.origin is Origin.VALUE and not one.path]
    is_direct = all(isinstance(value, ast.Tuple) or port.api(value) for value in values)
    return bool(values) and len(values) == len(bindings) and is_direct and all(_is_spelled(port, v) for v in values)


def _is_spelled(port: Port, value: ast.AST) -> bool:
    items = value.elts if isinstance(value, ast.Tuple) else [value]
    return all(port.api(item) and _is_one_stock_class(port, item) for item in items)


@rule(ast.MatchClass, stage=Stage.PREPARE)
def mark_pattern(port: Port, pattern: ast.MatchClass) -> None:
    """`case nn.Linear(in_features=n)` would just not match a Dense."""
    row = port.row(pattern.cls)
    renamed = [name for name in pattern.kwd_attrs if row and (name in row.attributes or name in row.parameters)]
    if renamed:
        message = f"MindSpore's layer may keep `{renamed[0]}` under another name; read it in the body of the case"
        port.mark(pattern, Reason.MAY_DIFFER, message)
