"""When the uses of a variable's value run, relative to each other."""

import ast
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from porter.analysis.names.bindings import Binding, Comprehension
from porter.analysis.names.modules import Module

# A line and a column. What runs on a loop's next pass has the loop's end in front of its own place.
Time = tuple[int, ...]
ALWAYS_BEFORE: Time = (0,)
FOREVER: Time = (sys.maxsize,)
_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)


class Moment(NamedTuple):
    """When a use runs. In a loop that the value outlives, it runs many times between `first` and `last`."""

    at: Time
    first: Time
    last: Time
    repeats: bool


def _start(node: ast.stmt | ast.expr) -> Time:
    return node.lineno, node.col_offset


def _end(node: ast.AST) -> Time:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def _loops_around(module: Module, node: ast.AST) -> Iterator[ast.stmt | ast.expr]:
    """From the inside out, within the node's function. What a loop iterates over is evaluated once, before it."""
    function, inner = module.function(node), node
    for outer in module.ancestors(node):
        if outer is function:
            return
        if isinstance(outer, _LOOPS) and not _is_iterated(outer, inner, node):
            yield outer
        inner = outer


def _is_iterated(loop: ast.AST, child: ast.AST, node: ast.AST) -> bool:
    if isinstance(loop, Comprehension):
        source = loop.generators[0].iter
        return child is loop.generators[0] and _start(source) < _end(node) <= _end(source)
    return child is getattr(loop, "iter", None)


def _end_of_step(module: Module, use: ast.Name) -> Time:
    """A value that is read is in use until its statement, or the head of its block, has run."""
    node: ast.AST = use
    while not isinstance(parent := module.parents[node], ast.stmt):
        node = parent
    return _end(node if hasattr(parent, "body") else parent)


def moment_of(module: Module, use: ast.Name, binding: Binding) -> Moment:
    """When the use sees this binding's value."""
    at, last = _start(use), _end_of_step(module, use)
    if module.function(use) is not module.function(binding.node):  # a closure may run at any time
        return Moment(at, ALWAYS_BEFORE, FOREVER, repeats=True)
    around_binding = {binding.node, *module.ancestors(binding.node)}
    loops = list(_loops_around(module, use))
    outlived = [loop for loop in loops if loop not in around_binding]
    first = at
    if outlived:
        first, last = _start(outlived[-1]), _end(outlived[-1])
    shared = [loop for loop in loops if loop in around_binding and isinstance(loop, ast.stmt)]
    is_loop_variable = isinstance(module.parents[binding.node], ast.comprehension)
    if shared and at < _end(binding.node) and not is_loop_variable:
        next_pass = _end(shared[0])
        at, first, last = next_pass + at, next_pass + first, next_pass + last
    return Moment(at, first, last, bool(outlived))


class Spans:
    """Spans of time, searchable in logarithmic time."""

    def __init__(self, spans: Iterable[tuple[Time, Time]]) -> None:
        ordered = sorted(spans)
        self._starts = [start for start, _ in ordered]
        self._latest_ends = list(accumulate((end for _, end in ordered), max))

    def cover(self, time: Time) -> bool:
        """Has one begun before this time, and not yet ended?"""
        begun = bisect_left(self._starts, time)
        return begun > 0 and self._latest_ends[begun - 1] >= time


def never_follows(module: Module, later: ast.AST, earlier: ast.AST) -> bool:
    """Are the two on different sides of one `if`, or does the function return after `earlier`?"""
    path = [later, *module.ancestors(later)]
    child = earlier
    for outer in module.ancestors(earlier):
        if outer in path:
            return _are_alternatives(outer, child, path[path.index(outer) - 1])
        if isinstance(outer, ast.Return):
            return True
        child = outer
    return False


def _are_alternatives(parent: ast.AST, one: ast.AST, other: ast.AST) -> bool:
    if isinstance(parent, ast.IfExp):
        return parent.test not in (one, other)
    if not isinstance(parent, ast.If) or parent.test in (one, other) or not parent.orelse:
        return False
    end_of_body = _end(parent.body[-1])
    return (_end(one) <= end_of_body) != (_end(other) <= end_of_body)
