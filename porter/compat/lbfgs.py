"""L-BFGS, which MindSpore lacks. Its vectors are NumPy arrays: most of its work is branching on their dot products."""

from __future__ import annotations

import math
from typing import Any, Callable, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import ops

from .optimizer import Optimizer, checked_options, make_writable


class _Point(NamedTuple):
    """The objective at a distance along the search direction."""

    distance: float
    loss: float
    gradient: Any
    slope: float


def _cubic_minimum(a: _Point, b: _Point, low: float, high: float) -> float:
    """Of the cubic through both points, within the bounds."""
    a, b = sorted((a, b), key=lambda point: point.distance)
    bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.distance - b.distance)
    if not bend**2 >= a.slope * b.slope:
        return (low + high) / 2
    root = math.sqrt(bend**2 - a.slope * b.slope)
    with np.errstate(all="ignore"):
        share = np.divide(b.slope + root - bend, b.slope - a.slope + 2 * root)
    return min(max(float(b.distance - (b.distance - a.distance) * share), low), high)


def _wolfe_search(
    probe: Callable[[float], _Point], start: _Point, first: float, scale: float, budget: int
) -> tuple[_Point, int]:
    """A point that meets the strong Wolfe conditions (Nocedal and Wright, 3.5 and 3.6), and the probes it took."""

    def too_high(point: _Point) -> bool:
        return point.loss > start.loss + 1e-4 * point.distance * start.slope

    def flat_enough(point: _Point) -> bool:
        return abs(point.slope) <= -0.9 * start.slope

    previous, point, rounds = start, probe(first), 0
    while rounds < budget and not (too_high(point) or (rounds > 1 and point.loss >= previous.loss)):
        if flat_enough(point):
            return point, rounds + 1
        if point.slope >= 0:
            break
        nearest = point.distance + 0.01 * (point.distance - previous.distance)
        previous, point = point, probe(_cubic_minimum(previous, point, nearest, point.distance * 10))
        rounds += 1
    previous = start if rounds >= budget else previous
    best, other = (previous, point) if previous.loss <= point.loss else (point, previous)
    stalled = False
    while rounds < budget and abs(best.distance - other.distance) * scale >= 1e-9:
        low, high = sorted((best.distance, other.distance))
        distance, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        at_edge = min(high - distance, distance - low) < margin
        if at_edge and (stalled or not low < distance < high):
            distance, at_edge = high - margin if high - distance < distance - low else low + margin, False
        stalled, point, rounds = at_edge, probe(distance), rounds + 1
        if too_high(point) or point.loss >= best.loss:
            best, other = (best, point) if best.loss <= point.loss else (point, best)
        elif flat_enough(point):
            return point, rounds + 1
        else:
            best, other = point, best if point.slope * (other.distance - best.distance) >= 0 else other
    return best, rounds + 1


def _direction(state: dict[str, Any], gradient: Any, history_size: int) -> Any:
    """The two-loop recursion over the remembered steps and their changes of gradient."""
    if state["n_iter"] == 1:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
        return -gradient
    change, step = gradient - state["prev_flat_grad"], state["d"] * state["t"]
    if (curvature := float(change @ step)) > 1e-10:
        for name, value in (("old_dirs", change), ("old_stps", step), ("ro", 1 / curvature)):
            state[name] = [*state[name], value][-history_size:]
        state["H_diag"] = curvature / float(change @ change)
    history, direction, weights = list(zip(state["old_dirs"], state["old_stps"], state["ro"])), -gradient, []
    for change, step, ro in reversed(history):
        weights.append(float(step @ direction) * ro)
        direction -= change * weights[-1]
    direction *= state["H_diag"]
    for (change, step, ro), weight in zip(history, reversed(weights)):
        direction += step * (weight - float(change @ direction) * ro)
    return direction


def _converted(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _converted(item, kind, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_converted(item, kind, convert) for item in value]
    return convert(value) if isinstance(value, kind) else value


class LBFGS(Optimizer):
    def __init__(
        self,
        params: Any,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        super().__init__(params, checked_options(locals()))
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS doesn't support parameter groups")
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError("only 'strong_wolfe' is supported")

    def _position(self) -> Any:
        return np.concatenate([tensor.asnumpy().ravel() for tensor in self.parameters])

    def _move_to(self, position: Any) -> None:
        ends = np.cumsum([tensor.numel() for tensor in self.parameters])
        for tensor, values in zip(self.parameters, np.split(position, ends)):
            make_writable(tensor)
            ops.assign(tensor, ms.Tensor(values.reshape(tensor.shape), tensor.dtype))

    def _gradient(self) -> Any:
        found = [ops.zeros_like(t) if getattr(t, "grad", None) is None else t.grad for t in self.parameters]
        return np.concatenate([gradient.asnumpy().ravel() for gradient in found])

    def _search(self, closure: Callable[[], Any], start: _Point, state: Any, budget: int) -> tuple[_Point, int]:
        origin, direction = self._position(), state["d"]

        def probe(distance: float) -> _Point:
            self._move_to(origin + direction * distance)
            loss, gradient = float(closure()), self._gradient()
            return _Point(distance, loss, gradient, float(gradient @ direction))

        point, probes = _wolfe_search(probe, start, state["t"], float(np.abs(direction).max()), budget)
        state["t"] = point.distance
        self._move_to(origin + direction * point.distance)
        return point, probes

    def _step(self, closure: Callable[[], Any] | None) -> Any:
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients")
        group, state = self.param_groups[0], self.state[self.parameters[0]]
        first_loss = closure()
        loss, gradient, evaluations, tolerance = float(first_loss), self._gradient(), 1, group["tolerance_change"]
        state.setdefault("n_iter", 0)
        for iteration in range(1, group["max_iter"] + 1):
            if np.abs(gradient).max() <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction = _direction(state, gradient, group["history_size"])
            caution = min(1.0, 1 / float(np.abs(gradient).sum())) if state["n_iter"] == 1 else 1
            state.update(d=direction, t=float(group["lr"]) * caution, prev_flat_grad=gradient, prev_loss=loss)
            start = _Point(0.0, loss, gradient, float(gradient @ direction))
            if start.slope > -tolerance:
                break
            if group["line_search_fn"]:
                point, probes = self._search(closure, start, state, group["max_eval"] - evaluations)
                loss, gradient, evaluations = point.loss, point.gradient, evaluations + probes
            else:
                self._move_to(self._position() + direction * state["t"])
                if iteration < group["max_iter"]:
                    loss, gradient, evaluations = float(closure()), self._gradient(), evaluations + 1
            is_still = np.abs(direction * state["t"]).max() <= tolerance or abs(loss - start.loss) < tolerance
            if is_still or evaluations >= group["max_eval"]:
                break
        state["func_evals"] = state.get("func_evals", 0) + evaluations
        return first_loss

    def state_dict(self) -> dict[str, Any]:
        return dict(_converted(super().state_dict(), np.ndarray, ms.Tensor))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(_converted(state_dict, ms.Tensor, lambda t: t.asnumpy() if t.ndim else t.item()))
