"""A form's `to`: a Python expression with `$parameter` holes, filled from a bound call."""

import ast
import builtins
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from porter.mapping.binding import NOT_LITERAL, Argument
from porter.mapping.code import BIT_OR, NAMESPACES, TERNARY, Code, literal_code, precedence_needed, precedence_of
from porter.mapping.conditions import constant_value, decide, names_in
from porter.mapping.schema import RowError

# Holes become identifiers of these shapes, so that `ast` can parse a template.
_REQUIRED, _OPTIONAL = "_required_", "_optional_"


class Item(NamedTuple):
    """One argument of the call to write, with the position of the original argument that it comes from."""

    keyword: str | None
    text: str
    origin: int | None


@dataclass
class Filled:
    code: Code = field(default=Code(""))
    callee: str | None = None  # with `items`, where the whole result is one call
    items: list[Item] = field(default_factory=list)
    evaluated: list[Argument] = field(default_factory=list)  # in order, once per evaluation


@dataclass(frozen=True)
class Template:
    source: str
    tree: ast.expr
    parameters: frozenset[str]
    free_names: frozenset[str]

    @cached_property
    def builtins(self) -> frozenset[str]:
        return frozenset(name for name in self.free_names if hasattr(builtins, name))

    def fill(self, arguments: Mapping[str, Argument], *, keywords: bool = False) -> Filled:
        return _Filling(self, arguments, keywords).run()


def _parameter(name: str) -> str | None:
    return name[len(_REQUIRED) :] if name.startswith((_REQUIRED, _OPTIONAL)) else None


@cache
def parse_template(text: str) -> Template:
    source = re.sub(r"\$(\w+)(\??)", lambda hole: (_OPTIONAL if hole[2] else _REQUIRED) + hole[1], text.strip())
    try:
        tree = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        raise RowError(f"the template {text!r} is not a Python expression: {error.msg}") from error
    if "\n" in source or not source.isascii():
        raise RowError(f"the template {text!r} must be one line of ASCII")
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    local = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    parameters = frozenset(filter(None, (_parameter(node.id) for node in names)))
    return Template(source, tree, parameters, frozenset(n.id for n in names if not _parameter(n.id)) - local)


@cache
def _children(node: ast.expr) -> list[tuple[ast.expr, ast.AST]]:
    """The nearest sub-expressions in source order, each with its direct parent."""
    found: list[tuple[ast.expr, ast.AST]] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            found.append((child, node))
        else:
            found += [(inner, child) for inner in ast.iter_child_nodes(child) if isinstance(inner, ast.expr)]
    return sorted(found, key=lambda pair: pair[0].col_offset)


@cache
def _holes_in(node: ast.expr) -> list[str]:
    return sorted(filter(_parameter, names_in(node)))


def join_items(items: list[Item]) -> str:
    return ", ".join(f"{item.keyword}={item.text}" if item.keyword else item.text for item in items)


class _Filling:
    def __init__(self, template: Template, arguments: Mapping[str, Argument], keywords: bool) -> None:
        self.template = template
        self.keywords = keywords
        self.holes = {
            prefix + name: arguments[name] for name in template.parameters for prefix in (_REQUIRED, _OPTIONAL)
        }
        self.result = Filled()

    def run(self) -> Filled:
        self.result.code = self.emit(self.template.tree)
        return self.result

    def use(self, argument: Argument) -> Code:
        self.result.evaluated.append(argument)
        return argument.code

    def emit(self, node: ast.expr) -> Code:
        if isinstance(node, ast.Name):
            if node.id in self.holes:
                return self.use(self.holes[node.id])
            return Code(f"\0{node.id}\0" if node.id in NAMESPACES else node.id)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return literal_code(node.value)
        if isinstance(node, ast.IfExp) and self.holes.keys() >= names_in(node.test):
            verdict = decide(node.test, self.holes)
            if verdict is not None:
                return self.emit(node.body if verdict else node.orelse)
        if not isinstance(node, ast.Starred | ast.Slice) and _holes_in(node):
            value = NOT_LITERAL if isinstance(node, ast.Tuple | ast.List) else constant_value(node, self.holes)
            if value is not NOT_LITERAL:
                return literal_code(value)
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(int(index))) if name in self.holes:
                elements = self.holes[name].elements
                if elements and index < len(elements) and not self.holes[name].variadic:
                    return self.use(elements[index])
            case ast.Call(ast.Name("bool" | "int" | "float" | "tuple" | "list" as kind), [ast.Name(name)]):
                allowed = {kind, "unknown"} if kind == "bool" else {kind}  # MindSpore raises on a flag that is no bool
                if name in self.holes and self.holes[name].tags() <= allowed and not self.holes[name].run_time:
                    return self.use(self.holes[name])
        return self.emit_call(node) if isinstance(node, ast.Call) else self.splice(node)

    def splice(self, node: ast.expr) -> Code:
        source, cursor, parts = self.template.source, node.col_offset, []
        for child, parent in _children(node):
            needed = precedence_needed(child, parent)
            code = self.emit(child)
            already_wrapped = precedence_of(child) < needed
            parts += [source[cursor : child.col_offset], code.text if already_wrapped else code.within(needed)]
            cursor = child.end_col_offset or cursor
        return Code("".join(parts) + source[cursor : node.end_col_offset], precedence_of(node))

    def omitted(self, node: ast.expr) -> bool:
        holes = _holes_in(node)
        return any(name.startswith(_OPTIONAL) for name in holes) and not any(self.holes[name].given for name in holes)

    def origin(self, node: ast.expr) -> int | None:
        positions = [self.holes[name].position for name in _holes_in(node)]
        return min((position for position in positions if position is not None), default=None)

    def emit_call(self, node: ast.Call) -> Code:
        callee = self.emit(node.func).within(precedence_needed(node.func, node))
        outermost = node is self.template.tree
        last_needed = max((index for index, item in enumerate(node.args) if not self.omitted(item)), default=-1)
        items: list[Item] = []
        by_keyword = False
        for index, value in enumerate(node.args[: last_needed + 1]):
            if isinstance(value, ast.Starred):
                items += self.spread(value.value)
                continue
            holes = _holes_in(value)
            name = _parameter(holes[0]) if len(holes) == 1 and self.keywords and outermost else None
            nameable = all(len(_holes_in(later)) == 1 for later in node.args[index : last_needed + 1])
            if name and name != "self" and nameable:
                by_keyword = by_keyword or self.holes[holes[0]].keyword is not None or self.omitted(value)
                if self.omitted(value):
                    continue
            items.append(Item(name if by_keyword else None, self.emit(value).within(TERNARY), self.origin(value)))
        for keyword in node.keywords:
            if not self.omitted(keyword.value):
                text = self.emit(keyword.value).within(TERNARY)
                items.append(Item(keyword.arg, text if keyword.arg else f"**{text}", self.origin(keyword.value)))
        if outermost:
            self.result.callee, self.result.items = callee, items
        return Code(f"{callee}({join_items(items)})")

    def spread(self, node: ast.expr) -> list[Item]:
        """`*$size` gives the arguments as the author wrote them."""
        argument = self.holes.get(node.id) if isinstance(node, ast.Name) else None
        if argument is None or not argument.variadic:
            return [Item(None, "*" + self.emit(node).within(BIT_OR), self.origin(node))]
        self.use(argument)
        return [
            Item(None, "*" + item.code.within(BIT_OR) if item.starred else item.code.within(TERNARY), item.position)
            for item in argument.elements or ()
        ]
