"""Changing a call's arguments while its line breaks, spacing and comments stay the author's."""

import ast
import re

from porter.mapping.template import Item, join_items
from porter.rewrite.port import Port

_USUAL_LAYOUT = re.compile(r"\((?:\w+=)?_(?:, (?:\w+=)?_)*\)")


def written_arguments(call: ast.Call) -> list[ast.expr | ast.keyword]:
    both: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    return sorted(both, key=lambda node: (node.lineno, node.col_offset))


def opening_parenthesis(port: Port, call: ast.Call) -> int:
    gap = re.compile(r"(?:[\s)\\]|#[^\r\n]*)*").match(port.source.text, port.source.span(call.func)[1])
    return gap.end() if gap else 0


def argument_text(port: Port, call: ast.Call) -> str:
    """The call's parentheses and all between them, with the edits so far."""
    return port.edits.text(opening_parenthesis(port, call), port.source.span(call)[1])


def with_first_argument(port: Port, call: ast.Call, first: str) -> str:
    rest = argument_text(port, call)
    if not (call.args or call.keywords):
        return f"({first}{rest[1:]}"
    if _is_bare_generator(port, call):
        return f"({first}, {rest})"
    gap = re.match(r"\((\r\n|\r|\n)[ \t]*", rest)
    return f"{gap[0]}{first},{rest[1:]}" if gap else f"({first}, {rest[1:]}"


def _is_bare_generator(port: Port, call: ast.Call) -> bool:
    return bool(call.args) and port.source.span(call.args[0])[0] == opening_parenthesis(port, call)


def arranged(port: Port, call: ast.Call, items: list[Item]) -> str:
    """The new arguments in parentheses, each in the place of the one that it comes from."""
    written = written_arguments(call)
    if not (items and written) or _is_bare_generator(port, call):
        return f"({join_items(items)})"
    items = _in_written_order(items)
    cursor, pieces = opening_parenthesis(port, call), []
    for node in written:
        start, end = port.source.span(node.value if isinstance(node, ast.keyword | ast.Starred) else node)
        pieces.append(port.source.text[cursor:start])
        cursor = end
    skeleton = "_".join([*pieces, port.source.text[cursor : port.source.span(call)[1]]])
    if _USUAL_LAYOUT.fullmatch(skeleton):
        return f"({join_items(items)})"
    from porter.rewrite.frames import gaps_between

    frame = gaps_between(re.sub(r"\r\n?", "\n", skeleton), tuple((item.keyword, item.origin) for item in items))
    gaps = [gap.replace("\n", port.source.newline) for gap in frame]
    return "".join(gap + item.text for gap, item in zip(gaps, items, strict=False)) + gaps[-1]


def _in_written_order(items: list[Item]) -> list[Item]:
    """Keywords keep the author's order; a new one goes before the keyword that follows it in the row."""
    named, places = [item for item in items if item.keyword], []
    following = float("inf")
    for item in reversed(named):
        following = following if item.origin is None else item.origin
        places.append(following)
    order = sorted(zip(reversed(places), range(len(named)), named, strict=True))
    unnamed = [item for item in items if not item.keyword]
    spread = [item for item in unnamed if item.text.startswith("**")]
    return [item for item in unnamed if item not in spread] + [item for *_, item in order] + spread
