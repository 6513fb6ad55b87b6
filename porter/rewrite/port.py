"""One file while it is being ported: what rules read, and how they write."""

import ast
import io
import re
import sys
import tokenize
from collections import Counter
from contextlib import suppress
from functools import cached_property

from porter.analysis.names.externals import external_names
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import Names
from porter.analysis.storage.aliasing import Aliasing
from porter.analysis.training.modes import Modes
from porter.analysis.training.steps import Steps
from porter.analysis.values.inference import Inference
from porter.analysis.values.kinds import Value, tags
from porter.analysis.values.receivers import Receivers
from porter.findings import Finding, Loop, Reason, Use
from porter.mapping import Row
from porter.mapping.code import ATOM, MARKER, Code, marked, precedence_needed, precedence_of
from porter.rewrite.edits import Edits
from porter.rewrite.skipping import Skipped


def comments_in(text: str) -> Counter[str]:
    found: Counter[str] = Counter()
    if "#" in text:
        lines = io.StringIO(f"({MARKER.sub('_', text)}\n)", newline=None)
        with suppress(tokenize.TokenError, SyntaxError):
            found.update(t.string for t in tokenize.generate_tokens(lines.readline) if t.type == tokenize.COMMENT)
    return found


def _parses(text: str) -> bool:
    try:
        ast.parse(MARKER.sub("_", text), mode="eval")
    except SyntaxError:
        return False
    return True


class Port:
    def __init__(self, module: Module, names: Names, *, uses_torch: bool) -> None:
        self.module = module
        self.source = module.source
        self.parents = module.parents
        self.names = names
        self.table = names.table
        self.uses_torch = uses_torch
        self.externals = external_names(names, module)
        self._apis = {node: name for node, name in self.externals.items() if names.is_library(name)}
        self.inference = Inference(names)
        self.receivers = Receivers(self.inference, module, uses_torch=uses_torch)
        self.aliasing = Aliasing(self.inference, module, self._apis)
        self.modes = Modes(self.inference)
        self.steps = Steps(self.receivers)
        self.skipped = Skipped(module, names)
        self.edits = Edits(module.source.text, self.skipped.spans)
        self.findings: list[Finding] = []
        self.uses: list[Use] = []
        self.loops: list[Loop] = []
        self.adapters: dict[str, str] = {}  # generated helpers, by name: the row or method that each stands for
        self.settled: set[ast.AST] = set()  # nodes that a rule has dealt with
        self.lookups: set[str] = set()  # names of the tables that stand for `getattr(nn, name)`
        self._codes: dict[ast.AST, Code] = {}
        self._rewritten: set[ast.AST] = set()
        self._marks: set[tuple[int, str]] = set()

    def kinds(self, node: ast.AST) -> Value:
        return self.inference.kinds(self.module, node)

    def tags(self, node: ast.AST) -> frozenset[str]:
        return tags(self.kinds(node))

    def api(self, node: ast.AST) -> str | None:
        """The full dotted name, if the expression names something of torch or of a library that needs it."""
        return self._apis.get(node)

    def row(self, node: ast.AST) -> Row | None:
        name = self._apis.get(node)
        return self.table.get(name) if name else None

    def is_builtin(self, node: ast.AST, *names: str) -> bool:
        return isinstance(node, ast.Name) and node.id in names and self.names.target(self.module, node) is None

    @cached_property
    def bound_names(self) -> frozenset[str]:
        return frozenset(name for scope in self.module.scopes.of.values() for name in scope.bindings)

    def text(self, node: ast.AST) -> str:
        """The node's source with the edits so far."""
        return self.code(node).text

    def code(self, node: ast.AST) -> Code:
        return self._codes.get(node) or Code(self.edits.text(*self.source.span(node)), precedence_of(node))

    def atom(self, node: ast.AST) -> str:
        """The node's text, ready for `.name` or `[index]` to follow."""
        return self.code(node).within(ATOM)

    def replace(self, node: ast.AST, code: Code | str) -> None:
        """A plain string is taken for a call, a name or a whole statement, which never need parentheses."""
        code = Code(code) if isinstance(code, str) else code
        start, end = self.source.span(node)
        before = self.edits.text(start, end)
        text = code.text
        if isinstance(node, ast.expr):
            needed = precedence_needed(node, self.parents.get(node))
            text = code.within(needed) if precedence_of(node) >= needed else text
            if ("\n" in text or "\r" in text) and not _parses(text) and _parses(before):
                code = Code(text := f"({text})")
            text = self._fit_quotes(node, text)
        for comment in (comments_in(before) - comments_in(text)).elements() if "#" in before else ():
            self.insert_above(node, comment)
        self.edits.replace(start, end, text)
        self._codes[node] = code
        self._rewritten.add(node)
        self.settled.add(node)

    def replace_lines(self, statement: ast.stmt, text: str) -> None:
        """Replace all the lines that a statement stands on, with their indentation, comments and line ends."""
        starts = self.source.line_starts
        self.edits.replace(starts[statement.lineno - 1], starts[statement.end_lineno or statement.lineno], text)
        self._rewritten.add(statement)
        self.settled.add(statement)

    def is_rewritten(self, node: ast.AST) -> bool:
        """Has the node itself been replaced or renamed? Changes to its parts do not count."""
        return node in self._rewritten

    def _fit_quotes(self, node: ast.expr, text: str) -> str:
        """Before Python 3.12, a field of an f-string cannot hold the string's own quote."""
        if '"' in text:
            for outer in self.module.ancestors(node):
                if isinstance(outer, ast.JoinedStr) and not isinstance(self.parents[outer], ast.FormattedValue):
                    opening = re.findall(r"(?i)(?<![\w\"'])(?:fr?|rf)(\"\"\"|'''|\"|')", self._before(outer, node))
                    nested_already = sys.version_info >= (3, 12) and '"' in self.source.segment(node)
                    return text.replace('"', "'") if opening[-1:] == ['"'] and not nested_already else text
        return text

    def _before(self, outer: ast.AST, inner: ast.AST) -> str:
        return self.source.text[self.source.span(outer)[0] : self.source.span(inner)[0]]

    def rename(self, node: ast.Attribute, name: str) -> None:
        """Change the name after the dot, and keep the layout before it."""
        end = self.source.span(node)[1]
        self.edits.replace(end - len(node.attr), end, name)
        self._rewritten.add(node)
        self.settled.add(node)

    def helper(self, name: str, *arguments: str) -> str:
        """A call of a function in ms_compat."""
        return f"{marked('ms_compat.')}{name}({', '.join(arguments)})"

    def first_line(self, node: ast.AST) -> int:
        """The line that starts the statement around the node, above which a comment or a statement may go."""
        statement = self.module.statement(node)
        if decorators := getattr(statement, "decorator_list", None):
            return int(decorators[0].lineno)
        line = statement.lineno
        if self.source.line_starts[line - 1] + len(self.source.indent(line)) < self.source.span(statement)[0]:
            outer = self.parents[statement]
            siblings = (other for other in ast.iter_child_nodes(outer) if isinstance(other, ast.stmt))
            earlier = [
                o for o in siblings if o.end_lineno == line and self.source.span(o) < self.source.span(statement)
            ]
            if earlier or not isinstance(outer, ast.Module):
                return self.first_line(earlier[0] if earlier else outer)
        return line

    def insert_above(self, node: ast.AST, *lines: str) -> None:
        line = self.first_line(node)
        self.insert_lines(line, self.source.indent(line), lines)

    def insert_below(self, statement: ast.stmt, *lines: str) -> None:
        """After a statement that starts its line, at its depth."""
        self.insert_lines((statement.end_lineno or 0) + 1, self.source.indent(self.first_line(statement)), lines)

    def insert_lines(self, line: int, indent: str, lines: tuple[str, ...], *, first: bool = False) -> None:
        newline, offset = self.source.newline, self.source.line_starts[line - 1]
        text = "".join(f"{indent}{content}{newline}" if content else newline for content in lines)
        unterminated = offset == len(self.source.text) and offset > 0 and self.source.text[-1] not in "\r\n"
        self.edits.insert(offset, newline + text.removesuffix(newline) if unterminated else text, first=first)

    def _place(self, node: ast.AST) -> tuple[str, int, int]:
        line = vars(node)["lineno"]
        return str(self.module.path), line, self.source.span(node)[0] - self.source.line_starts[line - 1] + 1

    def count(self, node: ast.AST, api: str) -> None:
        """Record a use of a PyTorch API, for the reports."""
        self.uses.append(Use(api, *self._place(node)))

    def mark(self, node: ast.AST, reason: Reason, message: str, api: str = "") -> None:
        message = " ".join(message.split())
        key = self.first_line(node), message
        if key not in self._marks:
            self._marks.add(key)
            self.findings.append(Finding(*self._place(node), reason.value, message, api))
            self.insert_above(node, f"# porter: {reason.level} {reason.value} {message}")
