"""How large an error may be. The figures and their reasons are in mappings/settings/verify.toml."""

import math
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from porter.errors import PorterError
from porter.mapping import settings
from porter.runtime.paths import shown
from porter.verify.records import Probe

LayerTolerance = float | tuple[float, float]  # rtol, or rtol and atol


class _Given(NamedTuple):
    rtol: float | None
    atol: float


class Tolerances:
    def __init__(self, rtol: float | None, atol: float, layers: Mapping[str, LayerTolerance]) -> None:
        self._default = _Given(rtol, atol)
        self._by_pattern = {
            pattern: _Given(*given) if isinstance(given, tuple) else _Given(given, atol)
            for pattern, given in layers.items()
        }
        self._known = settings("verify")
        pairs = (self._default, *self._by_pattern.values())
        self._all_given = [value for pair in pairs for value in pair if value is not None]
        if not all(math.isfinite(value) and value >= 0 for value in self._all_given):
            raise PorterError("A tolerance must be a finite number, zero or more.", "Write one such as 1e-4.")

    def check_patterns(self, paths: Collection[str]) -> None:
        for pattern in self._by_pattern:
            if not any(_covers(pattern, path) for path in paths):
                cause = f"The tolerance for {pattern!r} matches no layer."
                raise PorterError(cause, "Use the original's paths, such as 'blocks.*.attention'.")

    def _given_for(self, layer: str) -> _Given:
        for pattern, given in reversed(self._by_pattern.items()):
            if _covers(pattern, layer):
                return given
        return self._default

    def atol(self, layer: str) -> float:
        return self._given_for(layer).atol

    def uses_tanh(self, functions: Iterable[str]) -> bool:
        return not set(self._known["tanh"]["functions"]).isdisjoint(functions)

    def floor(self, functions: Iterable[str]) -> float:
        """The absolute error that code with these functions may always have."""
        cancelling = self._known["cancelling"]
        if set(cancelling["functions"]).isdisjoint(functions):
            return 0.0
        return float(cancelling["absolute"])

    def limit(
        self,
        layer: str,
        dtype: str,
        *,
        noise: float = 0.0,
        probe: Probe = "real",
        is_gradient: bool = False,
        uses_tanh: bool = False,
    ) -> float:
        """For the scaled error of one tensor that a layer's own code produced."""
        known, rtol = self._known, self._given_for(layer).rtol
        if rtol is None:
            rtol = known["rtol"].get(dtype, known["rtol"]["float32"])
        elif probe == "real" and not is_gradient:
            return rtol
        if is_gradient:
            rtol *= known["gradient_factor"]
        if probe == "small":
            rtol += known["small_values"]
        if uses_tanh:
            rtol += known["tanh"]["gradient" if is_gradient else "output"]
        return float(rtol + known["noise_factor"] * noise)

    def end_to_end(self, dtype: str, noise: float) -> float:
        """What one layer is allowed, the layers after it may amplify."""
        factor = self._known["noise_factor"]
        for_one_layer = max([self._known["rtol"].get(dtype, 0), *self._all_given]) + factor * noise
        return float(self._known["end_to_end"] + factor * for_one_layer)


def _covers(pattern: str, path: str) -> bool:
    return fnmatchcase(shown(path), pattern) or fnmatchcase(path, f"{pattern}.*")
