"""Searching back from a value for something that MindSpore's kernels cannot take."""

from __future__ import annotations

import ast
from collections import defaultdict
from typing import ClassVar

from porter.analysis.names.modules import Module
from porter.analysis.numbers.flow import Ancestry, Site, TensorCall, earlier, operation_of
from porter.analysis.numbers.trails import Risk as Risk
from porter.analysis.numbers.trails import Trails
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.apart import asked_apart
from porter.analysis.values.contents import contents_of
from porter.analysis.values.inference import Inference
from porter.mapping import settings
from porter.mapping.value import Precision

_OVERFLOWS = 1e37  # the sum of a few such numbers is infinite in float32


def _ancestries_by_rule(inference: Inference) -> dict[object, dict[ast.AST, Ancestry]]:
    """Hazards that start differently, but are inherited alike, share them."""
    return defaultdict(dict)


class Hazard:
    """A property of tensors, such as being empty. `mappings/settings/numbers.toml` has a table for each.

    Get one with `inference.shared(Emptiness)`, since the searches of one port cross the same sites again and again.
    """

    topic: ClassVar[str]

    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self.names = settings("numbers")[self.topic]
        self.trails = Trails(inference, self._look_at)
        self._ancestries = inference.shared(_ancestries_by_rule)[self.topic, type(self).sources]
        self._operations: dict[ast.Call, TensorCall | None] = {}
        self._occurrences: dict[Module, bool] = {}
        inference.to_close.append(self)

    def risk(self, module: Module, node: ast.AST) -> Risk:
        trail = self.trails.follow(Site(module, node))
        if trail.risk in (Risk.NONE, Risk.SHOWN):
            return trail.risk
        # What comes from out of sight has likely been made by the code around it.
        others = [other for other in trail.open_ends if other is not module]
        return Risk.SHOWN if self.occurs_in(module) or any(map(self._occurs_in_other, others)) else trail.risk

    def is_shown(self, site: Site) -> bool:
        return self.trails.meets_start(site)

    def _look_at(self, site: Site) -> Ancestry | None:
        module, node = site
        if self.starts_at(site) or (module.source.facts and self.topic in module.source.seen(node)):
            return None
        if node not in self._ancestries:
            self._ancestries[node] = self.sources(site)
        return self._ancestries[node]

    def occurs_in(self, module: Module) -> bool:
        if module not in self._occurrences:
            self._occurrences[module] = self.spreads_in(module)
        return self._occurrences[module]

    def _occurs_in_other(self, module: Module) -> bool:
        if module not in self._occurrences:
            self._occurrences[module] = asked_apart(self.inference.names, module, self._occurs)
        return self._occurrences[module]

    @classmethod
    def _occurs(cls, inference: Inference, module: Module) -> bool:
        return inference.shared(cls).spreads_in(module)

    def spreads_in(self, module: Module) -> bool:
        """Does one of the file's calls cast doubt on the whole file?"""
        return any(self.spreads_from(Site(module, call)) for call in module.scopes.calls)

    def starts_at(self, site: Site) -> bool:
        """The expression may bring the hazard about."""
        raise NotImplementedError

    def spreads_from(self, site: Site) -> bool:
        """It is clear enough to cast doubt on the whole file."""
        return self.starts_at(site)

    def operation(self, site: Site) -> TensorCall | None:
        node = site.node
        if type(node) is not ast.Call:
            return None
        if node not in self._operations:
            self._operations[node] = operation_of(self.inference, site.module, node)
        return self._operations[node]

    def sources(self, site: Site) -> Ancestry:
        """The values from which the expression would inherit the hazard."""
        operation = self.operation(site)
        if operation is None:
            return earlier(self.inference, site)
        if operation.name in self.names["ended_by"]:
            return Ancestry()
        return Ancestry(self.inherited(site, operation))

    def inherited(self, site: Site, operation: TensorCall) -> list[ast.expr]:
        """Only a few operations take values from more than their first operand."""
        positions = settings("numbers")["operands"].get(operation.name, [0])
        return [operand for position, operand in enumerate(operation.operands) if position in positions]

    def is_number(self, site: Site, node: ast.AST) -> bool:
        return self.inference.kinds(site.module, node).likely(kinds.Number)


class MinusInfinity(Hazard):
    """A score that rules its class or position out."""

    topic = "minus_infinity"

    def starts_at(self, site: Site) -> bool:
        operation = self.operation(site)
        return self.spreads_from(site) or (operation is not None and operation.name in self.names["made_by"])

    def spreads_in(self, module: Module) -> bool:
        suspects = [node for node in module.parents if type(node) in (ast.Constant, ast.Attribute, ast.Name)]
        return any(self.spreads_from(Site(module, node)) for node in suspects)

    def spreads_from(self, site: Site) -> bool:
        match site.node:
            case ast.Constant(str(text)):
                return text.lower().lstrip("+-") in self.names["words"]
            case ast.Constant(float(number)):
                return number > _OVERFLOWS
            case ast.Attribute(_, name) | ast.Name(name):
                return name.lower() in self.names["words"]
        return False

    def sources(self, site: Site) -> Ancestry:
        match site.node:
            case ast.Compare() | ast.BinOp(op=ast.MatMult() | ast.Pow()):
                return Ancestry()
            case ast.BinOp(left, ast.Div()):
                return Ancestry([left])
            case ast.BinOp(left, ast.Mult(), right):
                return Ancestry([side for side in (left, right) if not self._is_setting(site, side)])
        return super().sources(site)

    def _is_setting(self, site: Site, factor: ast.expr) -> bool:
        """A factor such as `self.scale`."""
        is_tensor = self.inference.kinds(site.module, factor).shows(kinds.Tensor)
        return isinstance(factor, ast.Attribute) and not is_tensor and not self.spreads_from(site.at(factor))

    def inherited(self, site: Site, operation: TensorCall) -> list[ast.expr]:
        if operation.is_layer and operation.name not in self.names["passed_on_by_layers"]:
            return []
        return super().inherited(site, operation)


class DoublePrecision(Hazard):
    """float64."""

    topic = "float64"

    def starts_at(self, site: Site) -> bool:
        node = site.node
        if not isinstance(node, ast.Call):
            return False
        return contents_of(self.inference, site.module, node).shows(Precision.DOUBLE)

    def spreads_in(self, module: Module) -> bool:
        names = settings("contents")["gives"]["double"]
        uses = [use for name in names for use in module.attributes_by_name.get(name, ())]
        return any(last_name(use.value) not in ("np", "numpy") for use in uses)

    def sources(self, site: Site) -> Ancestry:
        node = site.node
        if isinstance(node, ast.Compare) or self.is_number(site, node):
            return Ancestry()
        operation = self.operation(site)
        if operation and isinstance(node, ast.Call) and contents_of(self.inference, site.module, node).is_proved:
            return Ancestry()
        sources = super().sources(site)
        sources.is_open |= operation is not None and operation.is_layer  # `model.double()` may stand anywhere
        return sources


class DroppedNan(Hazard):
    """The result of a kernel that turns NaN into a number."""

    topic = "dropped_nan"

    def starts_at(self, site: Site) -> bool:
        operation = self.operation(site)
        return operation is not None and operation.name in self.names["made_by"]

    def spreads_in(self, module: Module) -> bool:
        return False

    def sources(self, site: Site) -> Ancestry:
        sources = super().sources(site)
        operation = self.operation(site)
        sources.is_open |= operation is not None and operation.name in self.names["may_hold_one"]
        return sources
