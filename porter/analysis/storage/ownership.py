"""Who else can see a tensor's memory. A plain form is right only where the answer is nobody."""

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto

from porter.analysis.names.bindings import Binding, Origin
from porter.analysis.names.classes import Definition
from porter.analysis.names.modules import Module
from porter.analysis.storage.destinations import MAX_NESTED_CALLS, READ, Destinations, passed_operands
from porter.analysis.storage.sharing import Sharing, operands_of
from porter.analysis.storage.variables import Variables, bindings_at
from porter.analysis.values import kinds
from porter.analysis.values.calls import returned_values
from porter.analysis.values.inference import Inference


class SharingLink(Enum):
    ELSEWHERE = auto()  # some other name or object
    PARENT = auto()  # a tensor that it was indexed from, and that the program no longer reads


# A parameter stands for whatever the caller passed.
Owners = frozenset[ast.arg | SharingLink]
_ELSEWHERE: Owners = frozenset({SharingLink.ELSEWHERE})


@dataclass
class _Trace:
    """The owners found in an expression itself, and the variables whose owners it inherits."""

    owners: set[ast.arg | SharingLink] = field(default_factory=set)
    bindings: list[Binding] = field(default_factory=list)


class Ownership:
    """The questions that rules ask, about expressions of the file that is being ported."""

    def __init__(self, inference: Inference, module: Module) -> None:
        self.inference = inference
        self.module = module
        self.sharing = Sharing(inference)
        self.destinations = Destinations(self.sharing)
        self.variables = Variables(self.destinations)
        self._of_bindings: dict[Binding, Owners] = {}
        self._of_results: dict[ast.AST, Owners] = {}
        self._of_attributes: dict[str, bool] = {}
        self._open_calls = 0

    def is_disposable(self, node: ast.expr) -> bool:
        """Nothing will read this value again, under any name, so a change to it may as well make a new one."""
        return self._owners(self.module, node) <= {SharingLink.PARENT}

    def is_private(self, use: ast.Name) -> bool:
        """The variable is the value's only name, so rebinding it does what changing the value would."""
        return self._other_owners(use) <= {SharingLink.PARENT}

    def stands_alone(self, use: ast.Name) -> bool:
        """It is private, and not tied to a parent, to which MindSpore would pass an item assignment on."""
        return not self._other_owners(use)

    def is_private_attribute(self, name: str) -> bool:
        """In this file, the attribute only ever gets new values, and gives them no other name."""
        if name not in self._of_attributes:
            self._of_attributes[name] = all(map(self._leaves_private, self.module.attributes_by_name[name]))
        return self._of_attributes[name]

    def handed_back(self, call: ast.Call) -> list[ast.expr]:
        """The arguments that a function of the project may return, or return a view of."""
        functions = self.sharing.effect(self.module, call).runs
        return [operand for function in functions for operand in self._returned_operands(function, call, _Trace())]

    def _leaves_private(self, attribute: ast.Attribute) -> bool:
        if isinstance(attribute.ctx, ast.Load):
            return self.destinations.of(self.module, attribute) == READ
        statement = self.module.statement(attribute)
        return not isinstance(statement, ast.Assign) or self.is_disposable(statement.value)

    def _other_owners(self, use: ast.Name) -> Owners:
        if not self.variables.has_given_no_name(self.module, use):
            return _ELSEWHERE
        return self._resolved(self.module, _Trace(bindings=bindings_at(self.module, use)))

    def _owners(self, module: Module, node: ast.expr) -> Owners:
        return self._resolved(module, self._trace(module, [node]))

    def _resolved(self, module: Module, trace: _Trace) -> Owners:
        self._settle(module, trace.bindings)
        return frozenset(trace.owners).union(*(self._of_bindings[binding] for binding in trace.bindings))

    def _settle(self, module: Module, start: list[Binding]) -> None:
        """Find the owners of these bindings and of all that they come from, in loops too, without recursion."""
        traces: dict[Binding, _Trace] = {}
        heirs: dict[Binding, list[Binding]] = defaultdict(list)
        pending = list(start)
        while pending:
            binding = pending.pop()
            if binding not in traces and binding not in self._of_bindings:
                traces[binding] = self._trace_binding(module, binding)
                pending += traces[binding].bindings
                for source in traces[binding].bindings:
                    heirs[source].append(binding)
        changed = list(heirs)
        while changed:
            source = changed.pop()
            inherited = traces[source].owners if source in traces else self._of_bindings[source]
            for heir in heirs.get(source, ()):
                if not inherited <= traces[heir].owners:
                    traces[heir].owners |= inherited
                    changed.append(heir)
        self._of_bindings.update((binding, frozenset(trace.owners)) for binding, trace in traces.items())

    def _trace_binding(self, module: Module, binding: Binding) -> _Trace:
        inserted = self._inserted_items(module, binding)
        match binding.origin, binding.node:
            case Origin.PARAMETER, ast.arg() as parameter:
                trace = self._trace(module, inserted)
                trace.owners.add(parameter)
            case Origin.AUGMENTED, ast.AugAssign(ast.Name() as target, _, value):
                is_list = self.inference.kinds(module, value).shows(kinds.Container)
                trace = self._trace(module, [*inserted, value] if is_list else inserted)
                self._follow(module, target, trace)
            case Origin.ANNOTATED, ast.AnnAssign(_, _, value):
                trace = self._trace(module, [*inserted, value] if value else inserted)
            case Origin.VALUE, ast.expr() as value if not self._has_twin(module, value):
                trace = self._trace(module, [*inserted, self._unpacked_part(value, binding.path)])
                if binding.path and self.inference.kinds(module, value).may_be(kinds.Tensor):
                    trace.owners.add(SharingLink.PARENT)
            case _:
                trace = _Trace({SharingLink.ELSEWHERE})
        return trace

    def _unpacked_part(self, value: ast.expr, path: tuple[int, ...]) -> ast.expr:
        """In `a, b = x, y`, only `x` goes to `a`."""
        for place in path:
            if not isinstance(value, ast.Tuple) or any(isinstance(item, ast.Starred) for item in value.elts):
                break
            if not 0 <= place < len(value.elts):
                break
            value = value.elts[place]
        return value

    def _has_twin(self, module: Module, value: ast.expr) -> bool:
        """`a = b = value`, or `(a := value)`."""
        parent = module.parents[value]
        if isinstance(parent, ast.Assign) and len(parent.targets) > 1:
            return self.sharing.has_memory(module, value)
        return isinstance(parent, ast.NamedExpr)

    def _inserted_items(self, module: Module, binding: Binding) -> list[ast.expr]:
        """What is put into the value later, if it is a list or a dict."""
        items: list[ast.expr] = []
        for use in binding.uses:
            parent = module.parents[use]
            outer = module.parents[parent]
            if isinstance(parent, ast.Attribute) and parent.attr in self.sharing.knowledge["inserting_methods"]:
                if isinstance(outer, ast.Call) and not self.sharing.row(module, outer):
                    items += operands_of(outer)
            elif isinstance(parent, ast.Subscript) and parent.value is use and isinstance(parent.ctx, ast.Store):
                statement = module.statement(parent)
                if isinstance(statement, ast.Assign) and not self.destinations.copies_values(module, parent):
                    items.append(statement.value)
        return items

    def _trace(self, module: Module, start: list[ast.expr]) -> _Trace:
        trace, pending = _Trace(), list(start)
        while pending and SharingLink.ELSEWHERE not in trace.owners:
            node = pending.pop()
            if isinstance(node, ast.Constant) or not self.sharing.has_memory(module, node):
                continue
            if isinstance(node, ast.Name):
                if not self.variables.is_last_use(module, node):
                    trace.owners.add(SharingLink.ELSEWHERE)
                self._follow(module, node, trace)
                continue
            effect = self.sharing.effect(module, node)
            pending += effect.shares
            if effect.hands_out:
                trace.owners.add(SharingLink.ELSEWHERE)
            if isinstance(node, ast.Subscript) and self.inference.kinds(module, node.value).may_be(kinds.Tensor):
                trace.owners.add(SharingLink.PARENT)
            for function in effect.runs:
                assert isinstance(node, ast.Call)
                pending += self._returned_operands(function, node, trace)
        return trace

    def _follow(self, module: Module, use: ast.Name, trace: _Trace) -> None:
        if self.variables.has_given_no_name(module, use):
            trace.bindings += bindings_at(module, use)
        else:
            trace.owners.add(SharingLink.ELSEWHERE)

    def _returned_operands(self, function: Definition, call: ast.Call, trace: _Trace) -> list[ast.expr]:
        """The arguments that the function may hand back. Its result's other owners go into the trace."""
        operands: list[ast.expr] = []
        for owner in self._result_owners(function):
            if isinstance(owner, SharingLink):
                trace.owners.add(owner)
            elif passed := passed_operands(function, call, owner):
                operands += passed
            else:  # `self`, or a default
                trace.owners.add(SharingLink.ELSEWHERE)
        return operands

    def _result_owners(self, function: Definition) -> Owners:
        if function.node not in self._of_results:
            values = returned_values(function)
            is_cached = any("cache" in ast.unparse(item) for item in getattr(function.node, "decorator_list", ()))
            if is_cached or not values or self._open_calls == MAX_NESTED_CALLS:  # a generator has no values here
                return _ELSEWHERE
            self._of_results[function.node] = _ELSEWHERE  # the safe answer, for a function that calls itself
            self._open_calls += 1
            self._of_results[function.node] = self._resolved(function.module, self._trace(function.module, values))
            self._open_calls -= 1
        return self._of_results[function.node]
