"""Searching back from a value for something that MindSpore's kernels cannot take."""

from __future__ import annotations

import ast
from collections import deque
from enum import IntEnum
from pathlib import PurePosixPath
from typing import ClassVar
from weakref import WeakKeyDictionary

from porter.analysis.names.modules import Module
from porter.analysis.numbers.flow import Ancestry, Site, TensorCall, earlier, operation_of
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.analysis.values.inference import Inference
from porter.mapping import settings
from porter.mapping.value import Precision

_MAX_SITES = 300  # bounds the time of one search; a longer one ends as UNKNOWN
_OVERFLOWS = 1e37  # the sum of a few such numbers is infinite in float32
# Whether a hazard occurs in a file. The answer rests on other files, so it lasts only as long as one file's analysis.
_OCCURRENCES: WeakKeyDictionary[Inference, dict[tuple[str, PurePosixPath], bool]] = WeakKeyDictionary()


class Risk(IntEnum):
    NONE = 0  # every source of the value is in sight, and harmless
    OUTSIDE = 1  # the same, except for the arguments of functions that other projects may call
    UNKNOWN = 2
    SHOWN = 3


class Hazard:
    """A property of tensors, such as being empty. `mappings/settings/numbers.toml` has a table for each."""

    topic: ClassVar[str]

    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self.names = settings("numbers")[self.topic]

    def risk(self, module: Module, node: ast.AST) -> Risk:
        found, open_ends = self.search(Site(module, node))
        # What comes from out of sight has likely been made by the code around it.
        if found in (Risk.OUTSIDE, Risk.UNKNOWN) and any(map(self.occurs_in, [module, *open_ends])):
            return Risk.SHOWN
        return found

    def search(self, start: Site) -> tuple[Risk, list[Module]]:
        """Also gives the files in which the trail went out of sight."""
        pending, seen = deque([start]), {start}
        found = Risk.NONE
        open_ends: list[Module] = []
        while pending and len(seen) < _MAX_SITES:
            site = pending.popleft()
            if self.starts_at(site):
                return Risk.SHOWN, []
            sources = self.sources(site)
            if sources.is_open or sources.is_from_outside:
                found = max(found, Risk.UNKNOWN if sources.is_open else Risk.OUTSIDE)
                open_ends.append(site.module)
            fresh = [source for source in dict.fromkeys(sources.sites) if source not in seen]
            pending += fresh
            seen.update(fresh)
        return (Risk.UNKNOWN if pending else found), open_ends

    def is_shown(self, site: Site) -> bool:
        return self.search(site)[0] is Risk.SHOWN

    def occurs_in(self, module: Module) -> bool:
        known = _OCCURRENCES.setdefault(self.inference, {})
        key = (self.topic, module.path)
        if key not in known:
            known[key] = self.spreads_in([Site(module, node) for node in module.parents])
        return known[key]

    def spreads_in(self, sites: list[Site]) -> bool:
        return any(map(self.spreads_from, sites))

    def starts_at(self, site: Site) -> bool:
        """The expression may bring the hazard about."""
        raise NotImplementedError

    def spreads_from(self, site: Site) -> bool:
        """It is clear enough to cast doubt on the whole file."""
        return self.starts_at(site)

    def operation(self, site: Site) -> TensorCall | None:
        node = site.node
        return operation_of(self.inference, site.module, node) if isinstance(node, ast.Call) else None

    def sources(self, site: Site) -> Ancestry:
        """The values from which the expression would inherit the hazard."""
        operation = self.operation(site)
        if operation is None:
            return earlier(self.inference, site)
        if operation.name in self.names["ended_by"]:
            return Ancestry()
        return Ancestry([site.at(operand) for operand in self.inherited(site, operation)])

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
                return Ancestry([site.at(left)])
            case ast.BinOp(left, ast.Mult(), right):
                return Ancestry([site.at(side) for side in (left, right) if not self._is_setting(site, side)])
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

    def spreads_from(self, site: Site) -> bool:
        match site.node:
            case ast.Attribute(owner, name) if name in settings("contents")["gives"]["double"]:
                return last_name(owner) not in ("np", "numpy")
        return False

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

    def spreads_from(self, site: Site) -> bool:
        return False

    def sources(self, site: Site) -> Ancestry:
        sources = super().sources(site)
        operation = self.operation(site)
        sources.is_open |= operation is not None and operation.name in self.names["may_hold_one"]
        return sources
