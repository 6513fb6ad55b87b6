"""`# porter: skip` and `# porter: off` … `# porter: on`: code that stays as it is, with the torch imports it uses."""

import ast

from porter.analysis.names.bindings import Binding, Origin, unnarrowed
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External, Names
from porter.analysis.source.syntax import first_line
from porter.rewrite.directives import chosen_statements


class Skipped:
    def __init__(self, module: Module, names: Names) -> None:
        self._module = module
        self._names = names
        self.statements: set[ast.stmt] = set()
        self.aliases: set[ast.alias] = set()  # imports that stay
        self.restored: dict[ast.stmt, set[str]] = {}  # imports to add below a statement that no longer brings the name
        self.taken: set[str] = set()  # names that go on meaning PyTorch
        self.libraries: set[str] = set()
        for statement in chosen_statements(module):
            self._skip(statement)

    @property
    def spans(self) -> list[tuple[int, int]]:
        return list(map(self._span, self.statements))

    def _span(self, statement: ast.stmt) -> tuple[int, int]:
        source = self._module.source
        start, end = source.span(statement)
        has_decorators = first_line(statement) < statement.lineno
        return source.line_starts[first_line(statement) - 1] if has_decorators else start, end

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
        """Keep whatever makes this name PyTorch's."""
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
        alias = last if name == last else f"{last} as {name}"
        line = f"from {package} import {alias}" if package else f"import {alias}"
        self.restored.setdefault(statement, set()).add(line)
