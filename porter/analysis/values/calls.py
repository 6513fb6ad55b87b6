"""The kinds that a call returns."""

import ast

from porter.analysis.names.classes import Definition, decorator_names
from porter.analysis.names.modules import Module
from porter.analysis.values import kinds
from porter.analysis.values.annotations import annotated_kinds
from porter.analysis.values.builtin_calls import Arguments, container_method, known_function
from porter.analysis.values.kinds import LIKELY_TENSOR, NOTHING, UNKNOWN, Kind, Value, one, union
from porter.analysis.values.solver import Solver
from porter.mapping import Row, Table, settings
from porter.mapping.schema import MODULE, TENSOR

_GIVING_TENSORS = frozenset(
    {"torch", "torch.nn.functional", "torch.nn.init", "torch.linalg", "torch.fft", "torch.special", TENSOR}
)
_SOME_OBJECT = one(kinds.Instance()) | UNKNOWN


def row_result(row: Row) -> Value:
    if row.fields:
        named = kinds.fixed_tuple(*[kinds.TENSOR] * len(row.fields), fields=row.fields)
        return named | kinds.TENSOR if row.returns == "tensor" else named
    if row.returns == "instance":
        return one(kinds.StockInstance(api=row.name))
    if row.returns in kinds.RESULTS:
        return kinds.RESULTS[row.returns]
    return kinds.TENSOR if row.owner in _GIVING_TENSORS and not row.todo else UNKNOWN


def is_tensors_alone(table: Table, name: str) -> bool:
    """Do tensors have a member of this name, and NumPy's arrays none?"""
    return table.member(TENSOR, name) is not None and name not in settings("receivers")["array_names"]


def returned_values(definition: Definition) -> list[ast.expr]:
    function = definition.node
    if isinstance(function, ast.Lambda):
        return [function.body]
    returns = definition.module.scopes.of[function].returns
    return [statement.value for statement in reversed(returns) if statement.value]


def returned_kinds(solver: Solver, definition: Definition) -> Value:
    return solver.memo.once(("returns", definition.node), _returned_kinds, solver, definition)


def _returned_kinds(solver: Solver, definition: Definition) -> Value:
    module, function = definition
    if yields := module.scopes.of[function].yields:
        if decorator_names(function):  # such as contextmanager
            return UNKNOWN
        return kinds.container(kinds.Iterator, union([_yielded(solver, module, node) for node in yields]))
    values = returned_values(definition)
    found = union([solver.kinds(module, value) for value in values]) if values else UNKNOWN
    annotation = None if isinstance(function, ast.Lambda) else function.returns
    if annotation and not found.is_proved:
        return annotated_kinds(solver, module, annotation) | (found - UNKNOWN)
    return found


def _yielded(solver: Solver, module: Module, node: ast.Yield | ast.YieldFrom) -> Value:
    value = solver.kinds(module, node.value) if node.value else kinds.NONE
    return value.element() if isinstance(node, ast.YieldFrom) else value


def result_of_calling(solver: Solver, callees: Value) -> Value:
    """For a call that the source does not show, so only the project's own functions tell."""
    results = [returned_kinds(solver, function.definition) for function in callees.of(kinds.OwnFunction)]
    return union(results) if callees.surely(kinds.OwnFunction) else union(results) | UNKNOWN


def keeps_tensors(dotted: str) -> bool:
    """Is it a function of NumPy's that gives a tensor for a tensor?"""
    package, _, name = dotted.partition(".")
    return package == "numpy" and name in settings("receivers")["numpy"]["keeping_tensors"]


class CallResult:
    def __init__(self, solver: Solver, module: Module, call: ast.Call) -> None:
        self.solver = solver
        self.table = solver.table
        self.module = module
        self.call = call
        self.arguments = Arguments(solver, module, call)
        self.knowledge = settings("receivers")

    def value(self) -> Value:
        callee = self.call.func
        if self.solver.names.target(self.module, callee) is None:
            if isinstance(callee, ast.Name):
                found = known_function(callee.id, self.arguments)
                return self._of_unknown_callee() if found is None else found
            if isinstance(callee, ast.Attribute):
                receivers = self.solver.kinds(self.module, callee.value)
                return union([self._of_method(receiver, callee.attr) for receiver in receivers])
        return self._of_callee()

    def _of_callee(self) -> Value:
        return union([self._of_one_callee(kind) for kind in self.solver.kinds(self.module, self.call.func)])

    def _of_one_callee(self, callee: Kind) -> Value:
        match callee:
            case kinds.Api() if row := self.table.get(callee.name):
                return self._of_row(row)
            case kinds.Api() | kinds.Foreign():
                return self._of_other_package(callee.name)
            case kinds.Layer():
                return self._of_forward(callee)
            case kinds.OwnClass():
                return kinds.instance(callee.cls, self.call)
            case kinds.OwnFunction() if self._gives_arguments_back(callee.definition):
                return self._arguments_wrapped()
            case kinds.OwnFunction():
                return returned_kinds(self.solver, callee.definition)
            case kinds.OwnInstance() if method := callee.cls.method("__call__"):
                return returned_kinds(self.solver, method) | self._of_unknown_callee()
            case kinds.Null():
                return NOTHING
        return self._of_unknown_callee()

    def _gives_arguments_back(self, definition: Definition) -> bool:
        files = self.knowledge["wraps_arguments"].get(getattr(definition.node, "name", ""), ())
        return any(str(definition.module.path).endswith(file) for file in files)

    def _arguments_wrapped(self) -> Value:
        """Each comes back in its own place, as itself or in a wrapper."""
        if not self.call.args or any(isinstance(argument, ast.Starred) for argument in self.call.args):
            return UNKNOWN
        results = [given | UNKNOWN for given in self.arguments.positional()]
        return results[0] if len(results) == 1 else kinds.fixed_tuple(*results)

    def _of_unknown_callee(self) -> Value:
        return LIKELY_TENSOR if self.arguments.at(0).shows(kinds.Tensor) else UNKNOWN

    def _of_other_package(self, dotted: str) -> Value:
        if (found := known_function(dotted, self.arguments)) is not None:
            return found
        if keeps_tensors(dotted) and self.arguments.at(0).surely(kinds.Tensor):
            return kinds.TENSOR
        if word := self.knowledge["libraries"].get(dotted.partition(".")[0]):
            return kinds.RESULTS[word]
        is_class = dotted.rpartition(".")[2][:1].isupper()
        if is_class and not self.arguments.at(0).shows(kinds.Tensor):
            return _SOME_OBJECT
        return self._of_unknown_callee()

    def _of_row(self, row: Row) -> Value:
        if row.is_layer:
            held, first = self._children(row)
            return one(kinds.StockLayer(held, first, self.call, api=row.name))
        return self.arguments.at(0) if row.returns == "argument" else row_result(row)

    def _children(self, row: Row) -> tuple[Value | None, Value]:
        """Those of a new container, and the first of them."""
        source = self.knowledge["containers"].get(row.name)
        if source is None:
            return None, NOTHING
        if source == "parameters":
            return kinds.PARAMETER, NOTHING
        if not self.call.args:
            return (kinds.LAYER if self.call.keywords else NOTHING), NOTHING
        first = self.call.args[0]
        is_spread = isinstance(first, ast.Starred)
        given = self.solver.kinds(self.module, first.value if isinstance(first, ast.Starred) else first)
        if source == "arguments" and not is_spread and not given.shows(kinds.Dict):
            return union(self.arguments.positional()), given
        held = given.item() | union(self.arguments.positional()[1:])
        if held.shows(kinds.Unknown):
            held = (held - UNKNOWN) | kinds.LAYER
        return held, given.first_item()

    def _of_forward(self, layer: kinds.Layer) -> Value:
        if isinstance(layer, kinds.OwnLayer):
            method = layer.cls.method("forward")
            found = returned_kinds(self.solver, method) if method else UNKNOWN
            return found | LIKELY_TENSOR if found.shows(kinds.Unknown) else found
        row = self.table.get(layer.api) if isinstance(layer, kinds.StockLayer) else None
        if row is None or row.name in self.knowledge["containers"]:
            return LIKELY_TENSOR
        return kinds.RESULTS.get(row.returns, kinds.TENSOR)

    def _of_method(self, receiver: Kind, name: str) -> Value:
        match receiver:
            case kinds.Tensor():
                return self._of_tensor_method(name)
            case kinds.Super():
                inherited = receiver.cls.method(name, inherited_only=True)
                return returned_kinds(self.solver, inherited) if inherited else self._of_unknown_callee()
            case kinds.OwnLayer() if receiver.cls.defines(name) and self._gives_layer_back(name):
                return one(receiver) | self._of_callee()
            case kinds.Own() if receiver.cls.defines(name):
                return self._of_callee()
            case kinds.Holder() if found := container_method(receiver, name, self.arguments):
                return found
            case kinds.Layer():
                return self._of_layer_method(receiver, name)
            case kinds.StockInstance() if row := self.table.member(receiver.api, name):
                return row_result(row)
            case kinds.Array() if is_tensors_alone(self.table, name):  # NumPy hands back a tensor that it is given
                return self._of_tensor_method(name)
            case kinds.Array():
                return kinds.RESULTS[self.knowledge["array_methods"].get(name, "array")]
            case kinds.Str():
                return kinds.RESULTS[self.knowledge["str_methods"].get(name, "str")]
            case kinds.Null():
                return NOTHING
        if name in ("parse_args", "parse_known_args"):
            options = one(kinds.ParsedOptions(self.module))
            return options if name == "parse_args" else kinds.fixed_tuple(options, kinds.OTHER)
        return kinds.OTHER if isinstance(receiver, kinds.Other) else self._of_unknown_receiver(name)

    def _gives_layer_back(self, name: str) -> bool:
        """An override of a method such as `to` ends in `super().to(...)`, which shows no class."""
        row = self.table.member(MODULE, name)
        return row is not None and row.returns == "self"

    def _of_tensor_method(self, name: str) -> Value:
        if name == "size":
            return kinds.INT if self.call.args or self.call.keywords else kinds.SHAPE
        row = self.table.member(TENSOR, name)
        return row_result(row) if row else UNKNOWN

    def _of_layer_method(self, layer: kinds.Layer, name: str) -> Value:
        row = self.table.member(MODULE, name)
        if row is None:
            return self._of_unknown_callee()
        if name == "forward":
            return self._of_forward(layer)
        return one(layer) if row.returns == "self" else row_result(row)

    def _of_unknown_receiver(self, name: str) -> Value:
        on_tensor, on_module = self.table.member(TENSOR, name), self.table.member(MODULE, name)
        if on_tensor is None:
            return self._of_layer_method(kinds.Layer(), name) | UNKNOWN if on_module else self._of_unknown_callee()
        has_torch_keyword = any(keyword.arg in self.knowledge["torch_keywords"] for keyword in self.call.keywords)
        is_shared = name in self.knowledge["shared_names"] and not (name == "size" and self.call.args)
        if has_torch_keyword or (on_tensor.is_callable and not is_shared and not on_module):
            return self._of_tensor_method(name)
        return kinds.SHAPE | UNKNOWN if name == "size" else UNKNOWN
