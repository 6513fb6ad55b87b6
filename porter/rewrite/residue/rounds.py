"""Choosing the text to look at again, and repeating the removals until nothing changes."""

import ast
import re
from collections.abc import Callable
from functools import partial

from porter.rewrite.placeholders import PASS
from porter.rewrite.port import Port
from porter.rewrite.residue import branches, conditions
from porter.rewrite.residue.draft import Draft, end_line
from porter.rewrite.residue.variables import PORTERS_VALUES, remove_unread_variables, write_device_names
from porter.rewrite.syntax_check import check_syntax
from porter.rewrite.unused import is_spare_global

_SIGNS = re.compile("|".join(map(re.escape, (*PORTERS_VALUES, PASS))))


def without_residue(port: Port, text: str) -> str:
    """`text` is the file with its edits. Parsing is slow, so only functions with signs of residue are read again."""
    if port.skipped.statements or not _SIGNS.search(text):
        return text
    functions = _functions_at(port, port.edits.offsets_with(_SIGNS))
    if functions is None:
        return _tidied(text, partial(is_spare_global, port))
    for function in functions:
        _tidy_function(port, function)
    return port.edits.result()


def _functions_at(port: Port, offsets: list[int]) -> list[ast.FunctionDef] | None:
    """The outermost functions that hold the offsets; None if one of them lies in none."""
    functions = []
    left = set(offsets)
    for node in port.module.scopes.of:
        if isinstance(node, ast.FunctionDef) and port.module.function(node) is None:
            start, end = port.source.span(node)
            if inside := {offset for offset in left if start < offset < end}:
                functions.append(node)
                left -= inside
    return None if left else functions


def _tidy_function(port: Port, function: ast.FunctionDef) -> None:
    """What has been inserted above it stays out, so the piece starts after the word `def`."""
    indent = port.source.indent(function.lineno)
    opening = f"if True:{port.source.newline}{indent}def" if indent else "def"  # lets an indented piece parse
    start = port.source.span(function)[0] + len("def")
    end = port.source.line_starts[end_line(function)]
    piece = _tidied(opening + port.edits.cut(start, end), is_spare_global=lambda name: False)
    port.edits.replace(start, end, piece.removeprefix(opening))


def _tidied(text: str, is_spare_global: Callable[[str], bool]) -> str:
    while _SIGNS.search(text):
        draft = Draft(text, is_spare_global)
        _fold_conditions(draft)
        branches.remove_emptied_branches(draft)
        remove_unread_variables(draft)
        if not draft.edits:
            write_device_names(draft)
        if not draft.edits:
            break
        text = draft.edits.result()
        check_syntax(draft.source, draft.module.tree, draft.edits, text)
    return text


def _fold_conditions(draft: Draft) -> None:
    for expression in conditions.decided_expressions(draft):
        code = conditions.folded(draft, expression)
        statement = draft.parents[expression]
        if isinstance(statement, ast.If) and code.text in conditions.TRUTH:
            branches.keep_taken_branch(draft, statement, conditions.TRUTH[code.text])
        else:
            conditions.write(draft, expression, code)
