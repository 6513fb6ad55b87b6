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
from porter.mapping.value import Bool, Float, Int, Kind, List, Tuple

# Holes become identifiers of these shapes, so that `ast` can parse a template.
_REQUIRED, _OPTIONAL = "_required_", "_optional_"
_NEVER_FOLDED = (ast.Starred, ast.Slice, ast.Tuple, ast.List)  # these keep the author's spelling of each item
_CONVERSIONS: dict[str, type[Kind]] = {"bool": Bool, "int": Int, "float": Float, "tuple": Tuple, "list": List}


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
    """The parameter that an identifier is a hole for."""
    for prefix in (_REQUIRED, _OPTIONAL):
        if name.startswith(prefix):
            return name.removeprefix(prefix)
    return None


@cache
def parse_template(text: str) -> Template:
    source = re.sub(r"\$(\w+)\?", rf"{_OPTIONAL}\1", text.strip())
    source = re.sub(r"\$(\w+)", rf"{_REQUIRED}\1", source)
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
    free_names = frozenset(node.id for node in names if not _parameter(node.id)) - local
    return Template(source, tree, parameters, free_names)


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
    """One walk of a template, which writes it out with the arguments in its holes."""

    def __init__(self, template: Template, arguments: Mapping[str, Argument], keywords: bool) -> None:
        self.template = template
        self.keeps_keywords = keywords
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
        if simpler := self.simplified(node):
            return simpler
        return self.emit_call(node) if isinstance(node, ast.Call) else self.splice(node)

    def simplified(self, node: ast.expr) -> Code | None:
        """A shorter form, where the arguments settle a choice, a sum, an index or a conversion."""
        if isinstance(node, ast.IfExp) and self.holes.keys() >= names_in(node.test):
            verdict = decide(node.test, self.holes)
            if verdict is not None:
                return self.emit(node.body if verdict else node.orelse)
        if not isinstance(node, _NEVER_FOLDED) and _holes_in(node):
            value = constant_value(node, self.holes)
            if value is not NOT_LITERAL:
                return literal_code(value)
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(int(index))) if name in self.holes:
                argument = self.holes[name]
                if argument.elements and index < len(argument.elements) and not argument.variadic:
                    return self.use(argument.elements[index])
            case ast.Call(ast.Name(conversion), [ast.Name(name)]) if conversion in _CONVERSIONS and name in self.holes:
                if _needs_no_conversion(self.holes[name], conversion):
                    return self.use(self.holes[name])
        return None

    def splice(self, node: ast.expr) -> Code:
        """The template's own text, around its filled parts."""
        source = self.template.source
        cursor = node.col_offset
        parts = []
        for child, parent in _children(node):
            needed = precedence_needed(child, parent)
            code = self.emit(child)
            has_parentheses = precedence_of(child) < needed
            parts.append(source[cursor : child.col_offset])
            parts.append(code.text if has_parentheses else code.within(needed))
            cursor = child.end_col_offset or cursor
        parts.append(source[cursor : node.end_col_offset])
        return Code("".join(parts), precedence_of(node))

    def is_omitted(self, node: ast.expr) -> bool:
        """It has an optional hole, and the call gives none of its holes."""
        holes = _holes_in(node)
        return any(name.startswith(_OPTIONAL) for name in holes) and not any(self.holes[name].given for name in holes)

    def origin(self, node: ast.expr) -> int | None:
        positions = [self.holes[name].position for name in _holes_in(node)]
        return min((position for position in positions if position is not None), default=None)

    def emit_call(self, node: ast.Call) -> Code:
        callee = self.emit(node.func).within(precedence_needed(node.func, node))
        items = self.positional_items(node)
        for keyword in node.keywords:
            if not self.is_omitted(keyword.value):
                text = self.emit(keyword.value).within(TERNARY)
                items.append(Item(keyword.arg, text if keyword.arg else f"**{text}", self.origin(keyword.value)))
        if node is self.template.tree:
            self.result.callee = callee
            self.result.items = items
        return Code(f"{callee}({join_items(items)})")

    def positional_items(self, call: ast.Call) -> list[Item]:
        """With `keeps_keywords`, they go by keyword from the first that the author named or left out."""
        values = list(call.args)
        while values and self.is_omitted(values[-1]):
            values.pop()
        may_name = self.keeps_keywords and call is self.template.tree
        items: list[Item] = []
        by_keyword = False
        for index, value in enumerate(values):
            if isinstance(value, ast.Starred):
                items += self.spread(value.value)
                continue
            name = _keyword_of_first(values[index:]) if may_name else None
            if name and self.is_omitted(value):
                by_keyword = True
                continue
            if name and self.holes[_REQUIRED + name].keyword is not None:
                by_keyword = True
            items.append(Item(name if by_keyword else None, self.emit(value).within(TERNARY), self.origin(value)))
        return items

    def spread(self, node: ast.expr) -> list[Item]:
        """`*$size` gives the arguments as the author wrote them."""
        argument = self.holes.get(node.id) if isinstance(node, ast.Name) else None
        if argument is None or not argument.variadic:
            return [Item(None, "*" + self.emit(node).within(BIT_OR), self.origin(node))]
        self.use(argument)
        return list(map(_as_written, argument.elements or ()))


def _keyword_of_first(values: list[ast.expr]) -> str | None:
    """A value can go by keyword if it has one hole, and so has each after it."""
    if any(len(_holes_in(value)) != 1 for value in values):
        return None
    name = _parameter(_holes_in(values[0])[0])
    return None if name == "self" else name


def _needs_no_conversion(argument: Argument, conversion: str) -> bool:
    if argument.run_time:
        return False
    value = argument.kinds()
    if conversion == "bool":  # MindSpore raises on a flag that is no bool, so a wrong guess is not silent
        return value.likely(Bool)
    return value.surely(_CONVERSIONS[conversion])


def _as_written(argument: Argument) -> Item:
    text = "*" + argument.code.within(BIT_OR) if argument.starred else argument.code.within(TERNARY)
    return Item(None, text, argument.position)
