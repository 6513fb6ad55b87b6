"""Where a port must switch training mode on: a new Module trains, a new Cell does not."""

import ast
from collections.abc import Hashable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from porter.analysis.names.bindings import Function, Origin, unnarrowed
from porter.analysis.names.classes import ClassInfo
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import Local
from porter.analysis.source.syntax import descendants
from porter.analysis.training.early_runs import EarlyRuns
from porter.analysis.values import kinds
from porter.analysis.values.inference import Inference

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)
_FAR = (Origin.IMPORT, Origin.DEFINITION)
_NEAR = (Origin.PARAMETER, Origin.VALUE)
# Where a class's name may stand without the class being built or handed on.
_MERE_MENTIONS = (ast.Attribute, ast.Compare, ast.arg, ast.FunctionDef, ast.Subscript)


class _ClassUse(Enum):
    BUILDS_IN_SIGHT = auto()
    HANDS_AWAY = auto()
    NEITHER = auto()


class _Construction(NamedTuple):
    """What the code that builds a model does."""

    sets_mode: bool
    far_names: list[ast.AST]  # those that may lead to other definitions


class Modes:
    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self.early_runs = EarlyRuns(inference)
        self._builders: dict[Function, bool] = {}
        self._starters: dict[ClassInfo, bool] = {}
        self._without_modes: set[ast.AST] = set()

    def built_by(self, module: Module, call: ast.Call) -> list[ClassInfo | str]:
        """The Module classes that the call may construct: the project's, or rows' names."""
        callee = self.inference.kinds(module, call.func)
        own = [kind.cls for kind in callee.of(kinds.OwnClass) if kind.cls.is_module]
        rows = [self.inference.table.get(kind.name) for kind in callee.of(kinds.Api)]
        return [*own, *(row.name for row in rows if row and (row.is_layer or row.modal))]

    def needs_start(self, module: Module, call: ast.Call) -> bool:
        """Does the call build a whole model, rather than a part that gets its mode from one?"""
        if not any(map(self._is_built_in_wrong_mode, self.built_by(module, call))):
            return False
        parent = module.parents[call]
        sets_mode_next = isinstance(parent, ast.Attribute) and parent.attr in ("eval", "train")
        return not (sets_mode_next or self._becomes_part(module, call))

    def _is_built_in_wrong_mode(self, built: ClassInfo | str) -> bool:
        if isinstance(built, str):
            return self.inference.table.rows[built].modal
        return not self.starts_itself(built)

    def _becomes_part(self, module: Module, call: ast.Call) -> bool:
        if module.call_of(call) or self._is_unregistered(module, call):
            return False
        if self._is_inside_model_call(module, call):
            return True
        function = module.function(call)
        if function is None:
            return False
        if _is_collected(module, call) and any(self._wraps_list(module, node) for node in descendants(function)):
            return True
        return self.builds_parts(module, function)

    def _is_inside_model_call(self, module: Module, call: ast.Call) -> bool:
        for outer in module.ancestors(call):
            if isinstance(outer, ast.stmt):
                break
            if isinstance(outer, ast.Call) and self.built_by(module, outer):
                return True
        return False

    def _is_unregistered(self, module: Module, call: ast.Call) -> bool:
        """In a plain list or dict on `self`, where no `train` or `eval` ever reaches it."""
        holder = _attribute_filled_by(module.statement(call))
        if holder is None or self._is_inside_model_call(module, call):
            return False
        return self.inference.kinds(module, holder).surely(kinds.Sequence, kinds.Dict)

    def _wraps_list(self, module: Module, node: ast.AST) -> bool:
        """As `nn.Sequential(*layers)` does."""
        if not isinstance(node, ast.Call):
            return False
        return any(isinstance(item, ast.Starred) for item in node.args) and bool(self.built_by(module, node))

    def builds_parts(self, module: Module, function: Function) -> bool:
        """Is it a Module's `__init__`, or only ever called from one?"""
        if function not in self._builders:
            self._builders[function] = True  # recursion adds no other caller
            owner = self.inference.classes.around(module, function)
            if getattr(function, "name", "") == "__init__":
                verdict = bool(owner and owner.is_module)
            else:
                uses = self.inference.callers.references(module, function).values
                verdict = bool(uses) and all(self._is_in_builder(*use) for use in uses)
            self._builders[function] = verdict
        return self._builders[function]

    def _is_in_builder(self, module: Module, node: ast.AST) -> bool:
        function = module.function(node)
        return function is not None and self.builds_parts(module, function)

    def starts_itself(self, info: ClassInfo) -> bool:
        """Must its own `__init__` do it, because its file does not show every place where it is built?"""
        if info not in self._starters:
            self._starters[info] = False
            uses = {self._class_use(info.module, use) for use in info.module.scopes.stored[info.node].uses}
            is_handed_away = bool(info.node.decorator_list) or _ClassUse.HANDS_AWAY in uses
            self._starters[info] = is_handed_away or _ClassUse.BUILDS_IN_SIGHT not in uses
        return self._starters[info]

    def _class_use(self, module: Module, use: ast.Name) -> _ClassUse:
        parent = module.parents[use]
        if module.call_of(use):
            return _ClassUse.NEITHER if _is_demonstration(module, use) else _ClassUse.BUILDS_IN_SIGHT
        if isinstance(parent, ast.ClassDef):
            return _ClassUse.BUILDS_IN_SIGHT
        if isinstance(parent, _MERE_MENTIONS):
            return _ClassUse.NEITHER
        taker = module.call_taking(parent if isinstance(parent, ast.Tuple) else use)
        if taker and isinstance(taker.func, ast.Name) and taker.func.id in ("super", "isinstance", "issubclass"):
            return _ClassUse.NEITHER
        is_for_parts = (taker and self.built_by(module, taker)) or self._is_in_builder(module, use)
        return _ClassUse.BUILDS_IN_SIGHT if is_for_parts else _ClassUse.HANDS_AWAY

    def has_own_modes(self, info: ClassInfo) -> bool:
        """May some part be meant to stay in eval mode, which a plain `set_train()` would undo?"""
        if info.method("train"):
            return True
        seen: set[ast.AST] = set()
        pending: list[tuple[Module, ast.AST]] = [(known.module, known.node) for known in info.lineage]
        while pending:
            module, definition = pending.pop()
            if definition not in seen and definition not in self._without_modes:
                seen.add(definition)
                if _construction(module, definition).sets_mode:
                    return True
                pending += self._definitions_used(module, definition)
        self._without_modes |= seen
        return False

    def _definitions_used(self, module: Module, definition: ast.AST) -> Iterator[tuple[Module, ast.AST]]:
        for node in _construction(module, definition).far_names:
            target = self.inference.names.target(module, node)
            if isinstance(target, Local):
                yield from ((target.module, b.node) for b in target.bindings if isinstance(b.node, _DEFINITIONS))


def _is_collected(module: Module, call: ast.Call) -> bool:
    taker = module.call_taking(call)
    if taker and isinstance(taker.func, ast.Attribute) and taker.func.attr == "append":
        return True
    return isinstance(module.parents[call], ast.List | ast.ListComp)


def _attribute_filled_by(statement: ast.stmt) -> ast.Attribute | None:
    match statement:
        case ast.Assign([ast.Attribute() as holder]):
            return holder
        case ast.Expr(ast.Call(ast.Attribute(ast.Attribute() as holder, "append"))):
            return holder
    return None


def _construction(module: Module, definition: ast.AST) -> _Construction:
    key = _Construction, definition
    if key not in module.facts:
        scopes = module.scopes
        code = [scopes.of[function] for function in _construction_code(module, definition)]
        bases = definition.bases if isinstance(definition, ast.ClassDef) else []
        attributes = [scopes.attributes[index] for scope in code for index in scope.attributes]
        names = [scopes.names[index] for scope in code for index in scope.names]
        by_meaning = {_meaning(module, node): node for node in _far_names(module, [*names, *map(_root, bases)])}
        module.facts[key] = _Construction(any(map(_sets_mode, [*bases, *attributes])), list(by_meaning.values()))
    found: _Construction = module.facts[key]
    return found


def _root(node: ast.AST) -> ast.AST:
    return _root(node.value) if isinstance(node, ast.Attribute) else node


def _far_names(module: Module, roots: list[ast.AST]) -> Iterator[ast.AST]:
    """Those that are imported or defined, and the dotted names that start with them."""
    for node in roots:
        if type(node) is not ast.Name:
            continue
        bindings = module.scopes.reaching.get(node, ())
        if len(bindings) == 1 and bindings[0].origin in _NEAR:  # nearly always
            continue
        if not bindings or any(binding.origin in _FAR for binding in unnarrowed(bindings)):
            yield node
            while type(node := module.parents[node]) is ast.Attribute:
                yield node


def _meaning(module: Module, node: ast.AST) -> Hashable:
    """Equal for expressions that must stand for the same thing."""
    if isinstance(node, ast.Attribute):
        return _meaning(module, node.value), node.attr
    assert isinstance(node, ast.Name)
    return module.scopes.reaching.get(node) or node.id


def _construction_code(module: Module, definition: ast.AST) -> Iterator[ast.AST]:
    """A function, or a class's `__init__` and the methods that it calls."""
    if not isinstance(definition, ast.ClassDef):
        yield definition
        return
    methods = {node.name: node for node in definition.body if isinstance(node, ast.FunctionDef)}
    pending = ["__init__"]
    while pending:
        if method := methods.pop(pending.pop(), None):
            mentioned = {module.scopes.attributes[index].attr for index in module.scopes.of[method].attributes}
            pending += methods.keys() & mentioned
            yield method


def _sets_mode(node: ast.AST) -> bool:
    if not isinstance(node, ast.Attribute):
        return False
    return node.attr in ("eval", "train") or (node.attr == "training" and isinstance(node.ctx, ast.Store))


def _is_demonstration(module: Module, node: ast.AST) -> bool:
    """Under `if __name__ == "__main__"` or in a test function: real users build the model elsewhere."""
    for outer in module.ancestors(node):
        if isinstance(outer, ast.FunctionDef) and outer.name.lstrip("_").startswith("test"):
            return True
        if isinstance(outer, ast.If) and "__main__" in module.source.segment(outer.test):
            return True
    return False
