"""The hooks of a replay that runs the port's compiled graphs, into which no other hook can look."""

from collections.abc import Callable
from functools import partial

from mindspore import ops

from porter.mapping import settings
from porter.replay.records import StepFault
from porter.replay.session import Session
from porter.runtime.tensors import Array, Layer, Nested, Tensor

_rates_being_compiled: set[float] = set()


class GraphHooks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._rates: dict[str, set[float]] = {}  # of dropout, by graph
        self._rewind: Callable[[], None] | None = None  # while ms_compat runs one call several times, to check it

    def install(self) -> None:
        patcher, known = self._session.state.patcher, settings("replay")
        patcher.around("mindspore.graph.api._JitExecutor.compile", self._enter_graph)
        patcher.around("ms_compat._Graphs._try", self._try_graph)
        patcher.around("ms_compat.warn_of_eager_call", self._fall_back)
        for name in known["dropout"]["training_by_default"]:
            patcher.compile_as(name, lambda _: _no_dropout)
        for name in known["dropout"]["idle_by_default"]:
            patcher.compile_as(name, lambda _: _no_idle_dropout)
        for name in known["dropout"]["cells"]:
            patcher.compile_as(f"{name}.construct", lambda _: _no_dropout_layer)
        for kind, entries in known["draws"].items():
            for name in (entry for entry in entries if isinstance(entry, str)):
                patcher.compile_as(name, partial(self._shared_draw, kind))

    def _enter_graph(self, inner: Callable[..., str], /, *args: Nested, **kwargs: Nested) -> str:
        """MindSpore calls `inner` before each run of a graph. It compiles if it must, and gives the graph's name."""
        _rates_being_compiled.clear()
        name = inner(*args, **kwargs)
        for rate in self._rates.setdefault(name, set(_rates_being_compiled)):
            self._session.draws.note_dropout(rate)
        if self._session.state.adapter.is_grad_enabled():
            self._session.state.step.counts["graphs"] += 1
        if self._rewind:
            self._rewind()
        return name

    def _try_graph(self, inner: Callable[..., Nested], /, *args: Nested) -> Nested:
        self._rewind = self._session.draws.rewinder()
        try:
            return inner(*args)
        finally:
            self._rewind = None

    def _fall_back(self, inner: Callable[..., None], function: Nested, reason: str) -> None:
        if self._session.state.adapter.is_grad_enabled():  # an evaluation is no part of the step
            self._session.state.step.faults.append(StepFault("compiled", None, f"a call stays eager: {reason}"))
        inner(function, reason)

    def _shared_draw(self, kind: str, draw: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """A graph's draw is exchanged by an operator that calls back into Python."""

        def exchange(fresh: Array, zeros: Array) -> Array:
            shared = self._session.draws.exchange(kind, zeros)
            return zeros if shared is None else shared.astype(zeros.dtype)

        operator = ops.Custom(exchange, lambda _, shape: shape, lambda _, dtype: dtype, "pyfunc")

        def shared_draw(*args: Nested, **kwargs: Nested) -> Tensor:
            own = draw(*args, **kwargs)
            fresh = ops.StandardNormal()((1,))  # or the compiler would merge equal calls
            return ops.stop_gradient(operator(fresh, ops.zeros(own.shape, own.dtype)))

        return shared_draw


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _noted(rate: float) -> bool:
    """Runs while the graph is compiled, so a graph that has kept an old mode also keeps its rates."""
    _rates_being_compiled.add(rate)
    return True


def _no_dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    if training:
        _noted(p)
    return input


def _no_idle_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    return _no_dropout(input, p, training)


def _no_dropout_layer(self: Layer, input: Tensor) -> Tensor:
    return _no_dropout(input, 1 - self.keep_prob if self.p is None else self.p, self.training)
