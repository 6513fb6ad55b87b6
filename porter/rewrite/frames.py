"""Rearranging arguments that are laid out in any way. Loaded on demand: libcst is slow to import."""

from collections.abc import Sequence
from functools import lru_cache

import libcst as cst

_TIGHT = cst.SimpleWhitespace("")
_EQUALS = cst.AssignEqual(whitespace_before=_TIGHT, whitespace_after=_TIGHT)
_COMMA = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
_SLOT = "__porter_slot__"
_CACHED_LAYOUTS = 4096  # far more than a large project has, and only a megabyte

# For each new argument: its keyword, and the position of the written argument that it comes from.
Shape = tuple[tuple[str | None, int | None], ...]


@lru_cache(maxsize=_CACHED_LAYOUTS)
def gaps_between(skeleton: str, shape: Shape) -> list[str]:
    """The text around the new values. libcst sees the call with its values blanked out, so a layout is parsed once."""
    call = cst.ensure_type(cst.parse_expression(f"f{skeleton}"), cst.Call)
    last = call.args[-1]
    usual_comma = _usual_comma(call.args[:-1])
    unused = dict[int | None, cst.Arg](enumerate(call.args))
    arguments = []
    for keyword, origin in shape:
        written = unused.pop(origin, None)
        comma = written.comma if written and written is not last else usual_comma
        arguments.append(_slot(keyword, written).with_changes(comma=comma))
    arguments[-1] = arguments[-1].with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    gaps = cst.Module([]).code_for_node(call.with_changes(args=arguments)).removeprefix("f").split(_SLOT)
    return [gap.removesuffix("**") for gap in gaps]  # the value brings its own


def _slot(keyword: str | None, written: cst.Arg | None) -> cst.Arg:
    if not keyword:
        return cst.Arg(cst.Name(_SLOT), star="**" if written and written.star == "**" else "")
    equal = written.equal if written and written.keyword else _EQUALS
    return cst.Arg(cst.Name(_SLOT), keyword=cst.Name(keyword), equal=equal)


def _usual_comma(leading: Sequence[cst.Arg]) -> cst.Comma:
    """What follows a new argument: a line break only where each argument has a line of its own."""
    commas = [argument.comma for argument in leading if isinstance(argument.comma, cst.Comma)]
    if not commas:
        return _COMMA
    space = commas[0].whitespace_after
    if not isinstance(space, cst.ParenthesizedWhitespace):
        return cst.Comma(whitespace_after=space)
    if len(commas) > 1 and all(isinstance(comma.whitespace_after, cst.ParenthesizedWhitespace) for comma in commas):
        without_comments = space.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
        return cst.Comma(whitespace_after=without_comments)
    return _COMMA
