"""The layers with `inplace=True` whose change something may see."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from porter.analysis.names.mentions import Mention
from porter.analysis.source.syntax import last_name
from porter.analysis.storage.ownership import Ownership
from porter.analysis.storage.sharing import in_place_flag
from porter.analysis.values import kinds
from porter.mapping.schema import SEQUENTIAL

_FEW_FILES = 4  # each has to be parsed


class InPlaceLayers:
    """A layer stays plain if it follows one that makes a new tensor, or if each call in sight gives it one."""

    def __init__(self, ownership: Ownership) -> None:
        self.ownership = ownership
        self.inference = ownership.inference
        self.module = ownership.module
        self._applied: set[ast.Call] = set()
        self._observed: set[ast.Call] = set()
        for call in self.module.scopes.calls:
            if len(call.args) == 1 and (origins := self._first_layers(self._kinds(call.func))):
                self._note(call, origins)
        self._observed |= self._first_layers(kinds.union(self._applied_out_of_sight()))

    def is_observed(self, origin: ast.Call) -> bool:
        """`origin` is the call that builds the layer."""
        is_watched = "register_forward_hook" in self.module.attributes_by_name  # a hook may keep any layer's output
        if is_watched or origin in self._observed:
            return True
        if (earlier := self._earlier_layers(origin)) is not None:
            return bool(earlier) and all(map(self._may_pass_input, earlier))
        if self._leaves_the_file(origin):
            return True
        return origin not in self._applied and not self._is_never_read(origin)

    def changes_argument(self, call: ast.Call) -> bool:
        """Does this call apply such a layer, of this file?"""
        return len(call.args) == 1 and not self._applied.isdisjoint(self._first_layers(self._kinds(call.func)))

    def _kinds(self, node: ast.AST) -> kinds.Value:
        return self.inference.kinds(self.module, node)

    def _note(self, call: ast.Call, origins: set[ast.Call]) -> None:
        origins = {origin for origin in origins if origin in self.module.parents and flag_of(self.ownership, origin)}
        self._applied |= origins
        if not origins <= self._observed and not self.ownership.is_disposable(call.args[0]):
            self._observed |= origins

    def _first_layers(self, layers: kinds.Value) -> set[ast.Call]:
        """The origins of the layers that get the caller's own tensor: these, or the first of a Sequential."""
        found = set()
        for layer in layers.of(kinds.Layer):
            if layer.first:
                found |= self._first_layers(layer.first)
            elif layer.origin and not isinstance(layer, kinds.OwnLayer):
                found.add(layer.origin)
        return found

    def _may_pass_input(self, node: ast.expr) -> bool:
        layers = self._kinds(node)
        return layers.surely(kinds.StockLayer) and any(map(self.ownership.sharing.may_pass_input, layers))

    def _earlier_layers(self, origin: ast.Call) -> list[ast.expr] | None:
        """The layers that stand before this one in a sequence, or None if it is not put into one."""
        node: ast.AST = origin
        parent = self.module.parents[node]
        while isinstance(parent, ast.IfExp) or self._is_named_pair(parent):
            node, parent = parent, self.module.parents[parent]
        if isinstance(parent, ast.List | ast.Tuple) and isinstance(node, ast.expr):
            is_added = isinstance(self.module.parents[parent], ast.AugAssign | ast.BinOp)
            return [] if is_added else parent.elts[: parent.elts.index(node)]
        if isinstance(parent, ast.Call) and last_name(parent.func) in self.ownership.sharing.knowledge["layer_adding"]:
            if isinstance(node, ast.expr) and node in parent.args and last_name(parent.func) != "add_module":
                return parent.args[: parent.args.index(node)]
            return []
        return None

    def _is_named_pair(self, node: ast.AST) -> bool:
        """`("relu", nn.ReLU())`, as in an OrderedDict."""
        return isinstance(node, ast.Tuple) and len(node.elts) == 2 and self._kinds(node.elts[0]).shows(kinds.Str)

    def _target(self, origin: ast.Call) -> ast.expr | None:
        statement = self.module.parents[origin]
        return statement.targets[0] if isinstance(statement, ast.Assign) else None

    def _is_never_read(self, origin: ast.Call) -> bool:
        target = self._target(origin)
        if isinstance(target, ast.Attribute):
            return not any(isinstance(use.ctx, ast.Load) for use in self.module.attributes_by_name[target.attr])
        return isinstance(target, ast.Name) and not self.module.scopes.stored[target].uses

    def _leaves_the_file(self, origin: ast.Call) -> bool:
        """Is it passed to a class of another file, or stored where the code of one reads it?"""
        if call := self.module.call_taking(origin):
            return any(kind.cls.module is not self.module for kind in self._kinds(call.func).of(kinds.Own))
        target, owner = self._target(origin), self.inference.classes.around(self.module, origin)
        if isinstance(target, ast.Attribute) and owner:
            heirs = [heir for heir in self.inference.callers.heirs(owner).values if heir.module is not self.module]
            is_inherited = any(target.attr in heir.self_attributes for heir in heirs)
            return is_inherited or self._is_called_from_outside(owner.node.name, target.attr)
        if isinstance(target, ast.Name) and self.module.function(origin) is None:
            keys = Mention.IMPORT.of(target.id), Mention.ATTRIBUTE.of(target.id)
            return any(set(self.inference.names.files_that_mention(key)) - {self.module.path} for key in keys)
        return False

    def _is_called_from_outside(self, class_name: str, attribute: str) -> bool:
        """`model.act(x)` in another file. For a common name, only the files that import the class are read."""
        names = self.inference.names
        paths = names.files_that_mention(Mention.ATTRIBUTE.of(attribute))
        if len(paths) > _FEW_FILES:
            paths = names.files_that_mention(Mention.ATTRIBUTE.of(attribute), Mention.IMPORT.of(class_name))
        for module in filter(None, (names.load(path) for path in paths if path != self.module.path)):
            for use in module.attributes_by_name.get(attribute, ()):
                call = module.call_of(use)
                if call and call.args and last_name(use.value) != "self" and not names.target(module, use):
                    return True
        return False

    def _applied_out_of_sight(self) -> Iterator[kinds.Value]:
        """The first child of a Sequential subclass, and the Sequentials that only other files can ask for."""
        for cls in self.inference.classes.defined_in(self.module):
            init = cls.own_methods.get("__init__")
            if init and cls.stock_base and cls.stock_base.name == SEQUENTIAL:
                yield self._first_child(init)
        for node, scope in self.module.scopes.of.items():
            if scope.parent is self.module.scopes.top and isinstance(node, ast.FunctionDef):
                if not self.module.scopes.stored[node].uses:
                    yield from (self._kinds(one.value).only(kinds.Layer) for one in scope.returns if one.value)

    def _first_child(self, init: ast.FunctionDef) -> kinds.Value:
        calls = [node for node in ast.walk(init) if isinstance(node, ast.Call) and node.args]
        for call in sorted(calls, key=lambda node: node.lineno):
            method = last_name(call.func)
            if method not in ("__init__", "add_module", "append") or isinstance(call.args[-1], ast.Name):
                continue
            child = call.args[0 if method == "__init__" else -1]
            given = self._kinds(child.value if isinstance(child, ast.Starred) else child)
            return given.without(kinds.Container) | given.only(kinds.Container).first_item()
        return kinds.NOTHING


@lru_cache(maxsize=1)
def in_place_layers(ownership: Ownership) -> InPlaceLayers:
    """One for each file, since it looks at all the file's calls."""
    return InPlaceLayers(ownership)


def flag_of(ownership: Ownership, call: ast.Call) -> ast.expr | None:
    """The `inplace` argument, if the call builds a layer of PyTorch's with it. The class may be in a variable."""
    inference = ownership.inference
    for callee in inference.kinds(ownership.module, call.func).of(kinds.Api):
        row = inference.table.get(callee.name)
        if row and row.is_layer and (flag := in_place_flag(row, call)):
            return flag
    return None
