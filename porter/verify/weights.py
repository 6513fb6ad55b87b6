"""Pairing the two models' weights, and what can be told from them without running anything."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from porter.mapping import load_table
from porter.verify.pairing import Pairing, ancestors, row_of
from porter.verify.records import Outline, Weight, join, last_name
from porter.verify.result import Finding


def _squeezed(weight: Weight) -> tuple[int, ...]:
    return tuple(size for size in weight["shape"] if size != 1)


def fits(weight: Weight, ported: Weight) -> bool:
    mine, theirs = _squeezed(weight), _squeezed(ported)
    return mine == theirs or (len(mine) == 2 and mine == theirs[::-1])


def in_layout_of(target: Weight, array: Any) -> Any:
    """A Conv1d's weight has one more axis in MindSpore, and a hand-written layer may hold its matrix transposed."""
    squeezed = array.squeeze()
    return (squeezed if squeezed.shape == _squeezed(target) else squeezed.T).reshape(target["shape"])


@cache
def _usual_names() -> dict[str, list[str]]:
    names: dict[str, list[str]] = defaultdict(list)
    for row in load_table().layers:
        for name, rule in row.parameters.items():
            if rule.to and rule.to not in names[name]:
                names[name].append(rule.to)
    return dict(names)


class WeightPairs:
    """`keys` goes from the original's keys to the port's, for tensors whose shapes fit."""

    def __init__(self, original: Outline, ported: Outline, pairing: Pairing) -> None:
        self._original, self._ported, self._pairing = original, ported, pairing
        self._mine, self._theirs = original["weights"], ported["weights"]
        self._named = dict(pairing.weights)
        self._pair_names()
        self._pair_shapes()
        self.keys = {key: other for key, other in self._named.items() if fits(self._mine[key], self._theirs[other])}

    def is_dropped(self, key: str) -> bool:
        """Whether the table says that MindSpore's layer needs no such tensor."""
        row = row_of(self._original["layers"][self._mine[key]["layer"]])
        return bool(row and (rule := row.parameters.get(last_name(key))) and rule.to is None)

    def _pair_names(self) -> None:
        taken = set(self._named.values())
        for key, weight in self._mine.items():
            layer, name = self._pairing.layers.get(weight["layer"]), last_name(key)
            if key in self._named or layer is None:
                continue
            row = row_of(self._original["layers"][weight["layer"]])
            rule = row.parameters.get(name) if row else None
            spellings = [*([rule.to] if rule and rule.to else []), name, f"{name}_", *_usual_names().get(name, ())]
            for other in (join(layer, spelling) for spelling in spellings):
                if other in self._theirs and other not in taken:
                    self._named[key] = other
                    taken.add(other)
                    break

    def _pair_shapes(self) -> None:
        """Within the nearest paired layer, tensors of one shape pair in order."""
        layers = self._pairing.layers
        backwards, taken = {other: path for path, other in layers.items()}, set(self._named.values())
        groups: dict[Any, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for key, weight in self._mine.items():
            if key not in self._named and weight["role"] != "unsaved" and not self.is_dropped(key):
                home = next(path for path in ancestors(key) if path in layers)
                groups[home, tuple(sorted(_squeezed(weight)))][0].append(key)
        for key, weight in self._theirs.items():
            if key not in taken and weight["role"] != "unsaved":
                home = next(backwards[path] for path in ancestors(key) if path in backwards)
                groups[home, tuple(sorted(_squeezed(weight)))][1].append(key)
        for mine, theirs in groups.values():
            for trainable in (True, False):
                left = [key for key in mine if self._mine[key]["trainable"] == trainable]
                right = [key for key in theirs if self._theirs[key]["trainable"] == trainable]
                if len(left) == len(right):
                    self._named.update(zip(left, right, strict=True))

    def home_of_ported(self, key: str) -> str:
        """The original's layer that answers for a tensor of the port."""
        backwards = {other: path for path, other in self._pairing.layers.items()}
        return next(backwards[path] for path in ancestors(key) if path in backwards)

    def without_partner(self) -> tuple[list[str], list[str]]:
        """The original's trainable tensors that the port lacks, and the other way round."""
        mine = {self._mine[key]["identity"] for key in self._named}
        theirs = {self._theirs[key]["identity"] for key in self._named.values()}
        return (
            [key for key, w in self._mine.items() if w["trainable"] and w["identity"] == key and key not in mine],
            [key for key, w in self._theirs.items() if w["trainable"] and w["identity"] == key and key not in theirs],
        )

    def findings(self) -> Iterator[Finding]:
        first_of_mine: dict[str, str] = {}
        first_of_theirs: dict[str, str] = {}
        for key, other in self._named.items():
            weight, ported = self._mine[key], self._theirs[other]
            layer, name = weight["layer"], last_name(key)
            if weight["role"] == "unsaved":
                continue
            if key not in self.keys:
                shapes = f"{tuple(ported['shape'])}, the original's {tuple(weight['shape'])}"
                yield Finding(layer, "weights", f"Its {name} has shape {shapes}.")
            elif weight["role"] == "parameter" and weight["dtype"] != ported["dtype"]:
                yield Finding(layer, "dtype", f"Its {name} is {ported['dtype']}, the original's {weight['dtype']}.")
            if weight["trainable"] != ported["trainable"]:
                where = "original but not in the port" if weight["trainable"] else "port but not in the original"
                yield Finding(layer, "trainable", f"Its {name} trains in the {where}.")
            if weight["trainable"]:
                tied = first_of_mine.setdefault(weight["identity"], key)
                tied_in_port = first_of_theirs.setdefault(ported["identity"], key)
                if tied != tied_in_port:
                    where = "original but not in the port" if tied != key else "port but not in the original"
                    partner = tied if tied != key else tied_in_port
                    yield Finding(layer, "weights", f"Its {name} is tied to {partner} in the {where}.")

    def initialization_warnings(self) -> Iterator[Finding]:
        for key, other in self.keys.items():
            weight, ported = self._mine[key], self._theirs[other]
            if weight["role"] != "unsaved" and weight["identity"] == key and _starts_elsewhere(weight, ported):
                message = f"Its {last_name(key)} starts {_start(ported)}, the original's {_start(weight)}."
                yield Finding(weight["layer"], "initialization", message)


def _starts_elsewhere(weight: Weight, ported: Weight) -> bool:
    mean, spread, other_mean, other_spread = weight["mean"], weight["spread"], ported["mean"], ported["spread"]
    size = math.prod(weight["shape"])
    if mean is None or spread is None or other_mean is None or other_spread is None or size < 2:
        return False
    if not (spread and other_spread):
        return spread != other_spread or not math.isclose(mean, other_mean, rel_tol=1e-2)
    chance = 6 / math.sqrt(size)
    is_shifted = abs(mean - other_mean) > (0.1 + 2 * chance) * max(spread, other_spread)
    return size >= 16 and (is_shifted or abs(math.log(spread / other_spread)) > 0.1 + chance)


def _start(weight: Weight) -> str:
    mean, spread = weight["mean"], weight["spread"]
    return f"with mean {mean:.2g} and standard deviation {spread:.2g}" if spread else f"at {mean:.3g}"
