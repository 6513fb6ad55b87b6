"""A form's `when`: decided from the source where it can be, and written as a run-time test where it cannot."""

import ast
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from porter.mapping.binding import NOT_LITERAL, Argument
from porter.mapping.schema import RowError
from porter.mapping.value import (
    Array,
    Bool,
    DeviceObject,
    DtypeObject,
    Float,
    Int,
    Iterator,
    Kind,
    List,
    Null,
    Parameter,
    Precision,
    Sequence,
    Str,
    Tensor,
    Tuple,
    Value,
)

Verdict = bool | None  # None: the source does not say
Test = Callable[[Argument], Verdict]
_SAFE = {function.__name__: function for function in (abs, bool, float, int, len, list, max, min, tuple, sum)}


class Predicate(NamedTuple):
    from_source: Test
    at_run_time: str


def _proven(*wanted: type[Kind]) -> Test:
    def test(argument: Argument) -> Verdict:
        kinds = argument.kinds()
        if kinds.surely(*wanted):
            return True
        return None if kinds.may_be(*wanted) else False

    return test


def _seems(*wanted: type[Kind]) -> Test:
    """Some evidence for and none against: only for forms that raise when the guess is wrong."""

    def test(argument: Argument) -> Verdict:
        return argument.kinds().likely(*wanted) or _proven(*wanted)(argument)

    return test


def _shows(*wanted: Precision) -> Test:
    return lambda argument: argument.contents().shows(*wanted)


def _proves(name: str) -> Test:
    """Asks porter.analysis.numbers."""
    return lambda argument: argument.proves(name)


def _is_pair(argument: Argument) -> Verdict:
    if argument.elements is not None:
        return len(argument.elements) == 2
    return None if argument.kinds().may_be(Sequence) else False


def _plain(argument: Argument) -> Verdict:
    """No sign of a list, a NumPy number or a tensor, which MindSpore's layers reject as sizes."""
    if not all(_plain(item) for item in argument.elements or ()):
        return None
    return None if argument.kinds().shows(List, Array, Tensor, Iterator) else True


def _no_arrays(argument: Argument) -> Verdict:
    """As `plain`, for targets that take lists too."""
    if not all(_no_arrays(item) for item in argument.elements or ()):
        return None
    return None if argument.kinds().shows(Array, Tensor, Iterator) else True


def _nested(*wanted: type[Kind]) -> Test:
    """Proved to be one of these, or lists and tuples of them at any depth."""

    def holds(value: Value) -> bool:
        inner = (kind.item() for kind in value.of(Sequence))
        return value.surely(Sequence, *wanted) and all(map(holds, inner))

    def test(argument: Argument) -> Verdict:
        if argument.elements is not None:
            return all(map(test, argument.elements)) or None
        return holds(argument.kinds()) or None

    return test


def _is_mask(argument: Argument) -> Verdict:
    return argument.contents().surely(Precision.BOOL)


def _seems_mixed(argument: Argument) -> Verdict:
    contents = argument.contents()
    return contents.is_seed or len(contents.dtypes) > 1


PREDICATES = {
    "is_int": Predicate(_proven(Int), "isinstance({0}, int)"),
    "is_bool": Predicate(_proven(Bool), "isinstance({0}, bool)"),
    "is_float": Predicate(_proven(Float), "isinstance({0}, float)"),
    "is_number": Predicate(_proven(Int, Float, Bool), "isinstance({0}, (int, float))"),
    "is_str": Predicate(_proven(Str), "isinstance({0}, str)"),
    "is_tuple": Predicate(_proven(Tuple), "isinstance({0}, tuple)"),
    "is_list": Predicate(_proven(List), "isinstance({0}, list)"),
    "is_seq": Predicate(_proven(Tuple, List), "isinstance({0}, (tuple, list))"),
    "is_pair": Predicate(_is_pair, "(isinstance({0}, (tuple, list)) and len({0}) == 2)"),
    "is_tensor": Predicate(_proven(Tensor), "isinstance({0}, ms.Tensor)"),
    "is_array": Predicate(_proven(Array), "isinstance({0}, np.ndarray)"),
    "is_dtype": Predicate(_proven(DtypeObject), "isinstance({0}, ms.Type)"),
    "is_device": Predicate(_seems(DeviceObject, Str, Int), "isinstance({0}, (str, int))"),
    "seems_int": Predicate(_seems(Int), "isinstance({0}, int)"),
    "seems_float": Predicate(_seems(Float), "isinstance({0}, float)"),
    "seems_bool": Predicate(_seems(Bool), "isinstance({0}, bool)"),
    "seems_number": Predicate(_seems(Int, Float), "isinstance({0}, (int, float))"),
    "seems_str": Predicate(_seems(Str), "isinstance({0}, str)"),
    "seems_tuple": Predicate(_seems(Tuple), "isinstance({0}, tuple)"),
    "seems_list": Predicate(_seems(List), "isinstance({0}, list)"),
    "seems_seq": Predicate(_seems(Tuple, List), "isinstance({0}, (tuple, list))"),
    "seems_tensor": Predicate(_seems(Tensor), "isinstance({0}, ms.Tensor)"),
    "seems_dtype": Predicate(_seems(DtypeObject), "isinstance({0}, ms.Type)"),
    "plain": Predicate(_plain, "not isinstance({0}, (list, np.generic, np.ndarray, ms.Tensor))"),
    "no_arrays": Predicate(_no_arrays, "not isinstance({0}, (np.generic, np.ndarray, ms.Tensor))"),
    "only_numbers": Predicate(_nested(Int, Float, Bool), "isinstance({0}, (int, float))"),
    "only_numbers_or_arrays": Predicate(_nested(Int, Float, Bool, Array), "isinstance({0}, (int, float, np.ndarray))"),
    "is_mask": Predicate(_is_mask, "{0}.dtype == ms.bool_"),
    "seems_mask": Predicate(_shows(Precision.BOOL), "{0}.dtype == ms.bool_"),
    "seems_integral": Predicate(
        _shows(Precision.INT, Precision.BOOL), "not ({0}.is_floating_point() or {0}.is_complex())"
    ),
    "seems_double": Predicate(_shows(Precision.DOUBLE), "{0}.dtype == ms.float64"),
    "seems_complex": Predicate(_shows(Precision.COMPLEX), "{0}.is_complex()"),
    "seems_parameter": Predicate(lambda argument: argument.kinds().shows(Parameter), "isinstance({0}, ms.Parameter)"),
    "seems_shape": Predicate(lambda argument: argument.contents().is_shape, "isinstance({0}, tuple)"),
    "seems_mixed": Predicate(_seems_mixed, "len({{tensor.dtype for tensor in {0}}}) > 1"),
    "has_elements": Predicate(_proves("has_elements"), "{0}.numel() > 0"),
    "has_finite_mean": Predicate(_proves("has_finite_mean"), "{0}.numel() > 0"),
    "seems_empty": Predicate(_proves("seems_empty"), "{0}.numel() == 0"),
    "seems_seeded": Predicate(_proves("seems_seeded"), "any(tensor.shape == (0,) for tensor in {0})"),
    "is_unmasked": Predicate(_proves("is_unmasked"), "False"),
    "may_be_double": Predicate(_proves("may_be_double"), "{0}.dtype == ms.float64"),
    "roughly_used": Predicate(_proves("roughly_used"), "False"),
    "several": Predicate(lambda argument: len(argument.elements or ()) > 1, "len({0}) > 1"),
    "literal": Predicate(lambda argument: argument.literal is not NOT_LITERAL, "False"),
    "given": Predicate(lambda argument: argument.given, ""),
    "positional": Predicate(lambda argument: argument.keyword is None, "False"),
    "numpy_named": Predicate(lambda argument: argument.keyword in ("axis", "keepdims"), "False"),
}


@cache
def parse_condition(text: str) -> ast.expr:
    try:
        return ast.parse(text, mode="eval").body
    except SyntaxError as error:
        raise RowError(f"the condition {text!r} is not valid: {error.msg}") from error


@cache
def names_in(node: ast.expr) -> frozenset[str]:
    found = {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}
    called = {c.func.id for c in ast.walk(node) if isinstance(c, ast.Call) and isinstance(c.func, ast.Name)}
    return frozenset(found - (called & (PREDICATES.keys() | _SAFE.keys())))


@cache
def _compiled(node: ast.expr) -> Any:
    return compile(ast.Expression(node), "<mapping>", "eval")


def constant_value(node: ast.expr, arguments: Mapping[str, Argument]) -> Any:
    """The value of a row's expression if it depends on literal arguments alone."""
    values = {name: arguments[name].literal if name in arguments else NOT_LITERAL for name in names_in(node)}
    if any(value is NOT_LITERAL for value in values.values()):
        return NOT_LITERAL
    try:
        return eval(_compiled(node), {"__builtins__": _SAFE}, values)
    except (TypeError, ValueError, ArithmeticError, LookupError, NameError, AttributeError):
        return NOT_LITERAL


def decide(node: ast.expr, arguments: Mapping[str, Argument]) -> Verdict:
    match node:
        case ast.BoolOp(op=operator, values=operands):
            decisive = isinstance(operator, ast.Or)
            verdict: Verdict = not decisive
            for operand in operands:
                one = decide(operand, arguments)
                if one is decisive:
                    return decisive
                verdict = None if one is None else verdict
            return verdict
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            verdict = decide(operand, arguments)
            return None if verdict is None else not verdict
        case ast.Call(func=ast.Name(id=name), args=operands) if name in PREDICATES:
            verdicts = [PREDICATES[name].from_source(arguments[getattr(item, "id", "")]) for item in operands]
            return False if False in verdicts else None if None in verdicts else True
        case ast.Compare(
            left=ast.Name(id=name), ops=[ast.Is() | ast.IsNot() as test], comparators=[ast.Constant(None)]
        ):
            verdict = _proven(Null)(arguments[name])
            return None if verdict is None else verdict is isinstance(test, ast.Is)
    value = constant_value(node, arguments)
    return None if value is NOT_LITERAL else bool(value)


class _RunTimeTests(ast.NodeTransformer):
    def __init__(self, defaults: Mapping[str, Argument]) -> None:
        self.defaults = defaults

    def at_run_time(self, predicate: str, name: str) -> str:
        default = self.defaults[name].code.text.replace("\0", "") if name in self.defaults else "()"
        if predicate == "given":
            return f"{name} is not None" if default == "None" else f"{name} != {default}"
        return PREDICATES[predicate].at_run_time.format(name)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not (isinstance(node.func, ast.Name) and node.func.id in PREDICATES):
            return self.generic_visit(node)
        tests = [self.at_run_time(node.func.id, ast.unparse(item)) for item in node.args]
        return ast.parse(" and ".join(dict.fromkeys(tests)), mode="eval").body


def run_time_test(condition: str, defaults: Mapping[str, Argument]) -> str:
    return ast.unparse(_RunTimeTests(defaults).visit(ast.parse(condition, mode="eval")))
