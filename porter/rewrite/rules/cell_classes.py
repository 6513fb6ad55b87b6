"""A Module subclass: `forward` becomes `construct`, wherever it is defined, assigned or referred to."""

import ast
import re

from porter.analysis.names.bindings import Binding
from porter.analysis.names.classes import ClassInfo
from porter.findings import Reason
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


def cell_name(port: Port, name: str) -> str:
    return str(settings("cell")["methods"].get(name, f"{name}_" if name in port.table.reserved_names else name))


@rule(ast.ClassDef, stage=Stage.GENERAL)
def port_class(port: Port, node: ast.ClassDef) -> None:
    info = port.inference.classes.info(port.module, node)
    if not info.is_module:
        return
    if _forward_is_a_mixins(info) and node.body[0].lineno > node.lineno:
        step = port.source.indent(port.first_line(node.body[0])).removeprefix(port.source.indent(node.lineno))
        bridge = ["def construct(self, *args, **kwargs):", f"{step}return self.forward(*args, **kwargs)"]
        port.insert_below(node.body[-1], "", *bridge)
    for name, bindings in port.module.scopes.of[node].bindings.items():
        if (new_name := cell_name(port, name)) != name:
            for binding in bindings:
                if port.skipped.statements and port.skipped.holds(binding.node):
                    message = f"`{name}` is skipped in a ported class, and keeps its name; MindSpore calls `{new_name}`"
                    port.mark(binding.node, Reason.SKIPPED_METHOD, message)
                _rename(port, binding, new_name)
    if lookup := info.own_methods.get("__getattr__"):
        port.insert_above(lookup, marked("@ms_compat.without_recursion"))
    if "train" in info.own_methods:
        port.insert_lines(node.lineno, port.source.indent(node.lineno), (marked("@ms_compat.overrides_set_train"),))


def _rename(port: Port, binding: Binding, name: str) -> None:
    if isinstance(binding.node, ast.FunctionDef):
        start = port.source.span(binding.node)[0]
        if found := re.compile(r"def[\s\\]+(\w+)").search(port.source.text, start):
            port.edits.replace(*found.span(1), name)
        stores = []
    else:
        stores = [node for node, stored in port.module.scopes.stored.items() if stored is binding]
    for node in [*stores, *binding.uses]:
        if isinstance(node, ast.Name):
            port.edits.replace(*port.source.span(node), name)


def _forward_is_a_mixins(info: ClassInfo, *, inherited_only: bool = False) -> bool:
    """A plain class keeps its `forward`, since it may have heirs that are no Modules."""
    owners = [known for known in info.lineage[inherited_only:] if "forward" in known.own_methods]
    return bool(owners) and not owners[0].is_module


def _continues_into_module(port: Port, mixin: ClassInfo) -> bool:
    """Does `super().forward` in this plain class lead to a Module's?"""
    here = port.inference.classes.defined_in(port.module)
    heirs = [info for info in here if info.is_module and mixin in info.lineage]
    later = [known for heir in heirs for known in heir.lineage[heir.lineage.index(mixin) + 1 :]]
    return bool(heirs) and not any("forward" in known.own_methods and not known.is_module for known in later)


@rule(
    ast.Attribute,
    stage=Stage.GENERAL,
    after=["tensor_attributes"],
    when=lambda seen: seen.name in settings("cell")["methods"],
)
def port_reference(port: Port, node: ast.Attribute) -> bool:
    """`self.forward`, `super().forward`, `Base.forward`, and a `train` that the user's Module overrides."""
    kinds = port.kinds(node.value)
    for info in (kind.ref for kind in kinds if kind.tag == "super" and node.attr == "forward"):
        if not _forward_is_a_mixins(info, inherited_only=True) and (
            info.is_module or _continues_into_module(port, info)
        ):
            port.rename(node, "construct")
        return True
    classes = [kind.ref for kind in kinds if isinstance(kind.ref, ClassInfo)]
    stock = any(kind.tag == "api" and (row := port.table.get(kind.ref)) and row.is_layer for kind in kinds)
    if stock and port.api(node) and port.row(node):
        return False
    if stock or any(kind.tag == "module" for kind in kinds) or any(info.is_module for info in classes):
        if node.attr != "train" or any(info.method("train") for info in classes):
            port.rename(node, cell_name(port, node.attr))
    return False
