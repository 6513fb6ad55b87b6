"""Renames the methods of a Module subclass: `forward` becomes `construct`, and `train` becomes `set_train`.

That holds wherever they are defined, assigned or referred to. A plain mixin keeps its `forward`, since it may have
heirs that are no Modules, and a Module that inherits it gets it as its `construct` too.
"""

import ast
import re

from porter.analysis.names.bindings import Binding
from porter.analysis.names.classes import ClassInfo
from porter.analysis.values import kinds
from porter.findings import Reason
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule
from porter.rewrite.usage import subject_of_type

_DEFINED_NAME = re.compile(r"def[\s\\]+(\w+)")


def cell_name(port: Port, name: str) -> str:
    """What a member of a Module is called on a Cell."""
    if name in settings("cell")["methods"]:
        return str(settings("cell")["methods"][name])
    return f"{name}_" if name in port.table.reserved_names else name


@rule(ast.ClassDef, stage=Stage.GENERAL)
def port_class(port: Port, node: ast.ClassDef) -> None:
    info = port.inference.classes.info(port.module, node)
    if not info.is_module:
        return
    if _forward_is_a_mixins(info.lineage):
        _add_construct(port, node)
    for name, bindings in port.module.scopes.of[node].bindings.items():
        new_name = cell_name(port, name)
        if new_name != name:
            for binding in bindings:
                _rename(port, binding, new_name)
    if lookup := info.own_methods.get("__getattr__"):
        port.insert_above(lookup, marked("@ms_compat.without_recursion"))
    if "__getstate__" in info.own_methods or "__setstate__" in info.own_methods:
        port.insert_lines(node.lineno, port.source.indent(node.lineno), (marked("@ms_compat.pickles_as_module"),))
    if "train" in info.own_methods:
        port.insert_lines(node.lineno, port.source.indent(node.lineno), (marked("@ms_compat.overrides_set_train"),))


def _forward_is_a_mixins(lineage: list[ClassInfo]) -> bool:
    owner = next((info for info in lineage if "forward" in info.own_methods), None)
    return owner is not None and not owner.is_module


def _gives_forward(port: Port, node: ast.ClassDef, base: ast.expr) -> bool:
    """Is this base the very class whose `forward` the Module inherits?"""
    owner = next(
        info for info in port.inference.classes.info(port.module, node).lineage if "forward" in info.own_methods
    )
    value = port.kinds(base)
    return value.surely(kinds.OwnClass) and all(kind.cls is owner for kind in value.of(kinds.OwnClass))


def _add_construct(port: Port, node: ast.ClassDef) -> None:
    """By assignment where the mixin can be named, so that `inspect.signature` still shows the parameters."""
    mixin = next((base for base in node.bases if _gives_forward(port, node, base)), None)
    assignment = mixin and f"construct = {port.source.segment(mixin)}.forward"
    first = node.body[0]
    if port.source.text[: port.source.span(first)[0]].rstrip(" \t").endswith(":"):  # `class Net(Mixin, Base): ...`
        assignment = assignment or "construct = lambda self, *args, **kwargs: self.forward(*args, **kwargs)"
        is_empty = ast.unparse(first) in ("...", "pass")
        port.replace(first, assignment if is_empty else f"{port.text(first)}; {assignment}")
        return
    if assignment:
        port.insert_below(node.body[-1], "", assignment)
        return
    step = port.source.indent(port.first_line(node.body[0])).removeprefix(port.source.indent(node.lineno))
    method = ["def construct(self, *args, **kwargs):", f"{step}return self.forward(*args, **kwargs)"]
    port.insert_below(node.body[-1], "", *method)


def _rename(port: Port, binding: Binding, name: str) -> None:
    if port.skipped.statements and port.skipped.holds(binding.node):
        message = f"`{binding.name}` is skipped in a ported class, and keeps its name; MindSpore calls `{name}`"
        port.mark(binding.node, Reason.SKIPPED_METHOD, message)
    places: list[ast.AST] = list(binding.uses)
    if not isinstance(binding.node, ast.FunctionDef):
        places += [node for node, stored in port.module.scopes.stored.items() if stored is binding]
    elif found := _DEFINED_NAME.search(port.source.text, port.source.span(binding.node)[0]):
        port.edits.replace(*found.span(1), name)
    for node in places:
        if isinstance(node, ast.Name):
            port.edits.replace(*port.source.span(node), name)


def _is_renamed_method(seen: Seen) -> bool:
    return seen.name in settings("cell")["methods"]


@rule(ast.Attribute, stage=Stage.GENERAL, when=_is_renamed_method, after=["tensor_attributes"])
def port_reference(port: Port, node: ast.Attribute) -> bool:
    """`self.forward`, `super().forward`, `Base.forward`, and a `train` that the user's Module overrides."""
    owner = port.kinds(subject_of_type(port, node.value) or node.value)
    if node.attr == "forward" and (parents := owner.of(kinds.Super)):
        if _super_leads_to_construct(port, parents[0].cls):
            port.rename(node, "construct")
        return True
    is_stock_class = any((row := port.table.get(kind.name)) and row.is_layer for kind in owner.of(kinds.Api))
    if is_stock_class and port.row(node):  # nn.Module.forward has a row
        return False
    classes = [kind.cls for kind in owner if isinstance(kind, kinds.Own)]
    is_layer = is_stock_class or owner.shows(kinds.Layer) or any(info.is_module for info in classes)
    is_stock_train = node.attr == "train" and not any(info.method("train") for info in classes)  # its row ports it
    if node.attr == "train" and any(not info.is_module and info.method("train") for info in classes):
        return False  # it may be the `train` of a plain class, so run time decides
    if is_layer and not is_stock_train:
        port.rename(node, cell_name(port, node.attr))
    elif _is_forward_of_an_unseen_heir(port, node, classes):
        port.replace(node, f"{port.helper('by_name', 'self')}.forward")
        return True
    return False


def _is_forward_of_an_unseen_heir(port: Port, node: ast.Attribute, classes: list[ClassInfo]) -> bool:
    """A mixin's `self.forward`, where it defines none: run time tells whether the heir is a Cell."""
    if ast.unparse(node) != "self.forward" or not isinstance(node.ctx, ast.Load) or "torch" not in port.source.text:
        return False
    return not any(info.method("forward") for info in classes)


def _super_leads_to_construct(port: Port, info: ClassInfo) -> bool:
    if _forward_is_a_mixins(info.lineage[1:]):
        return False
    if info.is_module:
        return True
    heirs = [heir for heir in port.inference.classes.defined_in(port.module) if heir.is_module and info in heir.lineage]
    later = [base for heir in heirs for base in heir.lineage[heir.lineage.index(info) + 1 :]]
    return bool(heirs) and not any("forward" in base.own_methods and not base.is_module for base in later)
