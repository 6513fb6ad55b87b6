"""Whether the receiver of `value.name` is a tensor, a module, or neither; with its usage as evidence."""

import ast
from enum import Enum, auto

from porter.analysis.names.bindings import unnarrowed
from porter.analysis.names.classes import ClassInfo
from porter.analysis.names.modules import Module
from porter.analysis.values.inference import Inference
from porter.analysis.values.kinds import tags
from porter.mapping import settings
from porter.mapping.schema import MODULE, TENSOR

_NOT_TORCH = {"array", "other", "external", "list", "tuple", "dict", "str", "instance", "class", "iterator"}


class Receiver(Enum):
    TENSOR = auto()
    MODULE = auto()
    OTHER = auto()
    EITHER = auto()  # only run time can tell


class Receivers:
    def __init__(self, inference: Inference, module: Module, *, uses_torch: bool) -> None:
        self.inference = inference
        self.module = module
        self.uses_torch = uses_torch
        self.knowledge = settings("receivers")
        self.shared = frozenset(self.knowledge["shared_names"])

    def of(self, node: ast.Attribute) -> Receiver:
        """What `node.value` is, for a `node.attr` that a tensor or a module has."""
        value = self.inference.kinds(self.module, node.value)
        found = tags(value) - {"none"}
        for kind in value:
            if kind.tag == "super":
                is_stock = kind.ref.is_module and not kind.ref.method(node.attr, inherited_only=True)
                return Receiver.MODULE if is_stock else Receiver.OTHER
        own = [kind.ref.defines(node.attr) for kind in value if isinstance(kind.ref, ClassInfo)]
        if own and all(own) and found <= {"module", "instance", "class"}:
            return Receiver.OTHER
        proof = self._proof(node)
        on_tensor, on_module = (self.inference.table.member(owner, node.attr) for owner in (TENSOR, MODULE))
        ours = Receiver.MODULE if on_module and ("module" in found or not on_tensor) else Receiver.TENSOR
        if ("module" if ours is Receiver.MODULE else "tensor") in found:
            if "unknown" in found and not self.uses_torch:
                return self._by_usage(node, ours, proof, found)
            rivals = found & _NOT_TORCH and not proof
            may_be_own = "unknown" in found and self.module.call_of(node) and self._defined_here(node.attr)
            return Receiver.EITHER if rivals or may_be_own or any(own) else ours
        if "unknown" not in found and not (proof and found <= {"array", "other"}):
            return Receiver.OTHER
        if found & {"module", "instance", "class", "external"} and not proof:
            return Receiver.OTHER if len(found) == 1 else Receiver.EITHER
        if self._defined_here(node.attr):
            return Receiver.EITHER if self.uses_torch and self.module.call_of(node) else Receiver.OTHER
        return self._by_usage(node, ours, proof, found)

    def _by_usage(self, node: ast.Attribute, ours: Receiver, proof: bool, found: frozenset[str]) -> Receiver:
        if not self.uses_torch:
            return ours if proof and node.attr in self.knowledge["unmistakable_names"] else Receiver.OTHER
        evidence = self.usage(node.value)
        if evidence is Receiver.MODULE and self.inference.table.member(MODULE, node.attr):
            return evidence
        if proof or evidence is ours:
            return ours
        if evidence is Receiver.OTHER or not self.module.call_of(node) or self._rules_out_torch(node):
            return Receiver.OTHER
        return Receiver.OTHER if found & _NOT_TORCH and "array" not in found else Receiver.EITHER

    def _defined_here(self, name: str) -> bool:
        defined = self.inference.classes.defined_in(self.module)
        renamed = name in settings("cell")["methods"]
        return any(name in info.own_methods and not (renamed and info.is_module) for info in defined)

    def _proof(self, node: ast.Attribute) -> bool:
        """Could only PyTorch's object be used in this way?"""
        call = self.module.call_of(node)
        if call is None:
            return node.attr in self.knowledge["torch_attributes"]
        if any(keyword.arg in self.knowledge["torch_keywords"] for keyword in call.keywords):
            return True
        if node.attr == "size":  # NumPy's and PIL's cannot be called
            return bool(call.args) or not isinstance(self.module.parents[call], ast.Compare | ast.BinOp | ast.Expr)
        if node.attr == "to" and len(call.args) == 1:  # whatever takes a device only moves there
            return "device" in ast.unparse(call.args[0]).lower()
        return node.attr not in self.shared

    def _rules_out_torch(self, node: ast.Attribute) -> bool:
        call = self.module.call_of(node)
        assert call is not None
        has_text = node.attr != "to" and any("str" in tags(self.inference.kinds(self.module, a)) for a in call.args)
        return has_text or any(keyword.arg in self.knowledge["foreign_keywords"] for keyword in call.keywords)

    def same_value(self, node: ast.expr) -> list[ast.expr]:
        """The other places where the same variable or `self` attribute is read."""
        if isinstance(node, ast.Name):
            return [use for binding in unnarrowed(self.module.scopes.reaching.get(node, ())) for use in binding.uses]
        if isinstance(node, ast.Attribute) and (info := self.inference.classes.around(self.module, node)):
            siblings = info.self_attributes.get(node.attr, [])
            return list(siblings) if node in siblings else []
        return []

    def usage(self, node: ast.expr, depth: int = 0) -> Receiver | None:
        """What the rest of the code takes the value for."""
        for use in [node, *self.same_value(node)[:40]]:
            if verdict := self._taken_for(use):
                return verdict
        match node:
            case ast.Subscript(value) | ast.UnaryOp(_, value) | ast.BinOp(value) if depth < 4:
                inner = self.usage(value, depth + 1)
                return inner if inner is Receiver.TENSOR else None
            case ast.Call(ast.Attribute(value, name)) if depth < 4 and self.inference.table.member(TENSOR, name):
                inner = self.usage(value, depth + 1)
                return inner if name not in ("numpy", "tolist", "item") else None
        return None

    def _taken_for(self, use: ast.expr) -> Receiver | None:
        parent = self.module.parents[use]
        table = self.inference.table
        if isinstance(parent, ast.Attribute):
            if parent.attr in self.knowledge["foreign_names"]:
                return Receiver.OTHER
            on_tensor, on_module = table.member(TENSOR, parent.attr), table.member(MODULE, parent.attr)
            if bool(on_tensor) != bool(on_module) and self._proof(parent) and not self._defined_here(parent.attr):
                return Receiver.TENSOR if on_tensor else Receiver.MODULE
        call = self.module.call_taking(use)
        if call and call.args[:1] == [use]:
            name = self.inference.names.api(self.module, call.func)
            row = table.get(name) if name else None
            if row and (row.signature or "").startswith("input"):
                return Receiver.TENSOR
            if any(k.tag == "module" and isinstance(k.ref, str) for k in self.inference.kinds(self.module, call.func)):
                return Receiver.TENSOR
        return None
