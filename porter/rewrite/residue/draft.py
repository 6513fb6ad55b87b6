"""A ported text that still has its placeholders, parsed."""

import ast
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from porter.analysis.names.bindings import Scope
from porter.analysis.names.modules import Module
from porter.analysis.names.regions import block_of
from porter.analysis.source.file import Source
from porter.analysis.source.syntax import descendants, last_name
from porter.rewrite.edits import Edits
from porter.rewrite.fitting import comments_in
from porter.rewrite.placeholders import PASS, written_out

# Calls that only ask or build a value. Placeholders parse as names between underscores.
_HARMLESS_CALLS = frozenset(
    {"Device", "_device_", "get_current_device", "accelerator_index", "accelerator_count"}
    | {"format", "isinstance", "hasattr", "len"}
)
_EFFECTS = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
_SEEING_EVERY_VARIABLE = frozenset({"locals", "globals", "vars", "eval", "exec"})
_REST_OF_LINE = re.compile(r"[ \t]*(#.*)?\s*")


class Draft:
    """One round of changes. They must not overlap, so a change claims its lines."""

    def __init__(self, text: str, is_spare_global: Callable[[str], bool]) -> None:
        self.text = text
        self._is_spare_global = is_spare_global
        self.module = Module(PurePosixPath(), Source(text.replace("\0", "_")))
        self.source = self.module.source
        self.parents = self.module.parents
        self.edits = Edits(text)
        self._claimed: set[int] = set()
        self._removed: set[ast.stmt] = set()

    def segment(self, node: ast.AST) -> str:
        start, end = self.source.span(node)
        return self.text[start:end]

    def lines(self, first: int, last: int) -> list[str]:
        starts = self.source.line_starts
        return [self.text[starts[number - 1] : starts[number]] for number in range(first, last + 1)]

    def uses_of(self, placeholder: str) -> list[ast.Name]:
        name = placeholder.replace("\0", "_")
        return [node for node in self.module.scopes.names if node.id == name and self.segment(node) == placeholder]

    def shows_every_use(self, scope: Scope, name: str) -> bool:
        """No other file reads or sets the variable, and no code here reaches it by its name."""
        if isinstance(scope.node, ast.Module):
            return self._is_spare_global(name) and not self._is_read_by_name(scope)
        return isinstance(scope.node, ast.FunctionDef) and not self._is_read_by_name(scope)

    def _is_read_by_name(self, scope: Scope) -> bool:
        for name in self.module.scopes.names:
            call = self.module.call_of(name) if name.id in _SEEING_EVERY_VARIABLE else None
            if call and not (name.id == "vars" and call.args) and scope.node in self.module.ancestors(name):
                return True
        return False

    def claim(self, first: int, last: int) -> bool:
        """False if another change has one of these lines; this one then waits for the next round."""
        lines = range(first, last + 1)
        if not self._claimed.isdisjoint(lines):
            return False
        self._claimed.update(lines)
        return True

    def replace_lines(self, first: int, last: int, text: str) -> None:
        starts = self.source.line_starts
        self.edits.replace(starts[first - 1], starts[last], text)

    def starts_line(self, statement: ast.stmt) -> bool:
        return statement.col_offset == len(self.source.indent(statement.lineno))

    def comments(self, first: int, last: int, indent: str) -> str:
        """Those of these lines, each on a line of its own."""
        found = comments_in(written_out("".join(self.lines(first, last))))
        return "".join(indent + comment + self.source.newline for comment in found.elements())

    def remove(self, statement: ast.stmt, *, keeps_comments: bool = True) -> None:
        """A statement that shares its line stays."""
        first, last = statement.lineno, end_line(statement)
        rest = self.text[self.source.span(statement)[1] : self.source.line_starts[last]]
        if not (self.starts_line(statement) and _REST_OF_LINE.fullmatch(rest) and self.claim(first, last)):
            return
        self._removed.add(statement)
        indent = self.source.indent(first)
        text = self.comments(first, last, indent) if keeps_comments else ""
        block = block_of(self.module, statement)
        if self._removed.issuperset(block) and block is not self.module.tree.body:
            text += indent + PASS + self.source.newline
        self.replace_lines(first, last, text)


def end_line(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def is_harmless(node: ast.AST) -> bool:
    """Not evaluating it changes nothing."""
    for inner in descendants(node):
        if isinstance(inner, _EFFECTS) or (
            isinstance(inner, ast.Call) and last_name(inner.func) not in _HARMLESS_CALLS
        ):
            return False
    return True
