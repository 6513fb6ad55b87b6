"""One row of the result for each layer of the original."""

from collections import Counter
from collections.abc import Collection, Iterator

from porter.mapping import settings
from porter.verify.judge import Figures
from porter.verify.pairing import ancestors, is_container
from porter.verify.port import Port
from porter.verify.records import Layer, shown
from porter.verify.result import LayerResult, Status


def is_stock_inside(layers: dict[str, Layer], path: str) -> bool:
    """Whether the layer is a part of a stock layer, and so not the user's own."""
    return any(layers[above]["stock"] and not is_container(layers[above]) for above in ancestors(path))


def layer_rows(port: Port, guilty: Collection[str]) -> Iterator[LayerResult]:
    layers, theirs = port.manifest["outline"]["layers"], port.subject.outline["layers"]
    counts: Counter[str] = Counter()
    order: dict[str, int] = {}
    for trace in port.manifest["plain"].values():
        counts |= Counter(call["layer"] for call in trace["calls"].values())
        for call in sorted(trace["calls"].values(), key=lambda call: call["left"]):
            order.setdefault(call["layer"], len(order))
    downstream = _downstream(port, guilty)
    for path, layer in layers.items():
        if layer["canonical"] != path:
            continue
        other, figures = port.pairing.layers.get(path), port.judge.figures.get(path, Figures())
        is_off = path in downstream and (figures.accumulated or 0) > settings("verify")["rtol"]["float32"]
        row = LayerResult(
            path=shown(path),
            type=layer["type"],
            depth=len(list(ancestors(path))),
            ported_path=None if other is None else shown(other),
            ported_type=None if other is None else theirs[other]["type"],
            status="guilty" if path in guilty else _status(port, path, counts[path], is_off),
            calls=counts[path],
            order=order.get(path),
            accumulated_error=figures.accumulated,
        )
        if figures.real:
            row.max_error, row.mean_error, row.cosine = figures.real.maximum, figures.real.mean, figures.real.cosine
        row.error, row.tolerance = figures.output or (None, None)
        row.gradient_error, row.gradient_tolerance = figures.gradient or (None, None)
        yield row


def _downstream(port: Port, guilty: Collection[str]) -> set[str]:
    """The layers that return after a guilty one has begun."""
    calls = port.manifest["plain"]["eval"]["calls"].values()
    starts = [call["entered"] for call in calls if call["layer"] in guilty]
    return {call["layer"] for call in calls if call["left"] > starts[0]} if starts else set()


def _status(port: Port, path: str, calls: int, is_off: bool) -> Status:
    layers = port.manifest["outline"]["layers"]
    if path in port.judge.reached:
        return "inherits" if is_off else "ok"
    if path not in port.pairing.layers:
        return "merged" if is_stock_inside(layers, path) else "unmatched"
    if any(path in reasons for reasons in port.merged.values()):
        return "merged"
    if not calls:  # a list is never called, and a stock layer may use its child's weights without calling it
        return "merged" if is_container(layers[path]) or is_stock_inside(layers, path) else "not called"
    return "not reached" if any(path in plan["layers"] for plan in port.manifest["plans"]) else "merged"
