"""Where a port must switch training mode on: a new Module trains, a new Cell does not."""

import ast
from collections.abc import Hashable, Iterator

from porter.analysis.names.bindings import Function, Origin, unnarrowed
from porter.analysis.names.classes import ClassInfo
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import Local
from porter.analysis.source.syntax import descendants
from porter.analysis.values.inference import Inference
from porter.analysis.values.kinds import tags
from porter.analysis.values.parameters import references


class Modes:
    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self._builders: dict[Function, bool] = {}
        self._starters: dict[ClassInfo, bool] = {}
        self._without_modes: set[ast.AST] = set()

    def built_by(self, module: Module, call: ast.Call) -> list[ClassInfo | str]:
        """The Module classes that the call may construct: the project's, or rows' names."""
        found: list[ClassInfo | str] = []
        for kind in self.inference.kinds(module, call.func):
            if kind.tag == "class" and kind.ref.is_module:
                found.append(kind.ref)
            elif kind.tag == "api" and (row := self.inference.table.get(kind.ref)) and (row.is_layer or row.modal):
                found.append(row.name)
        return found

    def needs_start(self, module: Module, call: ast.Call) -> bool:
        """Does the call build a whole model, rather than a part that gets its mode from one?"""
        rows = self.inference.table.rows
        built = self.built_by(module, call)
        if not any(rows[one].modal if isinstance(one, str) else not self.starts_itself(one) for one in built):
            return False
        parent = module.parents[call]
        sets_mode_next = isinstance(parent, ast.Attribute) and parent.attr in ("eval", "train")
        return not (sets_mode_next or self._becomes_part(module, call))

    def _becomes_part(self, module: Module, call: ast.Call) -> bool:
        if module.call_of(call) or self._is_unregistered(module, call):
            return False
        function = module.function(call)
        for outer in module.ancestors(call):
            if isinstance(outer, ast.stmt):
                break
            if isinstance(outer, ast.Call) and self.built_by(module, outer):
                return True
        taker = module.call_taking(call)
        collected = isinstance(module.parents[call], ast.List | ast.ListComp) or (
            taker and isinstance(taker.func, ast.Attribute) and taker.func.attr == "append"
        )
        if function and collected and any(self._wraps_list(module, node) for node in descendants(function)):
            return True
        return bool(function and self._builds_parts(module, function))

    def _is_unregistered(self, module: Module, call: ast.Call) -> bool:
        """In a plain list or dict on `self`, where no `train` or `eval` ever reaches it."""
        match module.statement(call):
            case ast.Assign([ast.Attribute() as holder]) | ast.Expr(
                ast.Call(ast.Attribute(ast.Attribute() as holder, "append"))
            ):
                is_outermost = not any(
                    isinstance(o, ast.Call) and self.built_by(module, o) for o in module.ancestors(call)
                )
                return is_outermost and tags(self.inference.kinds(module, holder)) <= {"list", "dict", "tuple"}
        return False

    def _wraps_list(self, module: Module, node: ast.AST) -> bool:
        spreads = isinstance(node, ast.Call) and any(isinstance(item, ast.Starred) for item in node.args)
        return spreads and isinstance(node, ast.Call) and bool(self.built_by(module, node))

    def _builds_parts(self, module: Module, function: Function) -> bool:
        """Is it a Module's `__init__`, or only ever called from one?"""
        if function not in self._builders:
            self._builders[function] = True  # recursion adds no other caller
            owner = self.inference.classes.around(module, function)
            if getattr(function, "name", "") == "__init__":
                verdict = bool(owner and owner.is_module)
            else:
                callers = [module.function(use) for use in references(self.inference, module, function)]
                verdict = bool(callers) and all(caller and self._builds_parts(module, caller) for caller in callers)
            self._builders[function] = verdict
        return self._builders[function]

    def starts_itself(self, info: ClassInfo) -> bool:
        """Must its own `__init__` do it, because its file does not show every place where it is built?"""
        if info not in self._starters:
            self._starters[info] = False
            seen = {self._shows_building(info.module, use) for use in info.module.scopes.stored[info.node].uses}
            self._starters[info] = bool(info.node.decorator_list) or False in seen or True not in seen
        return self._starters[info]

    def _shows_building(self, module: Module, use: ast.Name) -> bool | None:
        """True if the use builds the class in sight, False if it hands the class away, None if it does neither."""
        parent = module.parents[use]
        if module.call_of(use):
            return None if _is_demonstration(module, use) else True
        if isinstance(parent, ast.ClassDef):
            return True
        if isinstance(parent, ast.Attribute | ast.Compare | ast.arg | ast.FunctionDef | ast.Subscript):
            return None
        taker = module.call_taking(parent if isinstance(parent, ast.Tuple) else use)
        if taker and isinstance(taker.func, ast.Name) and taker.func.id in ("super", "isinstance", "issubclass"):
            return None
        function = module.function(use)
        return bool((taker and self.built_by(module, taker)) or (function and self._builds_parts(module, function)))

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
                if _construction(module, definition)[0]:
                    return True
                pending += self._definitions_used(module, definition)
        self._without_modes |= seen
        return False

    def _definitions_used(self, module: Module, definition: ast.AST) -> Iterator[tuple[Module, ast.AST]]:
        for node in _construction(module, definition)[1]:
            target = self.inference.names.target(module, node)
            if isinstance(target, Local):
                yield from ((target.module, b.node) for b in target.bindings if isinstance(b.node, _DEFINITIONS))


_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)
_FAR = (Origin.IMPORT, Origin.DEFINITION)
_NEAR = (Origin.PARAMETER, Origin.VALUE)


def _construction(module: Module, definition: ast.AST) -> tuple[bool, list[ast.AST]]:
    """Whether its construction code sets a mode, and the names there that may lead to other definitions."""
    key = "construction", definition
    if key not in module.facts:
        scopes = module.scopes
        code = [scopes.of[function] for function in _construction_code(module, definition)]
        bases = getattr(definition, "bases", [])
        attributes = [scopes.attributes[index] for scope in code for index in scope.attributes]
        names = [scopes.names[index] for scope in code for index in scope.names]
        far = {_meaning(module, node): node for node in _far_names(module, [*names, *map(_root, bases)])}
        module.facts[key] = any(map(_sets_mode, [*bases, *attributes])), list(far.values())
    found: tuple[bool, list[ast.AST]] = module.facts[key]
    return found


def _root(node: ast.AST) -> ast.AST:
    return _root(node.value) if isinstance(node, ast.Attribute) else node


def _far_names(module: Module, roots: list[ast.AST]) -> Iterator[ast.AST]:
    """Those that are imported or defined, and the dotted names that start with them."""
    for node in roots:
        if type(node) is ast.Name:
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
            pending += methods.keys() & {module.scopes.attributes[i].attr for i in module.scopes.of[method].attributes}
            yield method


def _sets_mode(node: ast.AST) -> bool:
    if not isinstance(node, ast.Attribute):
        return False
    return node.attr in ("eval", "train") or (node.attr == "training" and isinstance(node.ctx, ast.Store))


def _is_demonstration(module: Module, node: ast.AST) -> bool:
    """Under `if __name__ == "__main__"` or in a test function: real users build the model elsewhere."""
    return any(
        (isinstance(outer, ast.FunctionDef) and outer.name.lstrip("_").startswith("test"))
        or (isinstance(outer, ast.If) and "__main__" in module.source.segment(outer.test))
        for outer in module.ancestors(node)
    )
