"""Changing a call's arguments while its line breaks, spacing and comments stay the author's."""

import ast
import math
import re

from porter.mapping.template import Item, join_items
from porter.rewrite.port import Port

_USUAL_LAYOUT = re.compile(r"\((?:\w+=)?_(?:, (?:\w+=)?_)*\)")  # (_, _, name=_)
_AFTER_CALLEE = re.compile(r"(?:[\s)\\]|#[^\r\n]*)*")
_OPENING_BREAK = re.compile(r"\((?:\r\n|\r|\n)[ \t]*")


def written_arguments(call: ast.Call) -> list[ast.expr | ast.keyword]:
    both: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    return sorted(both, key=lambda node: (node.lineno, node.col_offset))


def opening_parenthesis(port: Port, call: ast.Call) -> int:
    gap = _AFTER_CALLEE.match(port.source.text, port.source.span(call.func)[1])
    assert gap is not None  # the pattern also matches nothing
    return gap.end()


def argument_text(port: Port, call: ast.Call) -> str:
    """The call's parentheses and all between them, with the edits so far."""
    return port.edits.text(opening_parenthesis(port, call), port.source.span(call)[1])


def with_first_argument(port: Port, call: ast.Call, first: str) -> str:
    arguments = argument_text(port, call)
    rest = arguments.removeprefix("(")
    if not (call.args or call.keywords):
        return f"({first}{rest}"
    if _is_bare_generator(port, call):
        return f"({first}, {arguments})"
    if opening := _OPENING_BREAK.match(arguments):
        return f"{opening[0]}{first},{rest}"
    return f"({first}, {rest}"


def _is_bare_generator(port: Port, call: ast.Call) -> bool:
    """As in `sum(x for x in xs)`, whose parentheses are the call's."""
    return bool(call.args) and port.source.span(call.args[0])[0] == opening_parenthesis(port, call)


def arranged(port: Port, call: ast.Call, items: list[Item]) -> str:
    """The new arguments in parentheses, each in the place of the one that it comes from."""
    if not (items and (call.args or call.keywords)) or _is_bare_generator(port, call):
        return f"({join_items(items)})"
    items = _in_written_order(items)
    skeleton = _skeleton(port, call)
    if _USUAL_LAYOUT.fullmatch(skeleton):
        return f"({join_items(items)})"
    from porter.rewrite.frames import gaps_between  # slow to import, and seldom needed

    shape = tuple((item.keyword, item.origin) for item in items)
    gaps = gaps_between(re.sub(r"\r\n?", "\n", skeleton), shape)
    *leading, closing = (gap.replace("\n", port.source.newline) for gap in gaps)
    return "".join(gap + item.text for gap, item in zip(leading, items, strict=True)) + closing


def _skeleton(port: Port, call: ast.Call) -> str:
    """The written arguments with `_` for each value."""
    text = port.source.text
    cursor = opening_parenthesis(port, call)
    pieces = []
    for node in written_arguments(call):
        value = node.value if isinstance(node, ast.keyword | ast.Starred) else node
        start, end = port.source.span(value)
        pieces.append(text[cursor:start])
        cursor = end
    pieces.append(text[cursor : port.source.span(call)[1]])
    return "_".join(pieces)


def _in_written_order(items: list[Item]) -> list[Item]:
    """Keywords keep the author's order; a new one goes before the keyword that follows it in the row."""
    positional = [item for item in items if not item.keyword and not item.text.startswith("**")]
    spread = [item for item in items if not item.keyword and item.text.startswith("**")]
    named = [item for item in items if item.keyword]
    places: dict[Item, float] = {}
    following = math.inf
    for item in reversed(named):
        if item.origin is not None:
            following = item.origin
        places[item] = following
    return positional + sorted(named, key=places.__getitem__) + spread
