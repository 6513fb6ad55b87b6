"""One file while it is being ported: what rules read, and how they write."""

import ast
from dataclasses import dataclass, field
from functools import cached_property

from porter.analysis.names.bindings import Binding
from porter.analysis.names.externals import external_names
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External, Names
from porter.analysis.storage.ownership import Ownership
from porter.analysis.training.modes import Modes
from porter.analysis.training.steps import Steps
from porter.analysis.values.inference import Inference
from porter.analysis.values.kinds import Value
from porter.analysis.values.receivers import Receivers
from porter.findings import Finding, Loop, Reason, Use
from porter.mapping import Row
from porter.mapping.code import ATOM, Code, marked, precedence_of
from porter.rewrite.edits import Edits
from porter.rewrite.fitting import breaks_lines_openly, comments_in, parenthesized, with_fitting_quotes
from porter.rewrite.placeholders import mark_placeholder
from porter.rewrite.skipping import Skipped


@dataclass
class Lookup:
    """A table that stands for one of PyTorch's namespaces."""

    variable: str
    first_use: ast.AST
    members: dict[str, str] = field(default_factory=dict)  # the ported value, by PyTorch's name


class Port:
    def __init__(self, module: Module, names: Names, *, uses_torch: bool) -> None:
        self.module = module
        self.source = module.source
        self.parents = module.parents
        self.names = names
        self.table = names.table
        self.uses_torch = uses_torch

        # What rules read.
        self.externals = external_names(names, module)
        self._apis = {node: name for node, name in self.externals.items() if names.is_library(name)}
        self.inference = Inference(names)
        self.receivers = Receivers(self.inference, module, uses_torch=uses_torch)
        self.ownership = Ownership(self.inference, module)
        self.modes = Modes(self.inference)
        self.steps = Steps(self.receivers)
        self.skipped = Skipped(module, names)

        # What they write.
        self.edits = Edits(module.source.text, self.skipped.spans)
        self.findings: list[Finding] = []
        self.uses: list[Use] = []
        self.loops: list[Loop] = []
        self.adapters: dict[str, str] = {}  # generated helpers, by name: the row or method that each stands for
        self.lookups: dict[str, Lookup] = {}  # by namespace
        self._codes: dict[ast.AST, Code] = {}
        self.rewritten: set[ast.AST] = set()
        self._marks: set[tuple[int, str]] = set()

    def kinds(self, node: ast.AST) -> Value:
        return self.inference.kinds(self.module, node)

    def api(self, node: ast.AST) -> str | None:
        """The full dotted name, if the expression names something of torch or of a library that needs it."""
        return self._apis.get(node)

    def row(self, node: ast.AST) -> Row | None:
        name = self._apis.get(node)
        return self.table.get(name) if name else None

    def global_api(self, name: str) -> str | None:
        """The same as `api`, for a name at the top of the file."""
        bindings = self.module.scopes.final.get(name)
        target = self.names.of_bindings(self.module, bindings) if bindings else self.names.from_stars(self.module, name)
        return target.name if isinstance(target, External) and self.names.is_library(target.name) else None

    def is_builtin(self, node: ast.AST, *names: str) -> bool:
        return isinstance(node, ast.Name) and node.id in names and self.names.target(self.module, node) is None

    @cached_property
    def bound_names(self) -> frozenset[str]:
        return frozenset(name for scope in self.module.scopes.of.values() for name in scope.bindings)

    @cached_property
    def imported_bindings(self) -> list[Binding]:
        scopes = self.module.scopes
        return [scopes.stored[alias] for node in scopes.imports for alias in node.names if alias in scopes.stored]

    def text(self, node: ast.AST) -> str:
        """The node's source with the edits so far."""
        return self.code(node).text

    def code(self, node: ast.AST) -> Code:
        return self._codes.get(node) or Code(self.edits.text(*self.source.span(node)), precedence_of(node))

    def atom(self, node: ast.AST) -> str:
        """The node's text, ready for `.name` or `[index]` to follow."""
        return self.code(node).within(ATOM)

    def is_rewritten(self, node: ast.AST) -> bool:
        """Has the node itself been replaced or renamed? Changes to its parts do not count."""
        return node in self.rewritten

    def helper(self, name: str, *arguments: str) -> str:
        """A call of a function in ms_compat."""
        return f"{marked('ms_compat.')}{name}({', '.join(arguments)})"

    def replace(self, node: ast.AST, code: Code | str) -> None:
        """A plain string is taken for a call, a name or a whole statement, which never need parentheses."""
        code = Code(code) if isinstance(code, str) else code
        start, end = self.source.span(node)
        before = self.edits.text(start, end)
        text = code.text
        if isinstance(node, ast.expr):
            text = parenthesized(self.module, node, code)
            if breaks_lines_openly(text, before):
                text = f"({text})"
                code = Code(text)
            text = with_fitting_quotes(self.module, node, text)
        if "#" in before:
            for lost_comment in (comments_in(before) - comments_in(text)).elements():
                self.insert_above(node, lost_comment)
        self.edits.replace(start, end, text)
        self._codes[node] = code
        self.rewritten.add(node)

    def replace_lines(self, statement: ast.stmt, text: str) -> None:
        """Replace all the lines that a statement stands on, with their indentation, comments and line ends."""
        starts = self.source.line_starts
        self.edits.replace(starts[statement.lineno - 1], starts[statement.end_lineno or statement.lineno], text)
        self.rewritten.add(statement)

    def rename(self, node: ast.Attribute, name: str) -> None:
        """Change the name after the dot, and keep the layout before it."""
        end = self.source.span(node)[1]
        self.edits.replace(end - len(node.attr), end, name)
        self.rewritten.add(node)

    def starts_line(self, statement: ast.stmt) -> bool:
        return statement.col_offset == len(self.source.indent(statement.lineno))

    def first_line(self, node: ast.AST) -> int:
        """The line that starts the statement around the node, above which a comment or a statement may go."""
        statement = self.module.statement(node)
        if decorators := getattr(statement, "decorator_list", None):
            return int(decorators[0].lineno)
        if self.starts_line(statement):
            return statement.lineno
        outer = self.parents[statement]
        for sibling in ast.iter_child_nodes(outer):
            if sibling is statement:
                break
            if isinstance(sibling, ast.stmt) and sibling.end_lineno == statement.lineno:  # before a semicolon
                return self.first_line(sibling)
        return statement.lineno if isinstance(outer, ast.Module) else self.first_line(outer)

    def insert_above(self, node: ast.AST, *lines: str) -> None:
        line = self.first_line(node)
        self.insert_lines(line, self.source.indent(line), lines)

    def insert_below(self, statement: ast.stmt, *lines: str) -> None:
        """After a statement that starts its line, at its depth."""
        self.insert_lines((statement.end_lineno or 0) + 1, self.source.indent(self.first_line(statement)), lines)

    def insert_lines(self, line: int, indent: str, lines: tuple[str, ...], *, first: bool = False) -> None:
        """Above that line; with `first`, also above what has been inserted there."""
        newline = self.source.newline
        offset = self.source.line_starts[line - 1]
        text = "".join(f"{indent}{content}{newline}" if content else newline for content in lines)
        follows_open_line = 0 < offset == len(self.source.text) and self.source.text[-1] not in "\r\n"
        if follows_open_line:
            text = newline + text.removesuffix(newline)
        self.edits.insert(offset, text, first=first)

    def count(self, node: ast.AST, api: str) -> None:
        """Record a use of a PyTorch API, for the reports."""
        self.uses.append(Use(api, *self._place(node)))

    def mark(self, node: ast.AST, reason: Reason, message: str, api: str = "") -> None:
        """Record a finding, and write it above the statement."""
        message = " ".join(message.split())
        key = self.first_line(node), message
        if key in self._marks:
            return
        self._marks.add(key)
        self.insert_above(
            node, f"# porter: {reason.level} {reason.value} {message}{mark_placeholder(len(self.findings))}"
        )
        self.findings.append(Finding(*self._place(node), reason.value, message, api))

    def _place(self, node: ast.AST) -> tuple[str, int, int]:
        line: int = vars(node)["lineno"]
        column = self.source.span(node)[0] - self.source.line_starts[line - 1] + 1
        return str(self.module.path), line, column
