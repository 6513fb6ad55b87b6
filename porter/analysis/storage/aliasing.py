"""Whether a change in place can be observed: does anything else still see the tensor?"""

import ast
from collections.abc import Iterator, Mapping
from functools import cached_property

from porter.analysis.names.bindings import EACH, Binding, Origin, unnarrowed
from porter.analysis.names.classes import ClassInfo, Definition
from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import last_name
from porter.analysis.training.history import gradient_block
from porter.analysis.values.calls import returned_kinds, returned_values
from porter.analysis.values.inference import Inference
from porter.analysis.values.kinds import CONTAINERS, Kind, first_item, tags, union
from porter.mapping import Row
from porter.mapping.binding import parse_signature
from porter.mapping.schema import TENSOR

_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp, ast.DictComp)
_KEEPERS = (ast.Assign, ast.AnnAssign, ast.NamedExpr, ast.Yield)
_GETTERS = ("getattr", "next", "get", "setdefault")
_HELD = ("parameter", "buffer")


def _is_held(function: Definition, returned: ast.expr) -> bool:
    """`return self.cache`, or `return x` for a parameter `x`."""
    while isinstance(returned, ast.Subscript):
        returned = returned.value
    bindings = function.module.scopes.reaching.get(returned, ()) if isinstance(returned, ast.Name) else ()
    return isinstance(returned, ast.Attribute) or any(b.origin is Origin.PARAMETER for b in unnarrowed(bindings))


def _rebinds(statement: ast.Assign, use: ast.Name) -> bool:
    return all(isinstance(target, ast.Name) and target.id == use.id for target in statement.targets)


def in_place_flag(row: Row, call: ast.Call) -> ast.expr | None:
    """The `inplace` argument of a call, unless it is missing or plainly off."""
    names = parse_signature(row.signature).positional if row.signature else ()
    if "inplace" not in names:
        return None
    given = dict(zip(names, call.args, strict=False)) | {keyword.arg: keyword.value for keyword in call.keywords}
    flag = given.get("inplace")
    return None if isinstance(flag, ast.Starred) or (isinstance(flag, ast.Constant) and not flag.value) else flag


class Aliasing:
    def __init__(self, inference: Inference, module: Module, apis: Mapping[ast.AST, str]) -> None:
        self._apis = apis
        self.inference = inference
        self.module = module
        self._fresh: dict[Binding, bool] = {}

    def _row(self, call: ast.Call) -> Row | None:
        if name := self._apis.get(call.func):
            return self.inference.table.get(name)
        return self.inference.table.member(TENSOR, call.func.attr) if isinstance(call.func, ast.Attribute) else None

    def sources(self, node: ast.AST) -> list[ast.expr]:
        """The expressions whose memory the value may share."""
        match node:
            case ast.Subscript(value) | ast.Attribute(value, "data" | "T" | "mT") | ast.NamedExpr(_, value):
                return [value]
            case ast.IfExp(_, body, otherwise):
                return [body, otherwise]
            case ast.Tuple(items) | ast.List(items):
                return items
            case ast.ListComp(item) | ast.DictComp(_, item):
                return [item]
            case ast.Dict(_, values):
                return values
            case ast.Call(callee, arguments):
                row = self._row(node)
                if row and not row.is_layer:
                    shares = row.in_place or row.passes_input or row.returns in ("view", "views", "argument")
                    if not (shares or in_place_flag(row, node)):
                        return []
                    return (
                        [callee.value] if row.owner == TENSOR and isinstance(callee, ast.Attribute) else arguments[:1]
                    )
                if any(map(self._passes_input, self.inference.kinds(self.module, callee))):
                    return arguments[:1]
        return []

    def _passes_input(self, layer: Kind) -> bool:
        row = self.inference.table.get(layer.ref) if layer.tag == "module" and isinstance(layer.ref, str) else None
        if row is None:
            return False
        if row.name == "torch.nn.Sequential":
            return bool(layer.items) and all(map(self._passes_input, layer.items[0]))
        return row.passes_input or bool(layer.origin and in_place_flag(row, layer.origin))

    def is_fresh(self, node: ast.expr) -> bool:
        """Nothing will read this value again, under any name."""
        if isinstance(node, ast.Name):
            return self.is_private(node) and not self.is_read_later(node) and not self._outlives_its_file(node)
        if sources := self.sources(node):
            return all(map(self.is_fresh, sources))
        return self._returns_fresh(node) if isinstance(node, ast.Call) else not isinstance(node, ast.Attribute)

    def _outlives_its_file(self, use: ast.Name) -> bool:
        """A global variable may be imported, or looked at in a notebook."""
        statement = self.module.statement(use)
        return not (self.module.function(use) or (isinstance(statement, ast.Assign) and _rebinds(statement, use)))

    def _returns_fresh(self, call: ast.Call) -> bool:
        """A layer or an operator makes a new tensor; a getter hands out one that its owner keeps."""
        if call.func in self._apis:
            return True
        name = last_name(call.func)
        if name in _GETTERS or any(kind.ref in _HELD for kind in self.inference.kinds(self.module, call)):
            return False
        functions = [kind.ref for kind in self.inference.kinds(self.module, call.func) if kind.tag == "function"]
        return not any(_is_held(one, value) for one in functions for value in returned_values(one))

    def is_detached(self, node: ast.AST, depth: int = 0) -> bool:
        """Is it another tensor's `.data` or `detach()`, or a view of that?"""
        if isinstance(node, ast.Name):
            bindings = unnarrowed(self.module.scopes.reaching.get(node, ())) if depth < 3 else []
            return any(b.origin is Origin.VALUE and self.is_detached(b.node, depth + 1) for b in bindings)
        inner = node.func if isinstance(node, ast.Call) else node
        if isinstance(inner, ast.Attribute) and inner.attr in ("data", "detach"):
            return "tensor" in tags(self.inference.kinds(self.module, inner.value))
        return any(self.is_detached(source, depth) for source in self.sources(node))

    def is_private(self, use: ast.Name) -> bool:
        """The variable is the value's only name, so rebinding it does what changing the value would."""
        bindings = unnarrowed(self.module.scopes.reaching.get(use, ()))
        function = self.module.function(use)
        frozen = gradient_block(self.inference.names, self.module, use)  # a new value there has no gradient
        return bool(bindings) and all(
            self.module.function(binding.node) is function
            and (frozen is None or frozen in self.module.ancestors(binding.node))
            and self._starts_fresh(binding)
            and not any(
                other is not use and self._escapes(other) and self._may_precede(other, use) for other in binding.uses
            )
            for binding in bindings
        )

    def owns_its_items(self, use: ast.Name) -> bool:
        """Is the list or dict private, with nothing put into it that has another name?"""
        uses = [other for binding in unnarrowed(self.module.scopes.reaching.get(use, ())) for other in binding.uses]
        calls = [call for other in uses if isinstance(call := self._user(other), ast.Call) and other not in call.args]
        return self.is_private(use) and all(self.is_fresh(item) for call in calls for item in call.args)

    def _starts_fresh(self, binding: Binding) -> bool:
        if binding not in self._fresh:
            self._fresh[binding] = True  # a loop that feeds a variable back to itself adds no other name
            node = binding.node
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                fresh = self.is_private(node.target)
            elif EACH in binding.path:  # a new iterator may well yield old tensors
                fresh = isinstance(node, ast.Call) and bool(self.sources(node)) and self.is_fresh(node)
            elif isinstance(node, ast.AnnAssign):
                fresh = node.value is None or self.is_fresh(node.value)
            else:
                parent = self.module.parents.get(node)
                has_twin = isinstance(parent, ast.Assign) and len(parent.targets) > 1
                fresh = (
                    binding.origin is Origin.VALUE
                    and isinstance(node, ast.expr)
                    and not has_twin
                    and self.is_fresh(node)
                )
            self._fresh[binding] = fresh
        return self._fresh[binding]

    def _escapes(self, use: ast.Name) -> bool:
        node: ast.AST = use
        while node in self.sources(outer := self._user(node)):
            node = outer
        if isinstance(outer, ast.Call) and isinstance(outer.func, ast.Attribute):
            return outer.func.attr in ("append", "extend", "insert") and node in outer.args
        if isinstance(outer, ast.AugAssign):
            return isinstance(node, ast.List | ast.Tuple)
        if isinstance(outer, ast.Assign) and _rebinds(outer, use):
            return False
        return isinstance(outer, _KEEPERS) and not isinstance(getattr(node, "ctx", None), ast.Store)

    def _user(self, node: ast.AST) -> ast.AST:
        parent = self.module.parents[node]
        return self.module.call_of(parent) or parent if isinstance(parent, ast.Attribute) else parent

    def _may_precede(self, first: ast.expr, second: ast.expr) -> bool:
        if (first.lineno, first.col_offset) < (second.lineno, second.col_offset):
            return True
        return isinstance(second, ast.Name) and self._repeats(second, also=first)

    def _repeats(self, use: ast.Name, also: ast.AST) -> bool:
        """Do the use and `also` share a loop that the variable's value outlives?"""
        loops = {outer for outer in self.module.ancestors(use) if isinstance(outer, _LOOPS)}
        loops &= set(self.module.ancestors(also))
        bindings = unnarrowed(self.module.scopes.reaching.get(use, ()))
        return any(not any(loop in self.module.ancestors(binding.node) for binding in bindings) for loop in loops)

    def is_read_later(self, use: ast.Name) -> bool:
        statement = self.module.statement(use)
        others = [other for binding in unnarrowed(self.module.scopes.reaching.get(use, ())) for other in binding.uses]
        if isinstance(statement, ast.Assign) and _rebinds(statement, use):
            others = [other for other in others if self.module.statement(other) is statement]
        return self._repeats(use, also=use) or any(
            other is not use
            and not self._reads_shape_only(other)
            and not self._exclusive(use, other)
            and (other.lineno > use.lineno or self.module.statement(other) is statement)
            for other in others
        )

    def _reads_shape_only(self, use: ast.Name) -> bool:
        parent = self.module.parents[use]
        return isinstance(parent, ast.Attribute) and parent.attr in ("shape", "size", "dim", "ndim", "dtype", "device")

    def _exclusive(self, first: ast.AST, second: ast.AST) -> bool:
        """Are they on the two sides of one `if`, or does the first return before the second?"""
        path = [second, *self.module.ancestors(second)]
        child = first
        for outer in self.module.ancestors(first):
            if outer in path:
                if isinstance(outer, ast.If | ast.IfExp):
                    taken, other = child, path[path.index(outer) - 1]
                    body = outer.body if isinstance(outer.body, list) else [outer.body]
                    return outer.test not in (taken, other) and (taken in body) != (other in body)
                return False
            if isinstance(outer, ast.Return):
                return outer not in path
            child = outer
        return False

    def base_read_later(self, node: ast.expr) -> bool:
        """Is the value a view of another variable that is read again?"""
        if isinstance(node, ast.Name):
            bindings = unnarrowed(self.module.scopes.reaching.get(node, ()))
            views = [
                b.node for b in bindings if b.origin is Origin.VALUE and isinstance(b.node, ast.Call | ast.Subscript)
            ]
            return any(self._views_live_variable(view) for view in views)
        return isinstance(node, ast.Call) and self._views_live_variable(node)

    def older_view_read_later(self, node: ast.expr) -> bool:
        """Was a view of the variable given a name before, which is read after this point?"""
        bindings = unnarrowed(self.module.scopes.reaching.get(node, ())) if isinstance(node, ast.Name) else []
        for use in (use for binding in bindings for use in binding.uses if use.lineno < node.lineno):
            view = self._user(use)
            if isinstance(view, ast.Subscript | ast.Call) and self._views_live_variable(view):
                statement = self.module.parents[view]
                named = (
                    self.module.scopes.stored.get(statement.targets[0]) if isinstance(statement, ast.Assign) else None
                )
                if named and any(later.lineno > node.lineno for later in named.uses):
                    return True
        return False

    def _views_live_variable(self, view: ast.expr) -> bool:
        row = self._row(view) if isinstance(view, ast.Call) else None
        if isinstance(view, ast.Call) and not (row and row.returns in ("view", "views")):
            return False
        for source in self.sources(view):
            if isinstance(source, ast.Name):
                is_tensor = tags(self.inference.kinds(self.module, source)) - {"unknown"} == {"tensor"}
                return is_tensor and self.is_read_later(source)
            return isinstance(source, ast.Call | ast.Subscript) and self._views_live_variable(source)
        return False

    @cached_property
    def observed_layers(self) -> frozenset[ast.Call]:
        """Where the layers are built whose `inplace=True` changes a tensor that something else reads."""
        activations = set(filter(self._builds_in_place_layer, self.module.scopes.calls))
        found: set[ast.Call] = set()
        for call in self.module.scopes.calls if activations else ():
            if len(call.args) == 1:
                changing = self._changing(self.inference.kinds(self.module, call.func)) & activations
                if changing and not self.is_fresh(call.args[0]):
                    found |= changing
        for layers in self._handed_out(activations) if activations else ():
            found |= self._changing(layers) & activations
        return frozenset(found)

    def _handed_out(self, activations: set[ast.Call]) -> Iterator[frozenset[Kind]]:
        """Layers that get a tensor from a call out of sight: the first of a Sequential subclass, or of a result."""
        for info in self.inference.classes.defined_in(self.module):
            init = info.own_methods.get("__init__")
            if init and info.stock_base and info.stock_base.name == "torch.nn.Sequential":
                yield self._first_child(init)
        if all(self.inference.classes.around(self.module, call) for call in activations):
            return
        for bindings in self.module.scopes.top.bindings.values():
            if isinstance(node := bindings[0].node, ast.FunctionDef) and not bindings[0].uses:
                yield frozenset(k for k in returned_kinds(self.inference, Definition(self.module, node)) if k.items)

    def _first_child(self, init: ast.FunctionDef) -> frozenset[Kind]:
        calls = [node for node in ast.walk(init) if isinstance(node, ast.Call) and node.args]
        for call in sorted(calls, key=lambda node: node.lineno):
            method = getattr(call.func, "attr", "")
            if method in ("__init__", "add_module", "append") and not isinstance(call.args[-1], ast.Name):
                child = call.args[0 if method == "__init__" else -1]
                given = self.inference.kinds(self.module, child.value if isinstance(child, ast.Starred) else child)
                return union(first_item(kind) if kind.tag in CONTAINERS else frozenset({kind}) for kind in given)
        return frozenset()

    def _builds_in_place_layer(self, call: ast.Call) -> bool:
        name = self._apis.get(call.func)
        row = self.inference.table.get(name) if name else None
        if row is None and "inplace" in [keyword.arg for keyword in call.keywords]:
            rows = [
                self.inference.table.get(k.ref) for k in self.inference.kinds(self.module, call.func) if k.tag == "api"
            ]
            row = next(filter(None, rows), None)
        return bool(row and row.is_layer and in_place_flag(row, call))

    def _changing(self, layers: frozenset[Kind]) -> set[ast.Call]:
        """The origins of the layers that get the caller's own tensor: these, or the first of a Sequential."""
        found = set()
        for layer in layers:
            if layer.tag == "module" and layer.origin and not isinstance(layer.ref, ClassInfo):
                found |= self._changing(first_item(layer)) if len(layer.items) > 1 else {layer.origin}
        return found
