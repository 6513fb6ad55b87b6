"""L-BFGS, which MindSpore lacks. Its vectors are NumPy arrays: most of its work is branching on their dot products."""

from __future__ import annotations

import math
from typing import Any, Callable, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import ops

from .optimizer import Optimizer, checked_options, make_writable

# These have PyTorch's values, so that a port visits the same points.
_SUFFICIENT_DECREASE = 1e-4  # Wolfe's c1


_SUFFICIENT_FLATNESS = 0.9  # Wolfe's c2


_MIN_GROWTH = 0.01  # of the last stride, while the search widens


_MAX_GROWTH = 10  # times the distance


_EDGE = 0.1  # the share of a bracket, at either end, in which a probe makes too little progress


_MIN_BRACKET = 1e-9


_MIN_CURVATURE = 1e-10  # a flatter step would spoil the estimate of the Hessian


class _Point(NamedTuple):
    """The objective at a distance along the search direction."""

    distance: float
    loss: float
    gradient: Any
    slope: float


def _cubic_minimum(first: _Point, second: _Point, low: float, high: float) -> float:
    """Of the cubic through both points, within the bounds."""
    near, far = sorted((first, second), key=lambda point: point.distance)
    bend = near.slope + far.slope - 3 * (near.loss - far.loss) / (near.distance - far.distance)
    if not bend**2 >= near.slope * far.slope:  # it has no minimum, or a value is NaN
        return (low + high) / 2
    root = math.sqrt(bend**2 - near.slope * far.slope)
    with np.errstate(all="ignore"):
        share = np.divide(far.slope + root - bend, far.slope - near.slope + 2 * root)
    minimum = float(far.distance - (far.distance - near.distance) * share)
    return min(max(minimum, low), high)


def _by_loss(first: _Point, second: _Point) -> tuple[_Point, _Point]:
    return (first, second) if first.loss <= second.loss else (second, first)


class _WolfeSearch:
    """Finds a point that meets the strong Wolfe conditions: algorithms 3.5 and 3.6 of Nocedal and Wright."""

    def __init__(self, objective: Callable[[float], _Point], start: _Point, scale: float, budget: int) -> None:
        self.objective = objective
        self.start = start
        self.scale = scale  # how far the weights move for a distance of 1
        self.budget = budget  # probes after the first
        self.probes = 0

    def probe(self, distance: float) -> _Point:
        self.probes += 1
        return self.objective(distance)

    def is_too_high(self, point: _Point) -> bool:
        return point.loss > self.start.loss + _SUFFICIENT_DECREASE * point.distance * self.start.slope

    def is_flat_enough(self, point: _Point) -> bool:
        return abs(point.slope) <= -_SUFFICIENT_FLATNESS * self.start.slope

    def run(self, distance: float) -> _Point:
        """Goes further until a minimum lies between the last two points."""
        previous, point = self.start, self.probe(distance)
        while self.probes <= self.budget:
            rises = self.probes > 2 and point.loss >= previous.loss
            if self.is_too_high(point) or rises:
                return self.narrow(previous, point)
            if self.is_flat_enough(point):
                return point
            if point.slope >= 0:
                return self.narrow(previous, point)
            nearest = point.distance + _MIN_GROWTH * (point.distance - previous.distance)
            distance = _cubic_minimum(previous, point, nearest, point.distance * _MAX_GROWTH)
            previous, point = point, self.probe(distance)
        return self.narrow(self.start, point)

    def narrow(self, first: _Point, second: _Point) -> _Point:
        best, other = _by_loss(first, second)
        was_at_edge = False
        while self.probes <= self.budget and abs(best.distance - other.distance) * self.scale >= _MIN_BRACKET:
            low, high = sorted((best.distance, other.distance))
            distance = _cubic_minimum(best, other, low, high)
            margin = _EDGE * (high - low)
            is_at_edge = min(high - distance, distance - low) < margin
            if is_at_edge and (was_at_edge or not low < distance < high):
                distance = high - margin if high - distance < distance - low else low + margin
                is_at_edge = False
            was_at_edge = is_at_edge
            point = self.probe(distance)
            if self.is_too_high(point) or point.loss >= best.loss:
                best, other = _by_loss(best, point)
                continue
            if self.is_flat_enough(point):
                return point
            if point.slope * (other.distance - best.distance) >= 0:
                other = best
            best = point
        return best


def _remember_last_step(state: dict[str, Any], gradient: Any, history_size: int) -> None:
    """The keys are PyTorch's: `d` is the last direction and `t` the distance along it."""
    change = gradient - state["prev_flat_grad"]
    step = state["d"] * state["t"]
    curvature = float(change @ step)
    if curvature > _MIN_CURVATURE:
        for name, value in (("old_dirs", change), ("old_stps", step), ("ro", 1 / curvature)):
            state[name] = [*state[name], value][-history_size:]
        state["H_diag"] = curvature / float(change @ change)


def _direction(state: dict[str, Any], gradient: Any, history_size: int) -> Any:
    """The two-loop recursion over the remembered steps and their changes of gradient."""
    direction = -gradient
    if state["n_iter"] == 1:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
        return direction
    _remember_last_step(state, gradient, history_size)
    history = list(zip(state["old_dirs"], state["old_stps"], state["ro"]))
    weights = []
    for change, step, ro in reversed(history):
        weights.append(float(step @ direction) * ro)
        direction -= change * weights[-1]
    direction *= state["H_diag"]
    for (change, step, ro), weight in zip(history, reversed(weights)):
        direction += step * (weight - float(change @ direction) * ro)
    return direction


def _gradient_of(tensor: ms.Tensor) -> Any:
    gradient = getattr(tensor, "grad", None)
    return (ops.zeros_like(tensor) if gradient is None else gradient).asnumpy()


def _converted(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _converted(item, kind, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_converted(item, kind, convert) for item in value]
    return convert(value) if isinstance(value, kind) else value


def _array_or_number(tensor: ms.Tensor) -> Any:
    return tensor.asnumpy() if tensor.ndim else tensor.item()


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
            tensor.copy_(ms.Tensor(values.reshape(tensor.shape), tensor.dtype))

    def _gradient(self) -> Any:
        return np.concatenate([_gradient_of(tensor).ravel() for tensor in self.parameters])

    def _search(self, closure: Callable[[], Any], start: _Point, state: Any, budget: int) -> tuple[_Point, int]:
        """Moves to the point that it returns, with the number of evaluations."""
        origin = self._position()
        direction = state["d"]

        def probe(distance: float) -> _Point:
            self._move_to(origin + direction * distance)
            loss = float(closure())
            gradient = self._gradient()
            return _Point(distance, loss, gradient, float(gradient @ direction))

        search = _WolfeSearch(probe, start, float(np.abs(direction).max()), budget)
        point = search.run(state["t"])
        state["t"] = point.distance
        self._move_to(origin + direction * point.distance)
        return point, search.probes

    def _move_all_params(self, closure: Callable[[], Any] | None) -> Any:
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients")
        group = self.param_groups[0]
        state = self.state[self.parameters[0]]
        tolerance = group["tolerance_change"]
        first_loss = closure()
        loss, gradient = float(first_loss), self._gradient()
        evaluations = 1
        state.setdefault("n_iter", 0)
        for iteration in range(1, group["max_iter"] + 1):
            if np.abs(gradient).max() <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction = _direction(state, gradient, group["history_size"])
            distance = float(group["lr"])
            if state["n_iter"] == 1:  # nothing is known of the curvature yet
                distance *= min(1.0, 1 / float(np.abs(gradient).sum()))
            state.update(d=direction, t=distance, prev_flat_grad=gradient, prev_loss=loss)
            start = _Point(0.0, loss, gradient, float(gradient @ direction))
            if start.slope > -tolerance:
                break
            if group["line_search_fn"]:
                point, probes = self._search(closure, start, state, group["max_eval"] - evaluations)
                loss, gradient = point.loss, point.gradient
                evaluations += probes
            else:
                self._move_to(self._position() + direction * state["t"])
                if iteration < group["max_iter"]:
                    loss, gradient = float(closure()), self._gradient()
                    evaluations += 1
            is_still = np.abs(direction * state["t"]).max() <= tolerance or abs(loss - start.loss) < tolerance
            if is_still or evaluations >= group["max_eval"]:
                break
        state["func_evals"] = state.get("func_evals", 0) + evaluations
        return first_loss

    def state_dict(self) -> dict[str, Any]:
        return dict(_converted(super().state_dict(), np.ndarray, ms.Tensor))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(_converted(state_dict, ms.Tensor, _array_or_number))
