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
_MAY_BE_LITERAL = (ast.Tuple, ast.List, ast.UnaryOp)
_SOME_TUPLE = one(Tuple())


@dataclass
class Argument:
    """What a row needs to know about one argument."""

    code: Code
    literal: Any = NOT_LITERAL
    kinds: Callable[[], Value] = lambda: UNKNOWN  # worked out only when a condition asks
    elements: "Sequence[Argument] | None" = None  # of a tuple or list display, or of *args
    keyword: str | None = None  # "**" for a spread mapping
    position: int | None = None  # among the call's arguments as written; None for a default
    starred: bool = False
    simple: bool = True  # cheap, and the same when evaluated twice
    pure: bool = True  # may be dropped or moved
    variadic: bool = False  # it stands for all that `*size` got
    run_time: bool = False  # a parameter of a generated helper, which must take any value
    node: ast.expr | None = None
    contents: Callable[[], Contents] = lambda: Contents(is_proved=False)
    proves: Callable[[str], bool] = lambda name: False  # does the source prove this of its numbers?

    @property
    def given(self) -> bool:
        """The author wrote it."""
        return self.position is not None


def literal_of(node: ast.expr) -> Any:
    """Its value, or NOT_LITERAL."""
    if type(node) is ast.Constant:
        return node.value
    if type(node) not in _MAY_BE_LITERAL:
        return NOT_LITERAL
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return NOT_LITERAL


def literal_argument(value: object) -> Argument:
    elements = None
    if isinstance(value, tuple | list):
        elements = [literal_argument(item) for item in value]
    return Argument(literal_code(value), value, lambda: literal_kinds(value), elements)


@dataclass(frozen=True)
class Signature:
    positional: tuple[str, ...]
    keyword_only: tuple[str, ...]
    variadic: str | None  # the name after `*`
    catch_all: str | None  # the name after `**`
    defaults: dict[str, Argument] = field(hash=False)

    @cached_property
    def names(self) -> tuple[str, ...]:
        variadic = [self.variadic] if self.variadic else []
        return (*self.positional, *variadic, *self.keyword_only)

    def bind(self, given: Sequence[Argument], droppable: frozenset[str] = frozenset()) -> dict[str, Argument] | None:
        """Every parameter's argument, or None if the call does not fit or hides its arguments behind a star.

        The `droppable` keywords are taken although the signature does not list them.
        """
        by_position = [argument for argument in given if argument.keyword is None]
        bound = dict(zip(self.positional, by_position, strict=False))
        surplus = by_position[len(self.positional) :]
        if any(argument.starred for argument in bound.values()) or (surplus and not self.variadic):
            return None
        for argument in given:
            if argument.keyword is None:
                continue
            name = self._parameter_for(argument.keyword)
            if name == self.variadic and not surplus:  # as in `torch.zeros(size=(2, 3))`
                surplus = [argument]
                continue
            is_taken = name in self.names or name in droppable or self.catch_all
            if not is_taken or name in bound or argument.starred:
                return None
            bound[name] = argument
        if self.variadic:
            bound[self.variadic] = _gathered(surplus)
        return self._with_defaults(bound)

    def _parameter_for(self, keyword: str) -> str:
        return keyword if keyword in self.names else NUMPY_SPELLINGS.get(keyword, keyword)

    def _with_defaults(self, bound: dict[str, Argument]) -> dict[str, Argument] | None:
        """None if a parameter without a default has no argument."""
        for name in self.names:
            if name in bound:
                continue
            if name not in self.defaults:
                return None
            bound[name] = self.defaults[name]
        return bound


def _gathered(items: list[Argument]) -> Argument:
    """`*size` as one sequence, whether it was spelled `f(2, 3)`, `f((2, 3))` or `f(*size)`."""
    gathered = Argument(
        _tuple_code(items),
        _tuple_literal(items),
        lambda: _SOME_TUPLE,
        elements=items,
        position=items[0].position if items else None,
        simple=all(item.simple for item in items),
        pure=all(item.pure for item in items),
        variadic=True,
    )
    if len(items) != 1:
        return gathered
    only = items[0]
    if only.starred:
        if only.kinds().surely(Tuple):  # `(*size,)` would only copy it
            gathered.code = only.code
    elif not only.kinds().surely(Int):  # it may be the whole sequence
        gathered.code, gathered.kinds, gathered.literal = only.code, only.kinds, only.literal
    return gathered


def _tuple_code(items: list[Argument]) -> Code:
    texts = [f"*{item.code.text}" if item.starred else item.code.text for item in items]
    trailing_comma = "," if len(items) == 1 else ""
    return Code(f"({', '.join(texts)}{trailing_comma})")


def _tuple_literal(items: list[Argument]) -> object:
    if any(item.starred or item.literal is NOT_LITERAL for item in items):
        return NOT_LITERAL
    return tuple(item.literal for item in items)


@cache
def parse_signature(text: str) -> Signature:
    parameters = _parse_parameters(text)
    positional = tuple(parameter.arg for parameter in parameters.posonlyargs + parameters.args)
    keyword_only = tuple(parameter.arg for parameter in parameters.kwonlyargs)
    last_first = zip(reversed(positional), reversed(parameters.defaults), strict=False)
    defaults = {name: _default(node) for name, node in last_first}
    for name, node in zip(keyword_only, parameters.kw_defaults, strict=True):
        if node:
            defaults[name] = _default(node)
    variadic = parameters.vararg.arg if parameters.vararg else None
    catch_all = parameters.kwarg.arg if parameters.kwarg else None
    return Signature(positional, keyword_only, variadic, catch_all, defaults)


def _parse_parameters(text: str) -> ast.arguments:
    try:
        function = ast.parse(f"lambda {text}: 0", mode="eval").body
    except SyntaxError as error:
        raise RowError(f"the signature {text!r} is not valid: {error.msg}") from error
    if not isinstance(function, ast.Lambda):
        raise RowError(f"the signature {text!r} is not a list of parameters")
    return function.args


def _default(node: ast.expr) -> Argument:
    """One that is no literal is MindSpore's code, such as `ms.float32`."""
    value = literal_of(node)
    if value is NOT_LITERAL:
        return Argument(Code(marked(ast.unparse(node)), precedence_of(node)))
    return literal_argument(value)
