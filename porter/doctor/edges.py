"""Edge cases, derived from a row's ordinary samples: the inputs on which kernels tend to go wrong."""

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

FLOAT_MAKERS = ("f32", "f64", "f16", "positive", "unit")
MAKERS = (*FLOAT_MAKERS, "i64", "i32", "mask")

_SMALL = "1e-8"  # 1 + x is 1 in float32
_LARGE = "1e4"  # exp(x) overflows, also in float64


@dataclass(frozen=True)
class Leeway:
    """How far a port's values may be from PyTorch's."""

    relative: float = 2e-5  # of the largest expected magnitude
    absolute: float = 1e-6
    nan_is_undefined: bool = False  # where PyTorch gives NaN, any value will do


@dataclass(frozen=True)
class Edge:
    """`name` is the key under which a row declares what is left of it. `variants` rewrites a sample's code."""

    name: str
    variants: Callable[[str], Iterator[str]]
    leeway: Leeway = Leeway()
    has_gradients: bool = True


@dataclass(frozen=True)
class Declared:
    """What a row says is left of one edge: "raises", "rounds", both with a comma between, or a sentence."""

    text: str = ""

    @property
    def raises(self) -> bool:
        return "raises" in self.text

    @property
    def rounds(self) -> bool:
        """The result has float32's precision, and is held to that."""
        return "rounds" in self.text.split(", ")

    @property
    def differs(self) -> bool:
        return not set(self.text.split(", ")) <= {"", "raises", "rounds"}


@dataclass(frozen=True)
class _Made:
    """A call such as `f32(2, 3)` in a sample."""

    call: ast.Call
    maker: str
    shape: tuple[int, ...]

    @property
    def text(self) -> str:
        return ast.unparse(self.call)


def _made_by(node: ast.AST) -> _Made | None:
    match node:
        case ast.Call(ast.Name(maker), sizes) if maker in MAKERS:
            shape = tuple(size.value for size in sizes if isinstance(size, ast.Constant) and type(size.value) is int)
            return _Made(node, maker, shape) if len(shape) == len(sizes) else None
    return None


def _inputs(code: str) -> list[_Made]:
    """The tensors that the code makes, in the order in which they are written."""
    found = [made for node in ast.walk(ast.parse(code)) if (made := _made_by(node))]
    return sorted(found, key=lambda made: (made.call.lineno, made.call.col_offset))


def _replaced(code: str, changes: dict[ast.expr, str]) -> Iterator[str]:
    """The code with new text for some nodes, none of which is inside another; nothing if there is no change."""
    lines = code.encode().splitlines(keepends=True)  # ast counts columns in bytes
    starts = [sum(map(len, lines[:number])) for number in range(len(lines))]
    text = code.encode()
    for node in sorted(changes, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        start = starts[node.lineno - 1] + node.col_offset
        end = starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        text = text[:start] + changes[node].encode() + text[end:]
    if changes:
        yield text.decode()


def _emptied(code: str) -> Iterator[str]:
    """A mask that selects no rows of the first input, nor of those that go with it."""
    inputs = [made for made in _inputs(code) if made.shape]
    batch = [made for made in inputs if made.shape[0] == inputs[0].shape[0]]
    yield from _replaced(code, {made.call: f"{made.text}[torch.arange({made.shape[0]}) < 0]" for made in batch})


def _with_minus_infinity(code: str) -> Iterator[str]:
    """In the first float input: its first element, and then its whole first row."""
    for made in [made for made in _inputs(code) if made.maker in FLOAT_MAKERS and made.shape][:1]:
        places = f"torch.arange({math.prod(made.shape)}).reshape({made.shape})"
        counts = [1, made.shape[-1]] if len(made.shape) > 1 else [1]
        for count in counts:
            yield from _replaced(code, {made.call: f"{made.text}.masked_fill({places} < {count}, -math.inf)"})


def _scaled(factor: str) -> Callable[[str], Iterator[str]]:
    def variants(code: str) -> Iterator[str]:
        first = [made for made in _inputs(code) if made.maker in FLOAT_MAKERS][:1]
        yield from _replaced(code, {made.call: f"({made.text} * {factor})" for made in first})

    return variants


def _in_float64(code: str) -> Iterator[str]:
    """Every float input, and the layer that takes them."""
    inputs = [made for made in _inputs(code) if made.maker in FLOAT_MAKERS]
    for widened in _replaced(code, {made.call: f"{made.text}.double()" for made in inputs}):
        building, separator, running = widened.partition("\n\n\ndef run(model):")
        yield f"{building}.double(){separator}{running}" if separator else widened


def _integers(node: ast.AST) -> Iterator[ast.expr]:
    """The integers among a call's own arguments, also inside tuples and lists."""
    match node:
        case ast.Constant(value) | ast.UnaryOp(ast.USub(), ast.Constant(value)) if type(value) is int:
            yield node
        case ast.Tuple(items) | ast.List(items):
            for item in items:
                yield from _integers(item)


def _with_numpy_integers(code: str) -> Iterator[str]:
    calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    calls = [call for call in calls if isinstance(call.func, ast.Attribute)]
    calls = [call for call in calls if not ast.unparse(call.func).startswith(("np.", "torch.tensor"))]
    arguments = [argument for call in calls for argument in (*call.args, *(item.value for item in call.keywords))]
    integers = [integer for argument in arguments for integer in _integers(argument)]
    yield from _replaced(code, {integer: f"np.int64({ast.unparse(integer)})" for integer in integers})


EDGES = (
    Edge("empty", _emptied),
    # Gradients next to an infinity are NaN or not by the order of a kernel's steps.
    Edge("infinite", _with_minus_infinity, Leeway(nan_is_undefined=True), has_gradients=False),
    # An absolute leeway would hide the whole result.
    Edge("small", _scaled(_SMALL), Leeway(absolute=0)),
    Edge("large", _scaled(_LARGE), Leeway(nan_is_undefined=True), has_gradients=False),
    # Tight enough to show a single step that was made in float32.
    Edge("float64", _in_float64, Leeway(relative=1e-10, absolute=1e-12)),
    Edge("numpy_integer", _with_numpy_integers, has_gradients=False),
)
