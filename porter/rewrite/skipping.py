"""`# porter: skip` and `# porter: off` … `# porter: on`: code that stays as it is, with the torch imports it uses."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator
from contextlib import suppress

from porter.analysis.names.bindings import Binding, Origin, unnarrowed
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External, Names
from porter.analysis.source.syntax import first_line

_DIRECTIVE = re.compile(r"#\s*porter:\s*(skip|off|on)\b")


class Skipped:
    def __init__(self, module: Module, names: Names) -> None:
        self._module = module
        self._names = names
        self.statements: set[ast.stmt] = set()
        self.aliases: set[ast.alias] = set()  # imports that stay
        self.restored: dict[ast.stmt, set[str]] = {}  # imports to add below a statement that no longer brings the name
        self.taken: set[str] = set()  # names that go on meaning PyTorch
        self.libraries: set[str] = set()
        if _DIRECTIVE.search(module.source.text):
            for statement in _chosen(module):
                self._skip(statement)

    @property
    def spans(self) -> list[tuple[int, int]]:
        source = self._module.source
        return [
            (
                source.line_starts[first_line(s) - 1] if first_line(s) < s.lineno else source.span(s)[0],
                source.span(s)[1],
            )
            for s in self.statements
        ]

    def holds(self, node: ast.AST) -> bool:
        return any(outer in self.statements for outer in (node, *self._module.ancestors(node)))

    def _skip(self, statement: ast.stmt) -> None:
        if statement in self.statements:
            return
        self.statements.add(statement)
        for node in ast.walk(statement):
            if isinstance(node, ast.alias):
                self.aliases.add(node)
                binding = self._module.scopes.stored.get(node)
                if binding and (api := self._library(binding)):
                    self._take(binding.name, api)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._keep_meaning(node)

    def _library(self, binding: Binding) -> str | None:
        target = self._names.of_binding(self._module, binding)
        return target.name if isinstance(target, External) and self._names.is_library(target.name) else None

    def _take(self, name: str, api: str) -> None:
        self.taken.add(name)
        self.libraries.add(api.partition(".")[0])

    def _keep_meaning(self, node: ast.Name) -> None:
        module = self._module
        bindings = list(unnarrowed(module.scopes.reaching.get(node, ())))
        if not bindings and (api := self._names.api(module, node)):
            self._take(node.id, api)
            self._restore(module.star_imports[-1], node.id, api)
        # `import torch` and `import torch.utils.data` bind one name, and the code may need both.
        for binding in {other for one in bindings for other in one.scope.bindings.get(one.name, ())}:
            if (api := self._library(binding)) is None:
                continue
            self._take(node.id, api)
            statement = module.statement(binding.node)
            if binding.origin is not Origin.IMPORT:  # F = torch.nn.functional
                self._skip(statement)
            elif isinstance(statement, ast.ImportFrom) and not self._is_direct(statement):
                self._restore(statement, node.id, api)
            elif isinstance(binding.node, ast.alias):
                self.aliases.add(binding.node)

    def _is_direct(self, statement: ast.ImportFrom) -> bool:
        """A project module that handed a torch name on is ported too, and then no longer has it."""
        return isinstance(self._names.star_origin(self._module, statement), External)

    def _restore(self, statement: ast.stmt, name: str, api: str) -> None:
        package, _, last = api.rpartition(".")
        line = f"from {package} " * bool(package) + f"import {last}" + f" as {name}" * (name != last)
        self.restored.setdefault(statement, set()).add(line)


def _directives(text: str) -> Iterator[tuple[int, str, bool]]:
    """Each one's line, its word, and whether it has the line to itself."""
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
            if token.type == tokenize.COMMENT and (found := _DIRECTIVE.search(token.string)):
                yield token.start[0], found[1], token.line.lstrip().startswith("#")


def _chosen(module: Module) -> Iterator[ast.stmt]:
    statements = sorted(
        (node for node in module.parents if isinstance(node, ast.stmt)), key=lambda s: (first_line(s), s.col_offset)
    )
    off_since = None
    for line, word, alone in [*_directives(module.source.text), (len(module.source.line_starts), "on", True)]:
        if word == "off":
            off_since = off_since or line
        elif word == "on":
            yield from (s for s in statements if off_since and off_since <= first_line(s) <= line)
            off_since = None
        else:
            around = [s for s in statements if first_line(s) <= line <= (s.end_lineno or 0)]
            in_simple = bool(around) and not hasattr(around[-1], "body") and not isinstance(around[-1], ast.Match)
            if alone and not in_simple:
                line = next((first_line(s) for s in statements if first_line(s) > line), 0)
            yield from [s for s in statements if first_line(s) == line] or around[-1:] * (line > 0)
