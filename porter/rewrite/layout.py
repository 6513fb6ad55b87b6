"""Changing a call's arguments while its line breaks, spacing and comments stay the author's."""

import ast
import re
from functools import lru_cache

import libcst as cst

from porter.mapping.template import Item, join_items
from porter.rewrite.port import Port

_TIGHT = cst.SimpleWhitespace("")
_EQUALS = cst.AssignEqual(whitespace_before=_TIGHT, whitespace_after=_TIGHT)
_COMMA = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
_SLOT = "__porter_slot__"
Shape = tuple[tuple[str | None, int | None], ...]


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
    frame = _rearranged(re.sub(r"\r\n?", "\n", skeleton), tuple((item.keyword, item.origin) for item in items))
    gaps = frame.replace("\n", port.source.newline).split(_SLOT)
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


@lru_cache(maxsize=4096)
def _rearranged(skeleton: str, shape: Shape) -> str:
    """libcst sees the call with its values blanked out, so equal layouts are parsed once."""
    call = cst.ensure_type(cst.parse_expression(f"f{skeleton}"), cst.Call)
    *leading, last = call.args
    breaks = [isinstance(getattr(arg.comma, "whitespace_after", None), cst.ParenthesizedWhitespace) for arg in leading]
    usual = (
        _plain_comma(leading[0].comma) if leading and ((all(breaks) and len(breaks) > 1) or not breaks[0]) else _COMMA
    )
    arguments, taken = [], set()
    for index, (keyword, origin) in enumerate(shape):
        model = call.args[origin] if origin is not None and origin not in taken else None
        taken.add(origin)
        is_last = index == len(shape) - 1
        arguments.append(
            cst.Arg(
                cst.Name(_SLOT),
                keyword=cst.Name(keyword) if keyword else None,
                equal=(model.equal if model and model.keyword else _EQUALS) if keyword else cst.MaybeSentinel.DEFAULT,
                comma=last.comma if is_last else model.comma if model and model is not last else usual,
                whitespace_after_arg=last.whitespace_after_arg if is_last else _TIGHT,
            )
        )
    return cst.Module([]).code_for_node(call.with_changes(args=arguments))[1:]


def _plain_comma(comma: cst.Comma | cst.MaybeSentinel) -> cst.Comma:
    """The same spacing without its comments."""
    if not isinstance(comma, cst.Comma):
        return _COMMA
    space = comma.whitespace_after
    if isinstance(space, cst.ParenthesizedWhitespace):
        space = space.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
    return cst.Comma(whitespace_after=space)
