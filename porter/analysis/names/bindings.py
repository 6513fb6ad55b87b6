"""A binding: one place where a name gets a value."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
EACH = -1  # in a path: any element
REST = -2  # in a path: a starred target


class Origin(Enum):
    VALUE = auto()  # `node` is the expression; `path` leads from it to the name
    ANNOTATED = auto()  # `node` is the AnnAssign
    AUGMENTED = auto()
    PARAMETER = auto()
    IMPORT = auto()  # `node` is the alias; `target` the dotted name, with leading dots if relative
    DEFINITION = auto()
    NARROWED = auto()  # `node` is the class in an isinstance test; `earlier` what the name was bound to
    OTHER = auto()


@dataclass(eq=False)
class Scope:
    node: ast.AST
    parent: "Scope | None"
    bindings: "dict[str, list[Binding]]" = field(default_factory=dict)
    outer_names: set[str] = field(default_factory=set)
    returns: list[ast.Return] = field(default_factory=list)
    # Where a function's code, from its signature on, stands in `Scopes.names` and `Scopes.attributes`.
    names: range = range(0)
    attributes: range = range(0)


@dataclass(eq=False, slots=True)
class Binding:
    name: str
    scope: Scope
    origin: Origin
    node: ast.AST
    path: tuple[int, ...] = ()
    target: str = ""
    earlier: "tuple[Binding, ...]" = ()
    uses: list[ast.Name] = field(default_factory=list)

    @property
    def is_plain(self) -> bool:
        """Neither an import nor a second name, as in `F = torch.nn.functional`."""
        if type(self.node) is ast.Name or type(self.node) is ast.Attribute:
            return self.origin is not Origin.VALUE or bool(self.path)
        return type(self.node) is not ast.alias


def unnarrowed(bindings: Iterable[Binding]) -> list[Binding]:
    """The real bindings behind those that an isinstance test narrowed."""
    if isinstance(bindings, tuple) and len(bindings) == 1 and not bindings[0].earlier:  # nearly always
        return list(bindings)
    return list(dict.fromkeys(real for binding in bindings for real in binding.earlier or (binding,)))


def imported_module(node: ast.ImportFrom) -> str:
    return "." * node.level + (node.module or "")
