"""Whether a variable is its value's only name at one use, and whether that use is the last."""

import ast
from dataclasses import dataclass
from itertools import pairwise

from porter.analysis.names.bindings import Binding, unnarrowed
from porter.analysis.names.modules import Module
from porter.analysis.storage.destinations import Destinations
from porter.analysis.storage.lifetimes import FOREVER, Moment, Spans, Time, moment_of, never_follows
from porter.mapping import settings

_COMPARED_READS = 12  # more later reads than this are taken to follow, which keeps the time linear


@dataclass(frozen=True)
class _Life:
    """All that happens to one binding's value."""

    moments: dict[ast.Name, Moment]
    last_reads: list[ast.Name]  # the latest first
    shared: Spans  # while something else sees it


def bindings_at(module: Module, use: ast.Name) -> list[Binding]:
    return unnarrowed(module.scopes.reaching.get(use, ()))


def _gradient_switch(module: Module, node: ast.AST) -> ast.AST | None:
    """The innermost block, such as `with torch.no_grad()`, that may switch gradients off or on."""
    for outer in module.ancestors(node):
        if isinstance(outer, ast.With):
            managers = " ".join(ast.unparse(item.context_expr) for item in outer.items)
            if "grad" in managers or "inference_mode" in managers:
                return outer
    return None


class Variables:
    def __init__(self, destinations: Destinations) -> None:
        self.destinations = destinations
        self._lives: dict[Binding, _Life] = {}
        self._last_seen: dict[Binding, Time] = {}

    def has_given_no_name(self, module: Module, use: ast.Name) -> bool:
        """Nothing that took the value from this variable can still see it."""
        bindings = bindings_at(module, use)
        function, switch = module.function(use), _gradient_switch(module, use)
        for binding in bindings:
            if module.function(binding.node) is not function:
                return False
            if switch and _gradient_switch(module, binding.node) is not switch:
                return False  # a change there keeps the history, and a new value would have none
            life = self._life(module, binding)
            if life.shared.cover(life.moments[use].at):
                return False
        return bool(bindings)

    def is_last_use(self, module: Module, use: ast.Name) -> bool:
        """The variable does not show the value again."""
        statement = module.statement(use)
        if self._rebinds(statement, use):
            return self._is_only_read_in(module, statement, use)
        if module.function(use) is None:  # a global variable may be imported, or looked at in a notebook
            return False
        return not any(self._is_read_later(module, use, binding) for binding in bindings_at(module, use))

    def _rebinds(self, statement: ast.stmt, use: ast.Name) -> bool:
        if not isinstance(statement, ast.Assign):
            return False
        targets = [item for target in statement.targets for item in getattr(target, "elts", [target])]
        return any(isinstance(target, ast.Name) and target.id == use.id for target in targets)

    def _is_only_read_in(self, module: Module, statement: ast.stmt, use: ast.Name) -> bool:
        if any(isinstance(outer, ast.ListComp | ast.GeneratorExp) for outer in self._repeating(module, use)):
            return False
        reads = [node for node in ast.walk(statement) if isinstance(node, ast.Name) and node.id == use.id]
        others = [node for node in reads if node is not use and isinstance(node.ctx, ast.Load)]
        return all(self._reads_shape_only(module, other) or never_follows(module, other, use) for other in others)

    def _repeating(self, module: Module, use: ast.Name) -> list[ast.AST]:
        """The comprehensions that evaluate the use for each item."""
        path = [use, *module.ancestors(use)]
        return [outer for inner, outer in pairwise(path) if inner is getattr(outer, "elt", None)]

    def _is_read_later(self, module: Module, use: ast.Name, binding: Binding) -> bool:
        life = self._life(module, binding)
        moment = life.moments[use]
        if moment.repeats:
            return True
        later = [other for other in life.last_reads if other is not use and life.moments[other].last >= moment.at]
        if len(later) >= _COMPARED_READS - 1:
            return True
        return any(life.moments[other].repeats or not never_follows(module, other, use) for other in later)

    def _reads_shape_only(self, module: Module, use: ast.Name) -> bool:
        parent = module.parents[use]
        return isinstance(parent, ast.Attribute) and parent.attr in settings("storage")["shape_attributes"]

    def _life(self, module: Module, binding: Binding) -> _Life:
        if binding not in self._lives:
            moments = {use: moment_of(module, use, binding) for use in binding.uses}
            reads = [use for use in moments if not self._reads_shape_only(module, use)]
            spans = [(moments[use].first, until) for use in reads if (until := self._seen_until(module, use, binding))]
            reads.sort(key=lambda use: moments[use].last, reverse=True)
            self._lives[binding] = _Life(moments, reads[:_COMPARED_READS], Spans(spans))
        return self._lives[binding]

    def _seen_until(self, module: Module, use: ast.Name, binding: Binding) -> Time | None:
        """For how long something else sees the value because of this use."""
        destination = self.destinations.of(module, use)
        in_closure = module.function(use) is not module.function(binding.node)
        if destination.is_kept or (in_closure and (destination.is_returned or destination.names)):
            return FOREVER
        others = [name for name in destination.names if name.name != use.id]
        return max((self._last_sight(module, name) for name in others), default=None)

    def _last_sight(self, module: Module, binding: Binding) -> Time:
        if binding not in self._last_seen:
            self._last_seen[binding] = self._find_last_sight(module, binding)
        return self._last_seen[binding]

    def _find_last_sight(self, module: Module, binding: Binding) -> Time:
        is_loop_variable = isinstance(module.parents[binding.node], ast.comprehension)
        if module.function(binding.node) is None and not is_loop_variable:
            return FOREVER
        last: Time = ()
        for use in binding.uses:
            destination = self.destinations.of(module, use)
            if destination.is_kept or destination.names:
                return FOREVER
            last = max(last, moment_of(module, use, binding).last)
        return last
