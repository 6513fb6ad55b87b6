"""Before Python 3.12, `ast` misplaces some expressions inside f-strings. This puts them right."""

import ast
import sys

from porter.analysis.source.file import Source

_MAX_FIELD_LENGTH = 2000  # each possible end is parsed, so a long text needs a bound


def _fields(node: ast.JoinedStr) -> list[ast.expr]:
    found = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            found.append(part.value)
            if isinstance(part.format_spec, ast.JoinedStr):
                found += _fields(part.format_spec)
    return found


def _locate(text: str, start: int, end: int, wanted: str) -> tuple[int, int, ast.expr] | None:
    """The first `{…` after `start` whose content parses to the wanted tree."""
    opening = text.find("{", start, end)
    while opening >= 0:
        if text[opening + 1] == "{":
            opening += 1
        else:
            for stop in range(opening + 2, min(end, opening + _MAX_FIELD_LENGTH)):
                if text[stop] not in "}!:=":
                    continue
                try:
                    tree = ast.parse(f"({text[opening + 1 : stop]})", mode="eval").body
                except SyntaxError:
                    continue
                if ast.dump(tree) == wanted:
                    return opening, stop, tree
        opening = text.find("{", opening + 1, end)
    return None


def place_fields(node: ast.JoinedStr, source: Source) -> None:
    if sys.version_info >= (3, 12) or node.lineno == node.end_lineno:
        return
    cursor, end = source.span(node)
    for field in _fields(node):
        found = _locate(source.text, cursor, end, ast.dump(field))
        if found is None:
            continue
        opening, cursor, tree = found
        line = next(n for n in range(node.lineno, (node.end_lineno or 0) + 1) if source.line_starts[n] > opening)
        column = len(source.text[source.line_starts[line - 1] : opening].encode())
        for misplaced, fresh in zip(ast.walk(field), ast.walk(tree), strict=True):
            place = vars(fresh)
            for line_key, column_key in (("lineno", "col_offset"), ("end_lineno", "end_col_offset")):
                if line_key in place:
                    setattr(misplaced, line_key, line + place[line_key] - 1)
                    setattr(misplaced, column_key, place[column_key] + (column if place[line_key] == 1 else 0))
