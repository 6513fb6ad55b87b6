"""Walking back from a value through all that it is made from.

A call of one of the project's functions is not walked into again and again. The function is walked once, from what it
returns to its parameters, and that summary serves every call.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, field
from enum import IntEnum

from porter.analysis.names.bindings import Function
from porter.analysis.names.classes import Definition, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.numbers.flow import Ancestry, Site, arguments_of, passed_to
from porter.analysis.values.callers import default_of
from porter.analysis.values.calls import returned_values
from porter.analysis.values.inference import Inference

# These bound the time of one walk and the depth of calls in it. One that goes beyond them ends as UNKNOWN.
_MAX_SITES = 300
_MAX_OPEN_CALLS = 24


class Risk(IntEnum):
    NONE = 0  # every source of the value is in sight, and harmless
    OUTSIDE = 1  # the same, except for the arguments of functions that other projects may call
    UNKNOWN = 2
    SHOWN = 3


@dataclass(slots=True)
class Trail:
    """What a walk has found."""

    risk: Risk = Risk.NONE
    open_ends: dict[Module, None] = field(default_factory=dict)  # the files in which it went out of sight
    reads_arguments: bool = False  # only in a summary: it has reached a parameter of the function
    is_cut_short: bool = False

    def lose_sight(self, risk: Risk, module: Module) -> None:
        self.risk = max(self.risk, risk)
        self.open_ends[module] = None

    def add(self, other: Trail) -> None:
        self.risk = max(self.risk, other.risk)
        self.open_ends |= other.open_ends


class Trails:
    """The walks for one hazard. `look_at` gives what a site inherits the hazard from, and None where it starts."""

    def __init__(self, inference: Inference, look_at: Callable[[Site], Ancestry | None]) -> None:
        self._inference = inference
        self._look_at = look_at
        self._ancestries: dict[ast.AST, Ancestry | None] = {}
        self._summaries: dict[Function, Trail] = {}
        self._open_calls: dict[Function, bool] = {}  # being summarized; True once one has been met inside itself
        self._without_start: set[ast.AST] = set()

    def follow(self, start: Site) -> Trail:
        trail = Trail()
        self._walk([start], trail)
        return trail

    def meets_start(self, start: Site) -> bool:
        """Quicker than `follow`, since it does not enter what has been found to hold no start."""
        trail = Trail()
        seen = self._walk([start], trail, avoided=self._without_start)
        if trail.risk is not Risk.SHOWN and not trail.is_cut_short:
            self._without_start |= seen
        return trail.risk is Risk.SHOWN

    def _walk(
        self,
        starts: Iterable[Site],
        trail: Trail,
        avoided: Set[ast.AST] = frozenset(),
        inside: Function | None = None,
        exits: list[Site] | None = None,
    ) -> set[ast.AST]:
        """Breadth first. `inside` one call of a function, it stops at the parameters and lists its `exits`."""
        pending: list[tuple[Module, ast.AST]] = list(starts)
        seen: set[ast.AST] = set()
        for module, node in pending:
            if node in seen or node in avoided:
                continue
            if len(seen) == _MAX_SITES:
                trail.risk, trail.is_cut_short = max(trail.risk, Risk.UNKNOWN), True
                break
            seen.add(node)
            if type(node) is ast.arg and inside and module.function(node) is inside:
                pending += self._stop_at_parameter(Definition(module, inside), node, trail)
                continue
            if node not in self._ancestries:
                self._ancestries[node] = self._ancestry(module, node)
            ancestry = self._ancestries[node]
            if ancestry is None:
                trail.risk = Risk.SHOWN
                break
            for source in ancestry.nodes:
                pending.append((module, source))
            if ancestry.elsewhere:
                (pending if exits is None else exits).extend(ancestry.elsewhere)
            if ancestry.is_open or ancestry.is_from_outside:
                trail.lose_sight(Risk.UNKNOWN if ancestry.is_open else Risk.OUTSIDE, module)
            if ancestry.callees and type(node) is ast.Call:
                if self._cross_call(ancestry.callees, trail):
                    pending += [(module, argument) for argument in arguments_of(node)]
                if trail.risk is Risk.SHOWN:
                    break
        return seen

    def _ancestry(self, module: Module, node: ast.AST) -> Ancestry | None:
        if type(node) is not ast.arg:
            return self._look_at(Site(module, node))
        function = module.function(node)
        assert function is not None
        if node is receiver_of(module, function):
            return Ancestry()
        ancestry = passed_to(self._inference, module, function, node)
        if default := default_of(function, node):
            ancestry.nodes = [default]
        return ancestry

    def _stop_at_parameter(self, definition: Definition, parameter: ast.arg, trail: Trail) -> list[Site]:
        """Only its default is left to follow."""
        module, function = definition
        if parameter is receiver_of(module, function):
            return []
        trail.reads_arguments = True
        default = default_of(function, parameter)
        return [Site(module, default)] if default else []

    def _cross_call(self, callees: Iterable[Definition], trail: Trail) -> bool:
        """Gives whether the result may come from the arguments."""
        reads_arguments = False
        for callee in callees:
            summary = self._summaries.get(callee.node) or self._summarize(callee)
            trail.add(summary)
            reads_arguments |= summary.reads_arguments
        return reads_arguments

    def _summarize(self, definition: Definition) -> Trail:
        module, function = definition
        if function in self._open_calls or len(self._open_calls) == _MAX_OPEN_CALLS:
            if function in self._open_calls:
                self._open_calls[function] = True
            return Trail(Risk.UNKNOWN, {module: None}, reads_arguments=True)
        self._open_calls[function] = False
        known_before = len(self._summaries)
        summary = Trail()
        exits: list[Site] = []
        results = [Site(module, value) for value in returned_values(definition)]
        self._walk(results, summary, inside=function, exits=exits)
        summary.reads_arguments |= summary.is_cut_short
        if summary.risk is not Risk.SHOWN:
            self._walk(exits, summary)
        is_recursive = self._open_calls.pop(function)
        if is_recursive and summary.risk is Risk.SHOWN:  # the functions in between took it for unknown
            self._summaries = dict(list(self._summaries.items())[:known_before])
        self._summaries[function] = summary
        return summary
