"""Putting in the imports that the rewritten code needs."""

import ast
import re
from collections.abc import Callable

from porter.mapping.code import NAMESPACES, marked
from porter.rewrite.imports import Import
from porter.rewrite.namespaces import import_lines, is_imported_above, is_only_functional, local_spelling
from porter.rewrite.placeholders import IMPORTS
from porter.rewrite.port import Port
from porter.rewrite.targets import is_for_ascend

_NAMESPACE = re.compile(f"\0({'|'.join(NAMESPACES)})\0")
_FUNCTIONAL = marked("mint.nn.functional.")
_IMPORT_OF_F = "from mindspore.mint.nn import functional as F"
_IMPORT_LINE = re.compile(rf"{IMPORTS}(?:\r\n|\r|\n)?")


def reserve_import_line(port: Port, removed: Import | None) -> int:
    """In place of a `removed` import, if that is early enough. Gives the first line that needs the imports."""
    first_use = min(port.edits.offsets_with(_NAMESPACE), default=None)
    if first_use is None:
        return 0
    if removed and port.source.span(removed)[0] <= first_use:
        line = removed.lineno
    else:
        line = _line_after_opening(port, first_use)
    port.insert_lines(line, "", (IMPORTS,), first=True)
    return port.source.text.count(port.source.newline, 0, first_use) + 1


def _line_after_opening(port: Port, first_use: int) -> int:
    """After the docstring and the imports that open the file."""
    tree = port.module.tree
    last_line = 0
    for statement in tree.body:
        is_docstring = statement is tree.body[0] and ast.get_docstring(tree) is not None
        is_opening = is_docstring or isinstance(statement, Import)
        if not is_opening or port.source.span(statement)[1] > first_use:
            return last_line + 1 if 0 < last_line < statement.lineno else port.first_line(statement)
        last_line = statement.end_lineno or last_line
    return last_line + 1


def _may_keep_f(port: Port) -> bool:
    """An author's `F.gelu(x)` then stays as it is, with mint's functions for PyTorch's."""
    return is_for_ascend(port) and "F" not in port.skipped.taken and is_only_functional(port.module, port.names, "F")


def with_imports(port: Port, text: str, first_use_line: int, helper_import: Callable[[str], list[str]]) -> str:
    """The text with each namespace imported and spelled out."""
    if IMPORTS not in text:
        return text
    keeps_f = _FUNCTIONAL in text and _may_keep_f(port)
    if keeps_f:
        text = text.replace(_FUNCTIONAL, "F.")
    spellings: dict[str, str] = {}
    missing: dict[str, str] = {}
    for namespace in set(_NAMESPACE.findall(text)):
        spelling = local_spelling(port.module, port.names, namespace, port.skipped.taken)
        spellings[namespace] = spelling
        if not is_imported_above(port.module, port.names, namespace, spelling, first_use_line):
            missing[namespace] = spelling
    lines = import_lines(missing) + [_IMPORT_OF_F] * keeps_f
    if "ms_compat" in missing:
        lines += helper_import(missing["ms_compat"])
    block = "".join(line + port.source.newline for line in lines)
    text = _IMPORT_LINE.sub(lambda _: block, text)
    return _NAMESPACE.sub(lambda marker: spellings[marker[1]], text)
