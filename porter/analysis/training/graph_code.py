"""The code that a graph may be made of, and the variables that MindSpore's compiler finds unbound in it."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import descendants, last_name
from porter.analysis.values.inference import Inference

_FORWARD = "forward"


def may_be_compiled(inference: Inference, module: Module, node: ast.AST) -> bool:
    """Is it in a layer's `forward`, or in a function of this file that one names, directly or not?"""
    if "forward functions" not in module.facts:
        module.facts["forward functions"] = _forward_functions(inference, module)
    functions = module.facts["forward functions"]
    inner: ast.AST | None = node
    while inner and inner not in functions:
        inner = module.function(inner)
    return inner is not None


def _forward_functions(inference: Inference, module: Module) -> set[ast.FunctionDef]:
    layers = [cls for cls in inference.classes.defined_in(module) if cls.is_module or cls.has_unseen_base]
    pending = [cls.own_methods[_FORWARD] for cls in layers if _FORWARD in cls.own_methods]
    by_name: dict[str, list[ast.FunctionDef]] = {}
    top_level = [node for node in module.scopes.of if isinstance(node, ast.FunctionDef) and not module.function(node)]
    for function in top_level if pending else ():
        by_name.setdefault(function.name, []).append(function)
    by_name.pop("__init__", None)
    found = set(pending)
    while pending and by_name:
        scope = module.scopes.of[pending.pop()]
        names = (module.scopes.names[place] for place in scope.names)
        attributes = (module.scopes.attributes[place] for place in scope.attributes)
        for use in (*names, *attributes):
            named = by_name.pop(last_name(use), [])
            found.update(named)
            pending += named
    return found


def _is_folded(test: ast.expr) -> bool:
    """The parser compares a layer's attribute with a constant by itself, and never sees the other branch."""
    match test:
        case ast.Constant() | ast.Attribute(ast.Name("self"), "training"):
            return True
        case ast.UnaryOp(ast.Not(), operand):
            return _is_folded(operand)
        case ast.BoolOp(_, values):
            return all(map(_is_folded, values))
        case ast.Compare(ast.Attribute(ast.Name("self")), [operator], [ast.Constant()]):
            return not isinstance(operator, ast.In | ast.NotIn)
    return False


def _ends(body: Sequence[ast.stmt]) -> bool:
    return bool(body) and isinstance(body[-1], ast.Return | ast.Raise | ast.Continue | ast.Break)


def _own_names(node: ast.AST) -> Iterator[ast.Name]:
    """Without those of comprehensions and inner functions, which have variables of their own."""
    if isinstance(node, ast.Name):
        yield node
    elif not isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from _own_names(child)


@dataclass
class _BindingWalk:
    """`bound` has the names that have a value on every path, and `maybe` those that have one on some."""

    maybe: set[str] = field(default_factory=set)
    by_setting: set[str] = field(default_factory=set)  # bound in one branch of a folded test
    unbound: dict[str, None] = field(default_factory=dict)

    def block(self, body: Sequence[ast.stmt], bound: set[str]) -> set[str]:
        bound = set(bound)
        for statement in body:
            bound = self._statement(statement, bound)
        return bound

    def _statement(self, node: ast.stmt, bound: set[str]) -> set[str]:
        if isinstance(node, ast.If):
            return self._branches(node, self._names(node.test, bound))
        if isinstance(node, ast.For):
            self.block(node.body, self._names(node.target, self._names(node.iter, bound)))
            return self.block(node.orelse, bound)
        if isinstance(node, ast.While):
            self.block(node.body, self._names(node.test, bound))
            return bound
        if isinstance(node, ast.With):
            for item in node.items:
                bound = self._names(item, bound)
            return self.block(node.body, bound)
        return bound if isinstance(node, ast.FunctionDef | ast.ClassDef) else self._names(node, bound)

    def _branches(self, node: ast.If, bound: set[str]) -> set[str]:
        after = [self.block(body, bound) for body in (node.body, node.orelse)]
        going_on = [names for names, body in zip(after, (node.body, node.orelse), strict=True) if not _ends(body)]
        if _is_folded(node.test) or not going_on:
            self.by_setting |= (after[0] ^ after[1]) if len(going_on) == 2 else set()
            return after[0] | after[1]
        return set.intersection(*going_on)

    def _names(self, node: ast.AST, bound: set[str]) -> set[str]:
        names = list(_own_names(node))
        updated = node.target if isinstance(node, ast.AugAssign) else None
        read = [name.id for name in names if isinstance(name.ctx, ast.Load) or name is updated]
        self.unbound.update({name: None for name in read if name in self.maybe and name not in bound})
        if self.by_setting:  # the parser folds no choice inside an expression
            choices = [part for part in ast.walk(node) if isinstance(part, ast.IfExp | ast.BoolOp)]
            chosen = [name.id for choice in choices for name in _own_names(choice)]
            self.unbound.update(dict.fromkeys(name for name in chosen if name in self.by_setting))
        stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        self.maybe |= stored
        return bound | stored


def partly_bound_names(function: ast.FunctionDef) -> list[str]:
    """The variables that are read where only some branch, or a loop, has given them a value."""
    if not any(isinstance(node, ast.If | ast.For | ast.While | ast.With) for node in function.body):
        return []
    walk = _BindingWalk()
    walk.block(function.body, {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)})
    return [] if walk.unbound and _may_see_unbound(function) else list(walk.unbound)


def _may_see_unbound(function: ast.FunctionDef) -> bool:
    """Or has statements that the walk does not follow. A graph takes few of them."""
    telling = ast.Try | ast.Delete | ast.Global | ast.Nonlocal | ast.Match | ast.Import | ast.ImportFrom
    nodes = descendants(function)
    return any(isinstance(node, telling) or last_name(node) in ("locals", "vars", "dir") for node in nodes)
