"""Fitting new text into the place of an expression: its parentheses, its quotes and its comments."""

import ast
import io
import re
import sys
import tokenize
from collections import Counter
from contextlib import suppress

from porter.analysis.names.modules import Module
from porter.mapping.code import MARKER, Code, precedence_needed, precedence_of

_F_STRING_OPENING = re.compile(r"(?i)(?<![\w\"'])(?:fr?|rf)(\"\"\"|'''|\"|')")


def comments_in(text: str) -> Counter[str]:
    found: Counter[str] = Counter()
    if "#" not in text:
        return found
    lines = io.StringIO(f"({MARKER.sub('_', text)}\n)", newline=None)
    with suppress(tokenize.TokenError, SyntaxError):  # a fragment need not be whole statements
        for token in tokenize.generate_tokens(lines.readline):
            if token.type == tokenize.COMMENT:
                found[token.string] += 1
    return found


def parenthesized(module: Module, node: ast.expr, code: Code) -> str:
    needed = precedence_needed(node, module.parents.get(node))
    has_parentheses = precedence_of(node) < needed  # the source needed them too, and they stay
    return code.text if has_parentheses else code.within(needed)


def breaks_lines_openly(text: str, before: str) -> bool:
    """Has a line break come to stand outside the brackets that held it?"""
    return ("\n" in text or "\r" in text) and not _parses(text) and _parses(before)


def _parses(text: str) -> bool:
    try:
        ast.parse(MARKER.sub("_", text), mode="eval")
    except SyntaxError:
        return False
    return True


def with_fitting_quotes(module: Module, node: ast.expr, text: str) -> str:
    """Before Python 3.12, a field of an f-string cannot hold the string's own quote."""
    string = _f_string_around(module, node) if '"' in text else None
    if string is None:
        return text
    source = module.source
    openings = _F_STRING_OPENING.findall(source.text[source.span(string)[0] : source.span(node)[0]])
    nests_quotes_already = sys.version_info >= (3, 12) and '"' in source.segment(node)
    if openings[-1:] == ['"'] and not nests_quotes_already:
        return text.replace('"', "'")
    return text


def _f_string_around(module: Module, node: ast.AST) -> ast.JoinedStr | None:
    string = module.enclosing(node, (ast.JoinedStr,))
    if string and isinstance(module.parents[string], ast.FormattedValue):  # only a field's format
        return _f_string_around(module, string)
    return string
