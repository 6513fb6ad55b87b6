"""One step back along the flow of values: through variables, attributes, containers and the project's functions."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from porter.analysis.names.bindings import EACH, Binding, Function, Origin, unnarrowed
from porter.analysis.names.classes import ClassInfo, Definition, decorator_names
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import Local
from porter.analysis.source.syntax import children_of, last_name
from porter.analysis.values import kinds
from porter.analysis.values.inference import Inference
from porter.mapping import settings
from porter.mapping.schema import TENSOR


class Site(NamedTuple):
    """An expression, or a parameter, which stands for what is passed to it."""

    module: Module
    node: ast.AST

    def at(self, node: ast.AST) -> Site:
        return Site(self.module, node)


@dataclass(slots=True)
class Ancestry:
    """What the value at a site is made from."""

    nodes: Sequence[ast.AST] = ()  # of the same run of the same function
    elsewhere: Sequence[Site] = ()  # such as what another method has stored
    callees: Sequence[Definition] = ()  # the project's functions whose result it is
    is_open: bool = False  # and also from something that the source does not show
    is_from_outside: bool = False  # and from what code outside the project may pass in


class TensorCall(NamedTuple):
    """A call of one of PyTorch's functions, tensor methods or layers, by the last part of its name."""

    name: str
    operands: list[ast.expr]  # the receiver first, and keyword arguments last
    is_layer: bool = False


def arguments_of(call: ast.Call) -> list[ast.expr]:
    arguments = list(call.args)
    for keyword in call.keywords:
        arguments.append(keyword.value)
    return arguments


def operation_of(inference: Inference, module: Module, call: ast.Call) -> TensorCall | None:
    """An in-place method counts as the plain one."""
    callee, arguments = call.func, arguments_of(call)
    if api := inference.names.api(module, callee):
        return TensorCall(api.rpartition(".")[2].removesuffix("_"), arguments)
    called = inference.kinds(module, callee)
    if called.likely(kinds.StockLayer):
        first = min(layer.api for layer in called.of(kinds.StockLayer))
        return TensorCall(first.rpartition(".")[2], arguments, is_layer=True)
    if not isinstance(callee, ast.Attribute) or called.shows(kinds.Layer, kinds.Named):
        return None
    if inference.table.member(TENSOR, callee.attr):
        return TensorCall(callee.attr.removesuffix("_"), [callee.value, *arguments])
    return None


def earlier(inference: Inference, site: Site) -> Ancestry:
    """For an expression that is no operation, and only hands values on."""
    node = site.node
    if type(node) is ast.Name:  # the commonest nodes go first, since `match` is slow
        return _variable(inference, site, node)
    if type(node) is ast.Call:
        return _result(inference, site, node)
    if type(node) is ast.Attribute:
        return _attribute(inference, site, node)
    if type(node) is ast.Constant:
        return Ancestry()
    match node:
        case ast.Subscript(value) | ast.NamedExpr(_, value):
            return Ancestry([value])
        case ast.JoinedStr() | ast.Lambda() | ast.Slice():
            return Ancestry()
        case ast.IfExp(_, body, otherwise):
            return Ancestry([body, otherwise])
        case ast.ListComp(item) | ast.GeneratorExp(item) | ast.DictComp(_, item):
            return Ancestry([item])
    return Ancestry([child for child in children_of(node) if isinstance(child, ast.expr)])


class _Feeders(NamedTuple):
    """What one file shows to flow into a variable."""

    nodes: list[ast.AST]
    is_open: bool


def _variable(inference: Inference, site: Site, name: ast.Name) -> Ancestry:
    feeders = _feeders_at(site.module, name)
    if feeders is None:
        return _defined_elsewhere(inference, site) or Ancestry(is_open=True)
    return Ancestry(feeders.nodes, is_open=feeders.is_open)


def _feeders_at(module: Module, name: ast.Name) -> _Feeders | None:
    """None for a name that is imported or has no binding. Every search of every port shares the answer."""
    key = _Feeders, module.scopes.reaching.get(name, ())
    if key not in module.facts:
        bindings = unnarrowed(key[1])
        is_local = bindings and not any(binding.origin is Origin.IMPORT for binding in bindings)
        module.facts[key] = _feeders_of(module, bindings) if is_local else None
    feeders: _Feeders | None = module.facts[key]
    return feeders


def _feeders_of(module: Module, bindings: list[Binding]) -> _Feeders:
    nodes: list[ast.AST] = []
    is_open = False
    for binding in bindings:
        nodes += _written_into(module, binding)
        match binding.origin, binding.node:
            case Origin.PARAMETER | Origin.AUGMENTED, node:
                nodes.append(node)
            case Origin.VALUE, value:
                if not (EACH in binding.path and is_loader(value)):
                    nodes.append(unpacked(value, binding.path))
            case Origin.ANNOTATED, ast.AnnAssign(value=ast.expr() as value):
                nodes.append(value)
            case _:
                is_open = True
    return _Feeders(nodes, is_open)


def _defined_elsewhere(inference: Inference, site: Site) -> Ancestry | None:
    """A global of another file, or a constant of another package. None for anything else."""
    target = inference.names.target(site.module, site.node)
    if target is None:
        return None
    if not isinstance(target, Local):
        return Ancestry()
    feeders = _feeders_of(target.module, unnarrowed(target.bindings))
    return Ancestry(elsewhere=[Site(target.module, node) for node in feeders.nodes], is_open=feeders.is_open)


def is_loader(iterated: ast.AST) -> bool:
    """A data loader's batches are taken for ordinary ones."""
    words = settings("numbers")["loader_words"]
    text = ast.unparse(iterated).lower()
    return any(word in text for word in words)


def unpacked(value: ast.AST, path: tuple[int, ...]) -> ast.AST:
    """The part of `a, b = x, y` that one name gets."""
    for position in path:
        if not isinstance(value, ast.Tuple | ast.List) or not 0 <= position < len(value.elts):
            break
        if any(isinstance(item, ast.Starred) for item in value.elts):
            break
        value = value.elts[position]
    return value


def _written_into(module: Module, binding: Binding) -> list[ast.AST]:
    key = ("written into", binding)
    if key not in module.facts:
        module.facts[key] = [value for use in binding.uses for value in _written_through(module, use)]
    written: list[ast.AST] = module.facts[key]
    return written


def _written_through(module: Module, use: ast.AST) -> Iterator[ast.AST]:
    """What `x[i] = value`, `x.append(value)` or `x.fill_(value)` puts into `x`."""
    outer = module.parents[use]
    if not isinstance(outer, ast.Subscript | ast.Attribute) or outer.value is not use:
        return
    user = module.parents[outer]
    if isinstance(outer.ctx, ast.Store):
        if isinstance(outer, ast.Subscript) and isinstance(user, ast.Assign | ast.AugAssign):
            yield user.value
    elif isinstance(outer, ast.Attribute) and (call := module.call_of(outer)):
        if outer.attr in settings("numbers")["container_writes"]:
            yield from arguments_of(call)
        elif outer.attr.endswith("_"):
            yield call
    else:
        yield from _written_through(module, outer)


def passed_to(inference: Inference, module: Module, function: Function, parameter: ast.arg) -> Ancestry:
    """By all the callers in the project."""
    if getattr(function, "name", "") == "forward":
        return _layer_inputs(inference, module, function)
    passed = inference.callers.arguments(module, parameter)
    is_decorated = bool(_decorators_of(function) - set(settings("numbers")["passing_decorators"]))
    return Ancestry(
        elsewhere=[Site(*value) for value in passed.values],
        is_open=is_decorated or not passed.is_complete_here,
        is_from_outside=not passed.is_complete,
    )


def _decorators_of(function: Function) -> set[str]:
    """With those that are called, as `@torch.no_grad()` is."""
    decorators = getattr(function, "decorator_list", ())
    return {last_name(one.func if isinstance(one, ast.Call) else one) for one in decorators}


def _layer_inputs(inference: Inference, module: Module, forward: Function) -> Ancestry:
    """What the instances of a class are called with. One that the project holds may also be called out of sight."""
    cls = inference.classes.around(module, forward)
    initializer = cls.method("__init__") if cls else None
    if cls is None or initializer is None:
        return Ancestry(is_open=True)
    built = inference.callers.references(*initializer)
    is_open = bool(cls.node.decorator_list) or not built.is_complete_here
    inputs: list[Site] = []
    for home, name in built.values:
        construction = home.call_of(name)
        if construction and _leaves_the_project(inference, home, construction):
            continue
        is_open = True
        calls = calls_of(home, construction) if construction else None
        inputs += [Site(home, argument) for call in calls or () for argument in arguments_of(call)]
    return Ancestry(elsewhere=inputs, is_open=is_open, is_from_outside=True)


def _leaves_the_project(inference: Inference, module: Module, value: ast.expr) -> bool:
    """It is the result of a factory function that nothing in the project uses."""
    function = module.function(value)
    if function is None or not isinstance(module.parents[value], ast.Return) or decorator_names(function):
        return False
    uses = inference.callers.references(module, function)
    return uses.is_complete_here and not uses.values


def reads_of(module: Module, value: ast.AST) -> list[ast.expr] | None:
    """Where `name = value` or `self.name = value` is read. None if the value goes anywhere else."""
    match module.parents[value]:
        case ast.Assign([ast.Name() as name]) if name in module.scopes.stored:
            return list(module.scopes.stored[name].uses)
        case ast.Assign([ast.Attribute(ast.Name("self"), attribute)]):
            uses = module.attributes_by_name[attribute]
            return [use for use in uses if isinstance(use.ctx, ast.Load)] or None
    return None


def calls_of(module: Module, built: ast.Call) -> list[ast.Call] | None:
    """The calls of the layer that is built here. None if it also goes elsewhere."""
    if call := module.call_of(built):
        return [call]
    calls = [module.call_of(read) for read in reads_of(module, built) or ()]
    found = [call for call in calls if call]
    return found if found and len(found) == len(calls) else None


def _attribute(inference: Inference, site: Site, attribute: ast.Attribute) -> Ancestry:
    if attribute.attr in settings("numbers")["attributes_without_values"]:
        return Ancestry()
    if (sources := _defined_elsewhere(inference, site)) is not None:
        return sources
    owners = inference.kinds(site.module, attribute.value)
    stored = [value for owner in owners.of(kinds.Own) for value in _stored(owner.cls, attribute.attr)]
    if stored:
        return Ancestry(elsewhere=stored)
    return Ancestry([attribute.value], is_open=not owners.likely(kinds.Tensor, kinds.StockLayer))


def _stored(cls: ClassInfo, name: str) -> Iterator[Site]:
    """What the class and its ancestors put into `self.name`."""
    for known in cls.lineage:
        module = known.module
        values: list[ast.AST] = [value for _, value in known.registered.get(name, ())]
        for use in known.self_attributes.get(name, ()):
            statement = module.statement(use)
            if not isinstance(use.ctx, ast.Store):
                values += _written_through(module, use)
            elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign) and statement.value:
                values.append(statement.value)
        yield from (Site(module, value) for value in values)


def _result(inference: Inference, site: Site, call: ast.Call) -> Ancestry:
    """Of a call that is not PyTorch's."""
    definitions = _own_callees(inference.kinds(site.module, call.func))
    if definitions:
        return Ancestry(callees=definitions)
    parts = arguments_of(call)
    if isinstance(call.func, ast.Attribute):
        parts.append(call.func.value)
    is_builtin = isinstance(call.func, ast.Name) and call.func not in site.module.scopes.reaching
    is_builtin = is_builtin or _is_of_math(call.func)
    return Ancestry(parts, is_open=not is_builtin)


def _is_of_math(callee: ast.expr) -> bool:
    while isinstance(callee, ast.Attribute):
        if isinstance(callee.value, ast.Name):
            return callee.value.id == "math"
        callee = callee.value
    return False


def _own_callees(callee: kinds.Value) -> list[Definition]:
    forwards = [layer.cls.method("forward") for layer in callee.of(kinds.OwnLayer)]
    functions = [function.definition for function in callee.of(kinds.OwnFunction)]
    found = [definition for definition in [*forwards, *functions] if definition]
    if len(found) < 2:
        return found
    return sorted(found, key=lambda definition: (definition.module.path, definition.node.lineno))
