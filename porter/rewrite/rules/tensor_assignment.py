"""Assignments that a Cell or a Tensor takes differently: to a buffer, and to `.data`."""

import ast

from porter.analysis.names.classes import ClassInfo
from porter.analysis.source.syntax import children_of
from porter.mapping.code import literal_code
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port
from porter.rewrite.rules.cell_classes import cell_name
from porter.rewrite.rules.in_place import warn_if_view


def _is_far_from_buffers(port: Port, target: ast.Attribute) -> bool:
    """Spares the analysis of most `self.name = value`: neither the name nor the value can be a buffer."""
    info = port.inference.classes.around(port.module, target)
    statement = port.parents[target]
    if info is None or getattr(target.value, "id", "") != "self" or not isinstance(statement, ast.Assign):
        return False
    if info.stock_base and target.attr in info.stock_base.parameters:
        return False
    if any(target.attr in known.registered or "Buffer" in known.module.attributes_by_name for known in info.lineage):
        return False
    values: list[ast.AST] = [statement.value]
    for value in values:
        values += children_of(value) if isinstance(value, ast.IfExp | ast.BoolOp) else []
    is_handed_in = "register_buffer" in port.module.attributes_by_name and any(type(v) is ast.Name for v in values)
    return not is_handed_in and not any(isinstance(value, ast.Attribute | ast.Subscript) for value in values)


def _may_be_buffer(port: Port, target: ast.Attribute) -> bool:
    if _is_far_from_buffers(port, target):
        return False
    if any(kind.ref == "buffer" for kind in port.kinds(target)):
        return True
    if "unknown" not in port.tags(target.value) and all(kind.ref for kind in port.kinds(target.value)):
        return False
    here: list[ClassInfo] = port.inference.classes.defined_in(port.module)
    return any(how == "register_buffer" for info in here for how, _ in info.registered.get(target.attr, ()))


def _registers_plainly(port: Port, target: ast.Attribute) -> bool:
    """Is it surely a persistent buffer, so that registering it again changes nothing else?"""
    owners = [kind.ref for kind in port.kinds(target.value)]
    if not all(isinstance(info, ClassInfo) for info in owners) or any(k.ref == "parameter" for k in port.kinds(target)):
        return False
    classes = [known for info in owners for known in info.lineage]
    calls = [known.module.call_taking(value) for known in classes for _, value in known.registered.get(target.attr, ())]
    return bool(calls) and all(call and len(call.args) + len(call.keywords) == 2 for call in calls)


def _is_only_target(port: Port, node: ast.expr) -> bool:
    statement = port.parents[node]
    return isinstance(statement, ast.Assign) and statement.targets == [node]


@when(lambda seen: seen.is_stored)
def port_attribute(port: Port, node: ast.Attribute) -> None:
    """Assigning to a buffer raises, and assigning a buffer to a plain attribute registers a second one."""
    if not port.uses_torch or isinstance(port.parents[node], ast.AugAssign):
        return
    if _may_be_buffer(port, node) and not (_is_only_target(port, node) and _registers_plainly(port, node)):
        port.replace(node, f"{port.helper('torch_names', port.text(node.value))}.{cell_name(port, node.attr)}")


def port_index(port: Port, node: ast.Subscript) -> None:
    if not (port.uses_torch and isinstance(node.ctx, ast.Store)):
        return
    if port.aliasing.is_detached(node.value) and not port.aliasing.is_fresh(node.value):
        port.replace(node.value, port.helper("writable", port.text(node.value)))
    else:
        warn_if_view(port, node, node.value)


def port_statement(port: Port, node: ast.Assign) -> None:
    target = node.targets[0]
    if not (port.uses_torch and isinstance(target, ast.Attribute) and _is_only_target(port, target)):
        return
    if target.attr == "data" and "tensor" in port.tags(target.value):
        port.replace(node, port.helper("set_data", port.text(target.value), _as_argument(port, node.value)))
    elif _may_be_buffer(port, target) and _registers_plainly(port, target):
        name = literal_code(cell_name(port, target.attr)).text
        port.replace(node, f"{port.atom(target.value)}.register_buffer({name}, {_as_argument(port, node.value)})")


def _as_argument(port: Port, value: ast.expr) -> str:
    is_bare_tuple = isinstance(value, ast.Tuple) and not port.source.segment(value).startswith("(")
    return f"({port.text(value)})" if is_bare_tuple else port.text(value)


RULES = {ast.Attribute: port_attribute, ast.Subscript: port_index, ast.Assign: port_statement}
