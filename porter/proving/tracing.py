"""In a script's process: noting each line of the project that runs, and the values that it leaves."""

import json
import os
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import numpy as np

from porter.proving.statements import RESULT, Statement, read_statements
from porter.replay.records import sketch
from porter.replay.session import Session, group_numbers
from porter.runtime.exchange import read_record, write_record
from porter.runtime.tensors import Array, Nested, is_dense, to_numpy
from porter.runtime.values import parts_of
from porter.runtime.watching import Monitor

_MOST_VISITS = 8  # of one statement in one step; a fault in a block shows in its first uses
_MOST_PARTS = 8  # of a container
_DEEPEST = 2  # containers in containers
_SKETCH_WIDTH = 127  # a prime; narrow, since a run leaves thousands of values
_REGISTRIES = ("_modules", "_parameters", "_buffers")  # where a layer keeps some of its attributes
UNKNOWN = object()  # in place of the value of a variable that cannot be read

Reached = dict[str, set[int]]  # lines, by the file's path in the project


class ValueFigures(NamedTuple):
    """One tensor, array or number."""

    numbers: Array  # its sketch
    size: int
    is_array: bool


class SeenValue(NamedTuple):
    step: int
    path: str
    line: int
    variable: str
    parts: dict[str, ValueFigures]  # by the text that reaches each from the variable, such as `[0]`


@dataclass
class LineTrace:
    reached: Reached = field(default_factory=lambda: defaultdict(set))
    values: list[SeenValue] = field(default_factory=list)  # in the order in which they came about


class LineTracer:
    """An observer of a replayed script."""

    def __init__(self, folder: Path, own_paths: Collection[str] | None = None) -> None:
        """Given `own_paths`, any other file is a library that was ported along, whose values have no partner."""
        self._folder, self._own_paths = folder, own_paths
        self.before_statement: Callable[[str, Statement, FrameType], None] | None = None
        self._files: dict[str, _TracedFile | None] = {}
        self._values: list[SeenValue] = []
        self._visits: Counter[tuple[int, str, int]] = Counter()

    def read(self) -> LineTrace:
        """In porter's own process, after the run."""
        trace = LineTrace(values=read_record(self._folder / "values") or [])
        if (self._folder / "lines").exists():
            for entry in (self._folder / "lines").read_text(encoding="utf-8").splitlines():
                path, line = json.loads(entry)
                trace.reached[path].add(line)
        return trace

    def start(self, session: Session) -> None:
        stage = session.state.order.script.stage
        assert stage
        self._state, self._root = session.state, stage.root
        self._folder.mkdir()
        # Appended line by line, so that a loader's forked workers add theirs, and a crash loses none.
        self._lines = os.open(self._folder / "lines", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._main_thread = os.getpid(), threading.get_ident()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def finish(self, session: Session, monitor: Monitor) -> None:
        sys.settrace(None)
        write_record(self._folder / "values", self._values)

    def _on_call(self, frame: FrameType, event: str, argument: Nested) -> "_FrameTracer | None":
        name = frame.f_code.co_filename
        if name not in self._files:
            self._files[name] = self._traced_file(name)
        file = self._files[name]
        if file is None:
            return None
        is_expression = frame.f_code.co_name.startswith("<") and frame.f_code.co_name != "<module>"
        is_main_thread = self._main_thread == (os.getpid(), threading.get_ident())
        return _FrameTracer(self, file, takes_values=is_main_thread and not is_expression)

    def _traced_file(self, name: str) -> "_TracedFile | None":
        file = Path(os.path.abspath(name))
        if name.startswith("<") or not file.is_relative_to(self._root):
            return None
        path = file.relative_to(self._root)
        if not {"ms_compat", "site-packages"}.isdisjoint(path.parts):
            return None
        is_own = self._own_paths is None or path.as_posix() in self._own_paths
        return _TracedFile(path.as_posix(), read_statements(file) if is_own else {})

    def note_line(self, file: "_TracedFile", line: int) -> None:
        file.reached.add(line)
        os.write(self._lines, json.dumps([file.path, line]).encode() + b"\n")

    def note_values(self, path: str, statement: Statement, value_of: Callable[[str], Nested]) -> None:
        visit = self._state.number, path, statement.line
        if self._visits[visit] >= _MOST_VISITS:
            return
        self._visits[visit] += 1
        for variable in statement.variables:
            try:
                parts = _figures_in(value_of(variable))
            except Exception:  # such as a meta tensor; reading must not change what the script does
                parts = {}
            self._values.append(SeenValue(*visit, variable, parts))


@dataclass
class _TracedFile:
    path: str
    statements: dict[int, Statement]
    reached: set[int] = field(default_factory=set)


class _FrameTracer:
    """Python reports where a line starts, so a statement is over when the next one starts or the function returns."""

    def __init__(self, tracer: LineTracer, file: _TracedFile, *, takes_values: bool) -> None:
        self._tracer, self._file, self._takes_values = tracer, file, takes_values
        self._running: Statement | None = None

    def __call__(self, frame: FrameType, event: str, argument: Nested) -> "_FrameTracer":
        if event == "line":
            self._on_line(frame)
        elif event == "return":
            self._close_statement(frame, result=argument)
        elif event == "exception" and argument[0] is not StopIteration:
            self._running = None
        return self

    def _on_line(self, frame: FrameType) -> None:
        if frame.f_lineno not in self._file.reached:
            self._tracer.note_line(self._file, frame.f_lineno)
        statement = self._file.statements.get(frame.f_lineno)
        if statement is not self._running:
            self._close_statement(frame, result=None)
            self._running = statement
            if statement and self._tracer.before_statement:
                self._tracer.before_statement(self._file.path, statement, frame)

    def _close_statement(self, frame: FrameType, result: Nested) -> None:
        if not (self._takes_values and self._running and self._running.variables):
            return

        def value_of(variable: str) -> Nested:
            return result if variable.startswith(RESULT) else look_up(variable, frame)

        self._tracer.note_values(self._file.path, self._running, value_of)


def look_up(variable: str, frame: FrameType) -> Nested:
    """Through instances' dicts alone, since a property would run the user's code."""
    name, *attributes = variable.split(".")
    value = frame.f_locals.get(name, frame.f_globals.get(name, UNKNOWN))
    for attribute in attributes:
        value = _own_attribute(value, attribute)
    return value


def _own_attribute(value: Nested, name: str) -> Nested:
    attributes = _own_attributes(value)
    for place in (attributes, *(attributes.get(registry, {}) for registry in _REGISTRIES)):
        if isinstance(place, Mapping) and name in place:
            return place[name]
    return UNKNOWN


def _own_attributes(value: Nested) -> dict[str, Nested]:
    return getattr(value, "__dict__", {}) if type(value).__dictoffset__ else {}


def _figures_in(value: Nested, place: str = "", depth: int = 0) -> dict[str, ValueFigures]:
    if isinstance(value, int | float | np.number):
        return {place: ValueFigures(np.array([value], np.float64), 1, is_array=False)}
    if is_dense(value) and not _is_weight(value):
        value = to_numpy(value)
    if type(value) is np.ndarray and value.dtype.kind in "biufc":  # and no memmap, which may be a whole data set
        return {place: ValueFigures(sketch(sketch(value), _SKETCH_WIDTH), value.size, is_array=True)}
    if groups := _optimizer_groups(value):
        return {
            f"{place}'s {name}": ValueFigures(np.array(numbers), len(numbers), is_array=False)
            for group in reversed(groups)
            for name, numbers in group_numbers(group).items()
        }
    if depth == _DEEPEST or (isinstance(value, list | tuple | dict) and len(value) > _MOST_PARTS):
        return {}
    found: dict[str, ValueFigures] = {}
    for key, part in parts_of(value).items() if isinstance(value, list | tuple | dict) else ():
        found |= _figures_in(part, f"{place}[{key!r}]", depth + 1)
    return found


def _is_weight(tensor: Nested) -> bool:
    """The replay compares those itself, once the port has been given the original's."""
    return any(kind.__name__ == "Parameter" for kind in type(tensor).__mro__)


def _optimizer_groups(value: Nested) -> list[dict[str, Nested]]:
    """Of an optimizer, or of a scheduler's."""
    optimizer = _own_attributes(value).get("optimizer", value)
    return list(_own_attributes(optimizer).get("param_groups", ()))
