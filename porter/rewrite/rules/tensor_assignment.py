"""Assignments that a Cell or a Tensor takes differently.

A Cell refuses `self.buffer = value`, so the port registers the buffer again. `x.data = value` becomes
`ms_compat.set_data`, which keeps the tensor's history and shares the value's memory.
"""

import ast

from porter.analysis.source.syntax import children_of
from porter.analysis.storage.lineage import lineage
from porter.analysis.storage.writes import meets_a_write
from porter.analysis.values import kinds
from porter.findings import Reason
from porter.mapping.code import literal_code
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.cell_classes import cell_name


def _alternatives(value: ast.AST) -> list[ast.AST]:
    found = [value]
    for node in found:
        if isinstance(node, ast.IfExp | ast.BoolOp):
            found += children_of(node)
    return found


def _is_far_from_buffers(port: Port, target: ast.Attribute) -> bool:
    """Spares the analysis of most `self.name = value`: neither the name nor the value can be a buffer."""
    cls = port.inference.classes.around(port.module, target)
    statement = port.parents[target]
    if cls is None or getattr(target.value, "id", "") != "self" or not isinstance(statement, ast.Assign):
        return False
    if cls.stock_base and target.attr in cls.stock_base.parameters:
        return False
    if any(target.attr in known.registered or "Buffer" in known.module.attributes_by_name for known in cls.lineage):
        return False
    values = _alternatives(statement.value)
    if "register_buffer" in port.module.attributes_by_name and any(isinstance(one, ast.Name) for one in values):
        return False
    return not any(isinstance(one, ast.Attribute | ast.Subscript) for one in values)


def _may_be_buffer(port: Port, target: ast.Attribute) -> bool:
    if _is_far_from_buffers(port, target):
        return False
    if port.kinds(target).shows(kinds.Buffer):
        return True
    if port.kinds(target.value).surely(kinds.Own, kinds.Stock, kinds.Named, kinds.Parameter):
        return False
    classes = port.inference.classes.defined_in(port.module)
    return any(how == "register_buffer" for cls in classes for how, _ in cls.registered.get(target.attr, ()))


def _is_persistent_buffer(port: Port, target: ast.Attribute) -> bool:
    """Then registering it again changes nothing else."""
    owner = port.kinds(target.value)
    if not owner.surely(kinds.Own) or port.kinds(target).shows(kinds.Parameter):
        return False
    classes = [known for kind in owner.of(kinds.Own) for known in kind.cls.lineage]
    calls = [known.module.call_taking(value) for known in classes for _, value in known.registered.get(target.attr, ())]
    # A third argument is `persistent`.
    return bool(calls) and all(call and len(call.args) + len(call.keywords) == 2 for call in calls)


def _is_only_target(port: Port, node: ast.expr) -> bool:
    statement = port.parents[node]
    return isinstance(statement, ast.Assign) and statement.targets == [node]


def _as_argument(port: Port, value: ast.expr) -> str:
    is_bare_tuple = isinstance(value, ast.Tuple) and not port.source.segment(value).startswith("(")
    return f"({port.text(value)})" if is_bare_tuple else port.text(value)


def _mark_if_part_is_copied(port: Port, node: ast.Assign) -> None:
    """`p.data = flat[:4]`: MindSpore's optimizers cannot write to a view, so a Parameter gets a copy."""
    parts = [step for step in lineage(port.ownership, node.value) if isinstance(step, ast.Subscript)]
    if any(port.kinds(part.value).likely(kinds.Tensor) and meets_a_write(port.ownership, part) for part in parts):
        message = "a Parameter gets a copy of this part, so later writes to the whole tensor do not reach it"
        port.mark(node, Reason.WRITE_THROUGH_VIEW, message)


@rule(ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.is_stored)
def port_target(port: Port, node: ast.Attribute) -> None:
    """Assigning to a buffer raises, and assigning a buffer to a plain attribute registers a second one."""
    if not port.uses_torch or isinstance(port.parents[node], ast.AugAssign) or not _may_be_buffer(port, node):
        return
    if not (_is_only_target(port, node) and _is_persistent_buffer(port, node)):
        port.replace(node, f"{port.helper('torch_names', port.text(node.value))}.{cell_name(port, node.attr)}")


@rule(ast.Assign, stage=Stage.SPECIAL)
def port_statement(port: Port, node: ast.Assign) -> None:
    target = node.targets[0]
    if not (isinstance(target, ast.Attribute) and _is_only_target(port, target)):
        return
    if target.attr == "data" and port.kinds(target.value).shows(kinds.Tensor):
        _mark_if_part_is_copied(port, node)
        port.replace(node, port.helper("set_data", port.text(target.value), _as_argument(port, node.value)))
    elif port.uses_torch and _may_be_buffer(port, target) and _is_persistent_buffer(port, target):
        name = literal_code(cell_name(port, target.attr)).text
        port.replace(node, f"{port.atom(target.value)}.register_buffer({name}, {_as_argument(port, node.value)})")
