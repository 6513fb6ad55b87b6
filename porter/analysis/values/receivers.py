"""Whether the receiver of `value.name` is a tensor, a module, or neither; with its usage as evidence."""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import islice

from porter.analysis.names.bindings import unnarrowed
from porter.analysis.names.mentions import Mention
from porter.analysis.names.modules import Module
from porter.analysis.source import seen
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.calls import is_tensors_alone
from porter.analysis.values.inference import Inference
from porter.mapping import settings
from porter.mapping.schema import MODULE, TENSOR

_NOT_TORCH = (kinds.Array, kinds.Other, kinds.Container, kinds.Str, kinds.Instance, kinds.Named)
_BUILTIN_TYPES: dict[type[kinds.Kind], type] = {kinds.List: list, kinds.Dict: dict, kinds.Str: str}
_MAX_USES = 40  # of one variable that are read as evidence; reading all would take quadratic time
_MAX_STEPS = 4  # back from an expression to the variable that it is made of


class Receiver(Enum):
    TENSOR = auto()
    MODULE = auto()
    OTHER = auto()
    EITHER = auto()  # only run time can tell


def _receiver_of_fact(fact: str) -> Receiver:
    if fact == seen.TENSOR:
        return Receiver.TENSOR
    return Receiver.MODULE if seen.is_layer(fact) else Receiver.OTHER


class Receivers:
    def __init__(self, inference: Inference, module: Module, *, uses_torch: bool) -> None:
        self.inference = inference
        self.table = inference.table
        self.module = module
        self.uses_torch = uses_torch
        self.knowledge = settings("receivers")

    def _kinds(self, node: ast.expr) -> kinds.Value:
        return self.inference.kinds(self.module, node)

    def of(self, node: ast.Attribute) -> Receiver:
        """What `node.value` is, for a `node.attr` that a tensor or a module has."""
        verdict = self._by_source(node)
        return Receiver.EITHER if self._is_contradicted(node, verdict) else verdict

    def seen_as(self, node: ast.expr) -> set[Receiver]:
        """What runs of the original saw there."""
        return set(map(_receiver_of_fact, seen.kinds_among(self.module.source.seen(node))))

    def _is_contradicted(self, node: ast.Attribute, verdict: Receiver) -> bool:
        """A run saw another kind of receiver than the source suggests, and one that has such a method."""
        others = self.seen_as(node.value) - {verdict}
        if not others or not self.module.call_of(node):
            return False
        if verdict is not Receiver.OTHER:
            return True
        if self._kinds(node.value).surely(kinds.Own):  # whose own method it is
            return False
        owners = {Receiver.TENSOR: TENSOR, Receiver.MODULE: MODULE}
        return any(self.table.member(owners[receiver], node.attr) for receiver in others)

    def _by_source(self, node: ast.Attribute) -> Receiver:
        value = self._kinds(node.value).without(kinds.Null)
        for parent in value.of(kinds.Super):
            is_stock = parent.cls.is_module and not parent.cls.method(node.attr, inherited_only=True)
            return Receiver.MODULE if is_stock else Receiver.OTHER
        if value.surely(kinds.Own) and all(own.cls.defines(node.attr) for own in value.of(kinds.Own)):
            return Receiver.OTHER
        if value.shows(kinds.Layer) and self.table.member(MODULE, node.attr):
            return self._with_evidence(node, value, Receiver.MODULE)
        candidate = Receiver.TENSOR if self.table.member(TENSOR, node.attr) else Receiver.MODULE
        if value.shows(kinds.Tensor) and candidate is Receiver.TENSOR:
            return self._with_evidence(node, value, candidate)
        return self._without_evidence(node, value, candidate)

    def _with_evidence(self, node: ast.Attribute, value: kinds.Value, candidate: Receiver) -> Receiver:
        if not value.is_proved and not self.uses_torch:
            return self._in_file_without_torch(node, candidate)
        if any(own.cls.defines(node.attr) for own in value.of(kinds.Own)):
            return Receiver.EITHER
        if candidate is Receiver.MODULE and value.shows(kinds.Tensor) and self.table.member(TENSOR, node.attr):
            return Receiver.EITHER
        if self._rivals_have(node.attr, value) and not self._is_only_torchs(node):
            return Receiver.EITHER
        may_be_own = not value.is_proved and self.module.call_of(node) and node.attr in self._own_methods
        return Receiver.EITHER if may_be_own else candidate

    def _rivals_have(self, name: str, value: kinds.Value) -> bool:
        """May one of its other kinds have a member of this name? If not, that kind never gets here."""
        for kind in value.only(*_NOT_TORCH):
            if isinstance(kind, kinds.Array) and name not in self.knowledge["array_names"]:
                continue
            builtin = tuple if isinstance(kind, kinds.Tuple) else _BUILTIN_TYPES.get(type(kind))
            if builtin is None or hasattr(builtin, name):
                return True
        return False

    def _without_evidence(self, node: ast.Attribute, value: kinds.Value, candidate: Receiver) -> Receiver:
        call = self.module.call_of(node)
        if call and self._is_left_to_an_heir(node, value):
            return Receiver.EITHER
        if value.is_proved and not self._is_tensor_in_disguise(node, value):
            return Receiver.OTHER
        if not self.uses_torch:
            return self._in_file_without_torch(node, candidate)
        if node.attr in self._own_methods or (call and value.shows(kinds.Layer, kinds.Instance, kinds.Named)):
            return Receiver.EITHER if call else Receiver.OTHER
        evidence = self.usage(node.value)
        if evidence is Receiver.MODULE and self.table.member(MODULE, node.attr):
            return evidence
        if self._is_only_torchs(node) or (evidence is candidate and not self._may_be_projects_own(node)):
            return candidate
        if evidence is Receiver.OTHER or call is None or self._rules_out_torch(node, call):
            return Receiver.OTHER
        is_builtins_method = self._rivals_have(node.attr, value.only(*_BUILTIN_TYPES))
        return Receiver.OTHER if is_builtins_method else Receiver.EITHER

    def _is_tensor_in_disguise(self, node: ast.Attribute, value: kinds.Value) -> bool:
        """A library that has no tensors may still hand one back: `np.sqrt(x).unsqueeze(0)`."""
        if value.surely(kinds.Array) and is_tensors_alone(self.table, node.attr):
            return True
        return value.surely(kinds.Array, kinds.Other) and self._is_only_torchs(node)

    def _in_file_without_torch(self, node: ast.Attribute, candidate: Receiver) -> Receiver:
        """No tensor of the project reaches it, but one from outside may."""
        is_unmistakable = node.attr in self.knowledge["unmistakable_names"] and node.attr not in self._own_methods
        return candidate if is_unmistakable and self._is_only_torchs(node) else Receiver.OTHER

    def _is_left_to_an_heir(self, node: ast.Attribute, value: kinds.Value) -> bool:
        """`value.parameters()` on a class that has no such method: a mixin whose heirs cannot be seen."""
        if not (self.uses_torch and self.table.member(MODULE, node.attr)):
            return False
        classes = [own.cls for own in value.of(kinds.OwnInstance)]
        lack_it = (not cls.stock_base and not cls.defines(node.attr) for cls in classes)
        return value.surely(kinds.OwnInstance) and all(lack_it)

    @cached_property
    def _own_methods(self) -> frozenset[str]:
        """Those of this file's classes, less the ones that a layer overrides."""
        renamed = settings("cell")["methods"]
        classes = self.inference.classes.defined_in(self.module)
        return frozenset(name for cls in classes for name in cls.own_methods if not (name in renamed and cls.is_module))

    def may_be_overridden(self, node: ast.Attribute) -> bool:
        """By a layer of the project's, in a method that keeps its name in the port."""
        return self._may_be_projects_own(node)

    def _may_be_projects_own(self, node: ast.Attribute) -> bool:
        if node.attr in settings("cell")["methods"]:
            return False
        return self.inference.names.any_file_mentions(Mention.METHOD.of(node.attr))

    def _is_only_torchs(self, node: ast.Attribute) -> bool:
        """Could only PyTorch's object be used in this way?"""
        call = self.module.call_of(node)
        if call is None:
            return node.attr in self.knowledge["torch_attributes"]
        if node.attr == "backward":  # an accelerator's takes the loss
            return not call.args
        if any(keyword.arg in self.knowledge["torch_keywords"] for keyword in call.keywords):
            return True
        if node.attr == "size":  # NumPy's and PIL's cannot be called, but a queue's can
            return bool(call.args) or not isinstance(self.module.parents[call], ast.Compare | ast.BinOp | ast.Expr)
        if node.attr == "to" and len(call.args) == 1:  # whatever takes a device only moves there
            return "device" in self.module.source.segment(call.args[0]).lower()
        if node.attr in self.knowledge["moving_names"]:
            return True
        return node.attr not in self.knowledge["shared_names"] and not self._may_be_projects_own(node)

    def _rules_out_torch(self, node: ast.Attribute, call: ast.Call) -> bool:
        if node.attr != "to" and any(self._is_text(argument) for argument in call.args):
            return True
        if node.attr in self.knowledge["taking_no_array"]:
            if any(self._kinds(argument).likely(kinds.Array) for argument in call.args):
                return True
        return any(keyword.arg in self.knowledge["foreign_keywords"] for keyword in call.keywords)

    def _is_text(self, node: ast.expr) -> bool:
        return isinstance(getattr(node, "value", None), bytes) or self._kinds(node).likely(kinds.Str)

    def hints_at_module(self, node: ast.Attribute) -> bool:
        """Weak evidence for `value.name(...)`, where the form for a tensor would merely raise on a module."""
        if self._kinds(node.value).shows(kinds.Layer):
            return True
        user = self.module.parents[self.module.parents[node]]
        if isinstance(user, ast.Attribute) and not self.table.member(TENSOR, user.attr):
            return self.table.member(MODULE, user.attr) is not None
        value = self._before_moving(node.value)
        if isinstance(value, ast.Call):
            return last_name(value.func) in self.knowledge["loaders"]
        named = [value, *user.targets] if isinstance(user, ast.Assign) else [value]
        return any(re.search(self.knowledge["module_words"], self.module.source.segment(part)) for part in named)

    def _before_moving(self, node: ast.expr) -> ast.expr:
        """The `x` in `x.to(device)` or `x.cuda()`."""
        match node:
            case ast.Call(ast.Attribute(value, name)) if name == "to" or name in self.knowledge["moving_names"]:
                return self._before_moving(value)
        return node

    def same_value(self, node: ast.expr) -> list[ast.expr]:
        """The places where the same variable or `self` attribute is read."""
        return list(self._same_value(node))

    def _same_value(self, node: ast.expr) -> Iterator[ast.expr]:
        if isinstance(node, ast.Name):
            for binding in unnarrowed(self.module.scopes.reaching.get(node, ())[:_MAX_USES]):
                yield from binding.uses
        elif isinstance(node, ast.Attribute) and (cls := self.inference.classes.around(self.module, node)):
            if node in cls.self_uses:
                yield from cls.self_attributes[node.attr]

    def usage(self, node: ast.expr, steps: int = 0) -> Receiver | None:
        """What the rest of the code takes the value for."""
        for use in (node, *islice(self._same_value(node), _MAX_USES)):
            if verdict := self._taken_for(use):
                return verdict
        if steps == _MAX_STEPS:
            return None
        match node:
            case ast.Subscript(value) | ast.UnaryOp(_, value) | ast.BinOp(value):
                return Receiver.TENSOR if self.usage(value, steps + 1) is Receiver.TENSOR else None
            case ast.Call(ast.Attribute(value, name)) if self.table.member(TENSOR, name):
                return None if name in ("numpy", "tolist", "item") else self.usage(value, steps + 1)
        return None

    def _taken_for(self, use: ast.expr) -> Receiver | None:
        parent = self.module.parents[use]
        if isinstance(parent, ast.Attribute):
            return self._owner_of(parent)
        call = self.module.call_taking(use)
        if call is None or call.args[:1] != [use]:
            return None
        name = self.inference.names.api(self.module, call.func)
        row = self.table.get(name) if name else None
        if row and (row.signature or "").startswith("input"):
            return Receiver.TENSOR
        return Receiver.TENSOR if self._kinds(call.func).shows(kinds.StockLayer) else None

    def _owner_of(self, node: ast.Attribute) -> Receiver | None:
        """Where the name and its use leave only one."""
        if node.attr in self.knowledge["foreign_names"]:
            return Receiver.OTHER
        on_tensor, on_module = self.table.member(TENSOR, node.attr), self.table.member(MODULE, node.attr)
        if bool(on_tensor) == bool(on_module) or node.attr in self._own_methods or not self._is_only_torchs(node):
            return None
        return Receiver.TENSOR if on_tensor else Receiver.MODULE
