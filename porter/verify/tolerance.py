"""How large an error may be."""

import math
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from porter.errors import PorterError
from porter.mapping import settings
from porter.verify.records import Probe, shown

Override = float | tuple[float, float]  # rtol, or rtol and atol


class Tolerances:
    def __init__(self, rtol: float | None, atol: float, layers: Mapping[str, Override]) -> None:
        self._default = rtol, atol
        self._layers = {name: pair if isinstance(pair, tuple) else (pair, atol) for name, pair in layers.items()}
        self._known = settings("verify")
        self._given = [value for pair in (self._default, *self._layers.values()) for value in pair if value is not None]
        if not all(math.isfinite(value) and value >= 0 for value in self._given):
            raise PorterError("A tolerance must be a finite number, zero or more.", "Write one such as 1e-4.")

    def check_patterns(self, paths: Collection[str]) -> None:
        for pattern in self._layers:
            if not any(_covers(pattern, path) for path in paths):
                cause = f"The tolerance for {pattern!r} matches no layer."
                raise PorterError(cause, "Use the original's paths, such as 'blocks.*.attention'.")

    def _of(self, layer: str) -> tuple[float | None, float]:
        return next((pair for name, pair in reversed(self._layers.items()) if _covers(name, layer)), self._default)

    def atol(self, layer: str) -> float:
        return self._of(layer)[1]

    def uses_tanh(self, functions: Iterable[str]) -> bool:
        return not set(self._known["tanh"]["functions"]).isdisjoint(functions)

    def floor(self, functions: Iterable[str]) -> float:
        """The absolute error that code with these functions may always have."""
        cancelling = self._known["cancelling"]
        return 0.0 if set(cancelling["functions"]).isdisjoint(functions) else float(cancelling["absolute"])

    def limit(self, layer: str, dtype: str, probe: Probe, is_gradient: bool, uses_tanh: bool, noise: float) -> float:
        known, (rtol, _) = self._known, self._of(layer)
        if rtol is not None and probe == "real" and not is_gradient:
            return rtol
        base = known["rtol"].get(dtype, known["rtol"]["float32"]) if rtol is None else rtol
        if is_gradient:
            base *= known["gradient_factor"]
        if probe == "small":
            base += known["small_values"]
        if uses_tanh:
            base += known["tanh"]["gradient" if is_gradient else "output"]
        return float(base + known["noise_factor"] * noise)

    def end_to_end(self, dtype: str, noise: float) -> float:
        """What the user allows one layer, the layers after it may amplify."""
        known = self._known
        allowed = max([known["rtol"].get(dtype, 0), *self._given])
        return float(known["end_to_end"] + known["noise_factor"] * (allowed + known["noise_factor"] * noise))


def _covers(pattern: str, path: str) -> bool:
    return fnmatchcase(shown(path), pattern) or fnmatchcase(path, f"{pattern}.*")
