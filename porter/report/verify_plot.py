"""The geometry of the plot of error against depth."""

import math
from collections.abc import Sequence
from typing import Any

from porter.verify import LayerResult

_WIDTH, _HEIGHT = 1160, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 1144, 14, 258
_LOWEST, _HIGHEST = -9, 1  # powers of ten; zero is drawn at the bottom, and a failure with no size at the top


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return "∞" if math.isinf(value) else f"{value:.1e}".replace("e-0", "e-").replace("e+0", "e") if value else "0"


def _y(value: float) -> float:
    power = min(max(math.log10(value), _LOWEST), _HIGHEST) if value > 0 else _LOWEST
    return round(_BOTTOM - (_BOTTOM - _TOP) * (power - _LOWEST) / (_HIGHEST - _LOWEST), 1)


def error_plot(layers: Sequence[LayerResult]) -> dict[str, Any] | None:
    drawn = [
        (index, layer)
        for index, layer in enumerate(layers)
        if layer.order is not None and (layer.error is not None or layer.status == "guilty")
    ]
    if not drawn:
        return None
    drawn.sort(key=lambda item: item[1].order or 0)
    step = (_RIGHT - _LEFT) / len(drawn)
    points: list[dict[str, Any]] = []
    tolerance, accumulated = [], []
    for place, (index, layer) in enumerate(drawn):
        x = round(_LEFT + step * (place + 0.5), 1)
        is_beyond = layer.error is not None and layer.error > (layer.tolerance or 0)
        is_other_fault = layer.status == "guilty" and not is_beyond
        y = _TOP if is_other_fault else _y(layer.error or 0)
        points.append({"x": x, "y": y, "row": index, "layer": layer, "is_other_fault": is_other_fault})
        if layer.tolerance is not None:
            tolerance += [f"{x + side * step / 2:.1f},{_y(layer.tolerance)}" for side in (-1, 1)]
        if layer.accumulated_error is not None:
            accumulated.append(f"{x},{_y(layer.accumulated_error)}")
    every = max(1, math.ceil(len(drawn) / 6))
    return {
        "width": _WIDTH,
        "height": _HEIGHT,
        "left": _LEFT,
        "right": _RIGHT,
        "bottom": _BOTTOM,
        "radius": 3.5 if len(drawn) < 150 else 1.8,
        "points": sorted(points, key=lambda point: point["layer"].status == "guilty"),  # the guilty on top
        "tolerance": " ".join(tolerance),
        "accumulated": " ".join(accumulated),
        "levels": [
            {"y": _y(10.0**power), "label": f"{'≤ ' if power == _LOWEST else ''}1e{power}"}
            for power in range(_LOWEST, _HIGHEST, 2)
        ],
        "ticks": [{"x": point["x"], "label": _shortened(point["layer"].path)} for point in points[every // 2 :: every]],
    }


def _shortened(path: str) -> str:
    return path if len(path) <= 24 else f"…{path[-23:]}"
