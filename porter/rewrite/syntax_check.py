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


def check_syntax(source: Source, tree: ast.Module, edits: Edits, text: str) -> None:
    """Raises SyntaxError for `text`, which is the source with its edits."""
    touched = bytearray(len(source.line_starts) + 1)  # by line
    for start, end in edits.spans():
        first, last = (bisect_right(source.line_starts, offset) for offset in (start - 1, end))
        touched[first : last + 1] = b"\1" * (last + 1 - first)
    excerpt = MARKER.sub("_", edits.result(list(_omissions(source, tree, touched))))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            symtable.symtable(excerpt, "<port>", "exec")  # parses without building the tree's objects
        except (SyntaxError, RecursionError):  # it is the stricter, and the source only had to parse
            ast.parse(MARKER.sub("_", text))


def _omissions(source: Source, outer: ast.AST, touched: bytearray) -> Iterator[Edit]:
    """`pass` in place of each run of untouched statements."""

    def is_touched(statement: ast.stmt) -> bool:
        return touched.find(1, first_line(statement), (statement.end_lineno or 0) + 1) >= 0

    for block in (getattr(outer, "body", ()), getattr(outer, "orelse", ())):
        for has_edits, (*run,) in groupby(block, is_touched):
            if has_edits:
                for statement in run:
                    yield from _omissions(source, statement, touched) if hasattr(statement, "body") else ()
            else:
                line = first_line(run[0])
                yield source.line_starts[line - 1] + run[0].col_offset, source.span(run[-1])[1], "pass"
