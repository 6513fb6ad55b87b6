"""One row of the result for each layer of the original."""

from collections import Counter
from collections.abc import Collection, Iterator

from porter.mapping import settings
from porter.runtime.paths import names_in, shown
from porter.verify.judge import Figures
from porter.verify.port import PortUnderTest
from porter.verify.result import LayerResult, Status


def layer_results(port: PortUnderTest, guilty: Collection[str]) -> Iterator[LayerResult]:
    counts: Counter[str] = Counter()
    order: dict[str, int] = {}
    for trace in port.recording.plain.values():
        counts |= Counter(trace.called_layers())
        for call in sorted(trace.calls.values(), key=lambda call: call.left):
            order.setdefault(call.layer, len(order))
    downstream = _downstream(port, guilty)
    for path in port.recording.outline.distinct_layers():
        figures = port.judge.figures.get(path, Figures())
        is_off = path in downstream and (figures.accumulated or 0) > settings("verify")["rtol"]["float32"]
        row = LayerResult(
            path=shown(path),
            type=port.recording.outline.layers[path].type,
            depth=len(names_in(path)),
            ported_path=None,
            ported_type=None,
            status="guilty" if path in guilty else _status(port, path, counts[path], is_off),
            calls=counts[path],
            order=order.get(path),
        )
        if (partner := port.pairs.layers.get(path)) is not None:
            row.ported_path, row.ported_type = shown(partner), port.live.outline.layers[partner].type
        _add_figures(row, figures)
        yield row


def _add_figures(row: LayerResult, figures: Figures) -> None:
    row.accumulated_error = figures.accumulated
    if figures.real:
        row.max_error, row.mean_error, row.cosine = figures.real.maximum, figures.real.mean, figures.real.cosine
    if figures.output:
        row.error, row.tolerance = figures.output
    if figures.gradient:
        row.gradient_error, row.gradient_tolerance = figures.gradient


def _downstream(port: PortUnderTest, guilty: Collection[str]) -> set[str]:
    """The layers that return after a guilty one has begun."""
    calls = port.recording.plain["eval"].calls.values()
    starts = [call.entered for call in calls if call.layer in guilty]
    if not starts:
        return set()
    return {call.layer for call in calls if call.left > starts[0]}


def _status(port: PortUnderTest, path: str, calls: int, is_off: bool) -> Status:
    outline = port.recording.outline
    if path in port.judge.reached:
        return "inherits" if is_off else "ok"
    if path not in port.pairs.layers:
        return "merged" if outline.is_inside_stock_layer(path) else "unmatched"
    if port.is_merged(path):
        return "merged"
    if not calls:  # a list is never called, and a stock layer may use its child's weights without calling it
        is_used = outline.layers[path].is_container or outline.is_inside_stock_layer(path)
        return "merged" if is_used else "not called"
    is_planned = any(path in plan.layers for plan in port.recording.plans)
    return "not reached" if is_planned else "merged"
