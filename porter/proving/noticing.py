"""In the original's process: the facts about its variables and layers that can change how it is ported."""

import linecache
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import FrameType

import numpy as np

from porter.analysis.source import seen
from porter.mapping import Table, settings
from porter.project.facts import Fact
from porter.proving.statements import Read, Statement
from porter.proving.tracing import UNKNOWN, LineTracer, look_up
from porter.replay.session import Session
from porter.runtime.exchange import read_record, write_record
from porter.runtime.sites import calling_line, split_quote
from porter.runtime.tensors import Layer, Nested, dtype_name, is_model, is_tensor
from porter.runtime.watching import Monitor

_MOST_VISITS = 64  # of one statement in one step, so that a hot loop stays fast


class FactNoter:
    """An observer of the original, which looks at each statement's variables before it runs."""

    def __init__(self, file: Path, table: Table, tracer: LineTracer) -> None:
        self._file, self._table, self._tracer = file, table, tracer
        self._facts: set[Fact] = set()
        self._visits: Counter[tuple[int, str, int]] = Counter()
        self._built_at: dict[int, str] = {}  # by the layer's id

    def read(self) -> set[Fact]:
        """In porter's own process, after the run."""
        return set(read_record(self._file) or ())

    def start(self, session: Session) -> None:
        self._state = session.state
        self._ported_members = {*self._table.member_names, *self._table.layer_attribute_names}
        self._tracer.before_statement = self._notice
        for api, rank in settings("layers")["batched_ranks"].items():
            session.state.patcher.around(f"{api}.__init__", self._build_layer)
            session.state.patcher.around(f"{api}.forward", partial(self._run_layer, api, rank))

    def finish(self, session: Session, monitor: Monitor) -> None:
        write_record(self._file, self._facts)

    def _notice(self, path: str, statement: Statement, frame: FrameType) -> None:
        visit = self._state.number, path, statement.line
        if self._visits[visit] >= _MOST_VISITS:
            return
        self._visits[visit] += 1
        for read in statement.reads:
            for word in self._words(read, look_up(read.variable, frame)):
                text = linecache.getline(frame.f_code.co_filename, read.line).strip()
                self._facts.add(Fact(path, text, read.variable, word))

    def _words(self, read: Read, value: Nested) -> Iterator[str]:
        if value is UNKNOWN or value is None:
            return
        if is_tensor(value) and not self._state.adapter.is_unbuilt(value):
            if value.numel() == 0:
                yield seen.EMPTY
            if dtype_name(value) == "float64":
                yield seen.FLOAT64
        if read.member in self._ported_members and type(value).__name__ != "module":
            yield _kind_of(value)

    def _build_layer(self, build: Callable[..., None], layer: Layer, /, *args: Nested, **kwargs: Nested) -> None:
        self._built_at[id(layer)] = calling_line()
        build(layer, *args, **kwargs)

    def _run_layer(
        self, api: str, rank: int, forward: Callable[..., Nested], layer: Layer, /, *args: Nested, **kwargs: Nested
    ) -> Nested:
        stage = self._state.order.script.stage
        if stage and args and is_tensor(args[0]) and args[0].ndim == rank - 1:
            quote = split_quote(stage.unstaged(self._built_at.get(id(layer), "")))
            if quote:
                self._facts.add(Fact(quote.path, quote.code, api, seen.UNBATCHED))
        return forward(layer, *args, **kwargs)


def _kind_of(value: Nested) -> str:
    if is_tensor(value):
        return seen.TENSOR
    if is_model(value):
        is_stock = type(value).__module__.startswith("torch.nn.modules.")
        return seen.STOCK_LAYER + type(value).__name__ if is_stock else seen.OWN_LAYER
    return seen.ARRAY if isinstance(value, np.ndarray | np.generic) else seen.OTHER
