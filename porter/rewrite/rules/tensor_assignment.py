"""Assignments that a Cell or a Tensor takes differently: to a buffer, and to `.data`."""

import ast

from porter.analysis.classes import ClassInfo
from porter.mapping.code import ATOM, literal_code
from porter.rewrite.port import Port
from porter.rewrite.rules.cell_classes import cell_name
from porter.rewrite.rules.in_place import warn_if_view


def _may_be_buffer(port: Port, target: ast.Attribute) -> bool:
    if any(kind.ref == "buffer" for kind in port.kinds(target)):
        return True
    if "unknown" not in port.tags(target.value) and all(kind.ref for kind in port.kinds(target.value)):
        return False
    here: list[ClassInfo] = port.inference.classes.defined_in(port.module)
    return any(how == "register_buffer" for info in here for how, _ in info.registered.get(target.attr, ()))


def port_target(port: Port, node: ast.Attribute) -> None:
    """Assigning to a buffer raises, and assigning a buffer to a plain attribute registers a second one."""
    statement = port.parents[node]
    if not isinstance(node.ctx, ast.Store) or isinstance(statement, ast.AugAssign) or not port.uses_torch:
        return
    if node.attr == "data" and "tensor" in port.tags(node.value):
        if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
            port.settled.add(node)
    elif _may_be_buffer(port, node):
        name = cell_name(port, node.attr)
        port.replace(node, f"{port.helper('torch_names', port.text(node.value))}.{name}")


def port_statement(port: Port, node: ast.Assign) -> None:
    target = node.targets[0]
    if isinstance(target, ast.Subscript):
        warn_if_view(port, node, target.value)
    if len(node.targets) != 1 or not isinstance(target, ast.Attribute) or target not in port.settled:
        return
    bare_tuple = isinstance(node.value, ast.Tuple) and not port.source.segment(node.value).startswith("(")
    value = f"({port.text(node.value)})" if bare_tuple else port.text(node.value)
    if target.attr == "data" and "tensor" in port.tags(target.value):
        port.replace(node, port.helper("set_data", port.text(target.value), value))
    elif _is_persistent_buffer(port, target):
        name = literal_code(cell_name(port, target.attr)).text
        port.replace(node, f"{port.code(target.value).within(ATOM)}.register_buffer({name}, {value})")


def _is_persistent_buffer(port: Port, target: ast.Attribute) -> bool:
    """Registering it again is the native form, where that surely changes nothing else."""
    owners = [kind.ref for kind in port.kinds(target.value)]
    if not all(isinstance(info, ClassInfo) for info in owners):
        return False
    ways = [one for info in owners for known in info.lineage for one in known.registered.get(target.attr, ())]
    calls = [
        known.module.call_taking(value)
        for info in owners
        for known in info.lineage
        for _, value in known.registered.get(target.attr, ())
    ]
    plain = all(call and len(call.args) + len(call.keywords) == 2 for call in calls)
    return bool(ways) and plain and all(kind.ref != "parameter" for kind in port.kinds(target))


RULES = {ast.Attribute: port_target, ast.Assign: port_statement}
