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
    NARROWED = auto()  # `node` is what a test such as isinstance holds the name against
    OTHER = auto()


@dataclass(eq=False)
class Scope:
    node: ast.AST
    parent: "Scope | None"
    bindings: "dict[str, list[Binding]]" = field(default_factory=dict)
    outer_names: set[str] = field(default_factory=set)
    returns: list[ast.Return] = field(default_factory=list)
    yields: list[ast.Yield | ast.YieldFrom] = field(default_factory=list)
    receiver: ast.arg | None = None  # a method's `self` or `cls`
    # Where a function's code, from its signature on, stands in `Scopes.names` and `Scopes.attributes`.
    names: range = range(0)
    attributes: range = range(0)

    def home_of(self, name: str) -> "Scope | None":
        """The nearest scope that binds the name. Code inside a class does not see the class's own names."""
        scope: Scope | None = self
        while scope and (name not in scope.bindings or isinstance(scope.node, ast.ClassDef)):
            scope = scope.parent
        return scope


@dataclass(eq=False, slots=True)
class Binding:
    name: str
    scope: Scope
    origin: Origin
    node: ast.AST
    path: tuple[int, ...] = ()
    target: str = ""
    uses: list[ast.Name] = field(default_factory=list)
    unpacked_among: int | None = None  # how many names an assignment such as `a, b = pair` binds
    # Only where it is narrowed:
    before: "tuple[Binding, ...]" = ()  # what reached the test
    earlier: "tuple[Binding, ...]" = ()  # the real bindings behind those
    holds: bool = True  # the test's outcome
    is_plain: bool = True  # neither an import nor a second name, as in `F = torch.nn.functional`


def unnarrowed(bindings: Iterable[Binding]) -> list[Binding]:
    """The real bindings behind those that a test narrowed."""
    found: list[Binding] = []
    for binding in bindings:
        found += binding.earlier or (binding,)
    return found if len(found) == 1 else list(dict.fromkeys(found))
