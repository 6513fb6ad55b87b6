"""Binding a call to PyTorch's signature, so that positional, keyword and default spellings are one case."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from porter.mapping.code import Code, literal_code, marked, precedence_of
from porter.mapping.schema import RowError
from porter.mapping.value import UNKNOWN, Contents, Int, Tuple, Value, literal_kinds, one

NOT_LITERAL: Any = object()
# PyTorch's native functions also take NumPy's names for these parameters.
NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}


@dataclass
class Argument:
    """What a row needs to know about one argument."""

    code: Code
    literal: Any = NOT_LITERAL
    kinds: Callable[[], Value] = lambda: UNKNOWN  # worked out only when a condition asks
    elements: "Sequence[Argument] | None" = None  # of a tuple or list display, or of *args
    keyword: str | None = None
    position: int | None = None  # among the call's arguments as written; None for a default
    starred: bool = False
    simple: bool = True  # cheap, and the same when evaluated twice
    pure: bool = True  # may be dropped or moved
    variadic: bool = False
    run_time: bool = False  # a parameter of a generated helper, which must take any value
    node: ast.expr | None = None
    contents: Callable[[], Contents] = lambda: Contents(is_proved=False)
    proves: Callable[[str], bool] = lambda name: False  # does the source prove this of its numbers?

    @property
    def given(self) -> bool:
        return self.position is not None


def literal_of(node: ast.expr) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Tuple | ast.List | ast.UnaryOp):
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            pass
    return NOT_LITERAL


def literal_argument(value: Any) -> Argument:
    elements = [literal_argument(item) for item in value] if isinstance(value, tuple | list) else None
    return Argument(literal_code(value), value, lambda: literal_kinds(value), elements)


def _default(node: ast.expr) -> Argument:
    value = literal_of(node)
    if value is NOT_LITERAL:
        return Argument(Code(marked(ast.unparse(node)), precedence_of(node)))
    return literal_argument(value)


@dataclass(frozen=True)
class Signature:
    positional: tuple[str, ...]
    keyword_only: tuple[str, ...]
    variadic: str | None
    catch_all: str | None
    defaults: dict[str, Argument] = field(hash=False)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self.positional, *filter(None, [self.variadic]), *self.keyword_only)

    def bind(self, given: Sequence[Argument], droppable: frozenset[str] = frozenset()) -> dict[str, Argument] | None:
        """Every parameter's argument, or None if the call does not fit or hides its arguments behind a star."""
        bound: dict[str, Argument] = {}
        rest = []
        for index, argument in enumerate(item for item in given if item.keyword is None):
            if index < len(self.positional) and not argument.starred:
                bound[self.positional[index]] = argument
            elif self.variadic and index >= len(self.positional):
                rest.append(argument)
            else:
                return None
        for argument in given:
            name = argument.keyword
            if name is None:
                continue
            if name not in self.names:
                name = NUMPY_SPELLINGS.get(name, name)
            if name == self.variadic and not rest:
                rest = [argument]
            elif name in bound or argument.starred:
                return None
            elif name in self.names or name in droppable or self.catch_all:
                bound[name] = argument
            else:
                return None
        if self.variadic:
            bound[self.variadic] = _gathered(rest)
        for name in self.names:
            if name not in bound:
                if name not in self.defaults:
                    return None
                bound[name] = self.defaults[name]
        return bound


def _gathered(items: list[Argument]) -> Argument:
    """`*size` as one sequence, whether it was spelled `f(2, 3)`, `f((2, 3))` or `f(*size)`."""
    alone = len(items) == 1
    if alone and not items[0].starred and not items[0].kinds().surely(Int):
        code, kinds, literal = items[0].code, items[0].kinds, items[0].literal
    else:
        inner = ", ".join(("*" if item.starred else "") + item.code.text for item in items)
        code = Code(f"({inner},)" if alone else f"({inner})")
        if alone and items[0].starred and items[0].kinds().surely(Tuple):
            code = items[0].code
        known = all(item.literal is not NOT_LITERAL and not item.starred for item in items)
        kinds, literal = (lambda: one(Tuple())), tuple(item.literal for item in items) if known else NOT_LITERAL
    position = items[0].position if items else None
    simple, pure = all(item.simple for item in items), all(item.pure for item in items)
    return Argument(code, literal, kinds, items, position=position, simple=simple, pure=pure, variadic=True)


@cache
def parse_signature(text: str) -> Signature:
    try:
        function = ast.parse(f"lambda {text}: 0", mode="eval").body
    except SyntaxError as error:
        raise RowError(f"the signature {text!r} is not valid: {error.msg}") from error
    if not isinstance(function, ast.Lambda):
        raise RowError(f"the signature {text!r} is not a list of parameters")
    spec = function.args
    positional = tuple(item.arg for item in spec.posonlyargs + spec.args)
    keyword_only = tuple(item.arg for item in spec.kwonlyargs)
    pairs = [*zip(reversed(positional), reversed(spec.defaults), strict=False)]
    pairs += [(name, node) for name, node in zip(keyword_only, spec.kw_defaults, strict=True) if node]
    return Signature(
        positional,
        keyword_only,
        spec.vararg.arg if spec.vararg else None,
        spec.kwarg.arg if spec.kwarg else None,
        {name: _default(node) for name, node in pairs},
    )
