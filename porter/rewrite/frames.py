"""Rearranging arguments that are laid out in any way. Loaded on demand: libcst is slow to import."""

from functools import lru_cache

import libcst as cst

_TIGHT = cst.SimpleWhitespace("")
_EQUALS = cst.AssignEqual(whitespace_before=_TIGHT, whitespace_after=_TIGHT)
_COMMA = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
_SLOT = "__porter_slot__"
Shape = tuple[tuple[str | None, int | None], ...]


@lru_cache(maxsize=4096)
def gaps_between(skeleton: str, shape: Shape) -> list[str]:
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
    return cst.Module([]).code_for_node(call.with_changes(args=arguments))[1:].split(_SLOT)


def _plain_comma(comma: cst.Comma | cst.MaybeSentinel) -> cst.Comma:
    """The same spacing without its comments."""
    if not isinstance(comma, cst.Comma):
        return _COMMA
    space = comma.whitespace_after
    if isinstance(space, cst.ParenthesizedWhitespace):
        space = space.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
    return cst.Comma(whitespace_after=space)
