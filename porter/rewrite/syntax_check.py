"""Parsing a port before it is written. The statements that no edit comes near have been parsed already."""

import ast
import symtable
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby

from porter.analysis.source.file import Source
from porter.analysis.source.syntax import first_line
from porter.mapping.code import MARKER
from porter.rewrite.edits import Edit, Edits

_TOUCHED = 1
_ANY_NAME = "name"  # not "_", which is a wildcard in a `case`


def check_syntax(source: Source, tree: ast.Module, edits: Edits, text: str) -> None:
    """Raises SyntaxError for `text`, which is the source with its edits."""
    omissions = list(_omissions(source, tree, _touched_lines(source, edits)))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # This parses without building the tree's objects.
            symtable.symtable(MARKER.sub(_ANY_NAME, edits.result(omissions)), "<port>", "exec")
    except (SyntaxError, RecursionError):  # it is stricter than the parser, and the source only had to parse
        _check_whole_text(text)


def _check_whole_text(text: str) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ast.parse(MARKER.sub(_ANY_NAME, text))


def _touched_lines(source: Source, edits: Edits) -> bytearray:
    """A byte for each line number, since a range of bytes is searched fast."""
    touched = bytearray(len(source.line_starts) + 1)
    for start, end in edits.spans():
        first = bisect_right(source.line_starts, start - 1)  # an insertion also touches the line above it
        last = bisect_right(source.line_starts, end)
        touched[first : last + 1] = bytes([_TOUCHED]) * (last + 1 - first)
    return touched


def _omissions(source: Source, outer: ast.AST, touched: bytearray) -> Iterator[Edit]:
    """`pass` in place of each run of untouched statements."""

    def is_touched(statement: ast.stmt) -> bool:
        return touched.find(_TOUCHED, first_line(statement), (statement.end_lineno or 0) + 1) >= 0

    for block in (getattr(outer, "body", ()), getattr(outer, "orelse", ())):
        for has_edits, group in groupby(block, is_touched):
            run = list(group)
            if not has_edits:
                start = source.line_starts[first_line(run[0]) - 1] + run[0].col_offset
                yield Edit(start, source.span(run[-1])[1], "pass")
                continue
            for statement in run:
                if hasattr(statement, "body"):
                    yield from _omissions(source, statement, touched)
