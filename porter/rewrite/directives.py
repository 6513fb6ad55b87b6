"""The statements that `# porter: skip` and `# porter: off` … `# porter: on` choose."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import first_line

_DIRECTIVE = re.compile(r"#\s*porter:\s*(skip|off|on)\b")


class _Directive(NamedTuple):
    line: int
    word: str
    has_own_line: bool


def chosen_statements(module: Module) -> Iterator[ast.stmt]:
    if not _DIRECTIVE.search(module.source.text):
        return
    statements = [node for node in module.parents if isinstance(node, ast.stmt)]
    statements.sort(key=lambda statement: (first_line(statement), statement.col_offset))
    end_of_file = _Directive(len(module.source.line_starts), "on", has_own_line=True)
    off_since = None
    for directive in (*_directives(module.source.text), end_of_file):
        if directive.word == "skip":
            yield from _skipped_by(directive, statements)
        elif directive.word == "off":
            off_since = off_since or directive.line
        elif off_since:
            yield from (one for one in statements if off_since <= first_line(one) <= directive.line)
            off_since = None


def _directives(text: str) -> Iterator[_Directive]:
    with suppress(tokenize.TokenError, SyntaxError):  # the tokenizer is stricter about some line ends than the parser
        for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
            if token.type == tokenize.COMMENT and (found := _DIRECTIVE.search(token.string)):
                yield _Directive(token.start[0], found[1], token.line.lstrip().startswith("#"))


def _skipped_by(directive: _Directive, statements: list[ast.stmt]) -> list[ast.stmt]:
    """On a line of its own it means the next statement; otherwise the one that it stands in."""
    line = directive.line
    around = [one for one in statements if first_line(one) <= line <= (one.end_lineno or 0)]
    is_inside_simple = bool(around) and not _has_block(around[-1])
    if directive.has_own_line and not is_inside_simple:
        line = next((first_line(one) for one in statements if first_line(one) > line), 0)
        if not line:
            return []
    starting_there = [one for one in statements if first_line(one) == line]
    return starting_there or around[-1:]


def _has_block(statement: ast.stmt) -> bool:
    return hasattr(statement, "body") or isinstance(statement, ast.Match)
