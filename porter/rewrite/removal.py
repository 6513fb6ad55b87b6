"""Removing statements that have nothing left to do."""

import ast

from porter.analysis.names.regions import block_of
from porter.rewrite.placeholders import PASS
from porter.rewrite.port import Port


def drop_statement(port: Port, statement: ast.stmt) -> None:
    """Its comment stays, and so does a `pass` where the block would be empty."""
    line = statement.lineno
    text = port.source.line(line).lstrip()
    segment = port.source.segment(statement)
    comment = text.removeprefix(segment).lstrip(" \t")
    has_line_to_itself = text.startswith(segment) and comment.strip()[:1] in ("", "#")
    if has_line_to_itself and has_siblings_left(port, statement):
        port.replace_lines(statement, port.source.indent(line) + comment if comment.strip() else "")
    else:
        port.replace(statement, PASS)


def has_siblings_left(port: Port, statement: ast.stmt) -> bool:
    """Is another statement sure to stay in its block?"""
    return any(not port.is_rewritten(other) for other in block_of(port.module, statement) if other is not statement)
