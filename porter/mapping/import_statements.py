"""What an import statement says, for all who read one: the analysis, the outline of a library and that of helpers."""

import ast
from collections.abc import Iterator
from typing import NamedTuple


class Import(NamedTuple):
    """One name of a statement. `import a.b` binds "a" with `module` "a.b"; a star import binds "*"."""

    bound: str
    module: str  # with its leading dots, if it is relative
    member: str  # the name after `from module import`
    aliased: bool

    @property
    def target(self) -> str:
        """The dotted name that `bound` stands for."""
        if not self.member:
            return self.module if self.aliased else self.bound
        separator = "" if self.module.endswith(".") else "."
        return self.module + separator + self.member


def imported_module(statement: ast.ImportFrom) -> str:
    return "." * statement.level + (statement.module or "")


def imports_of(statement: ast.Import | ast.ImportFrom) -> Iterator[Import]:
    """One for each of `statement.names`."""
    for alias in statement.names:
        aliased = bool(alias.asname)
        if isinstance(statement, ast.Import):
            yield Import(alias.asname or alias.name.partition(".")[0], alias.name, "", aliased)
        else:
            yield Import(alias.asname or alias.name, imported_module(statement), alias.name, aliased)
