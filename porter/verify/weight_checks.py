"""What can be told from the two models' weights without running anything."""

import math
from collections.abc import Iterator

from porter.runtime.distributions import CERTAIN
from porter.runtime.outline import WeightRecord
from porter.runtime.pairing.weights import WeightPairs
from porter.runtime.paths import last_name
from porter.verify.result import LayerFinding

_ONLY_IN_ORIGINAL = "in the original but not in the port"
_ONLY_IN_PORT = "in the port but not in the original"
_NOTICEABLE = 0.1  # of the spread; initialisers that differ by less train alike
_SMALLEST_SAMPLE = 16  # fewer values say nothing about their spread
_SAME_CONSTANT = 1e-2  # relative; leaves room for float16


def structural_findings(pairs: WeightPairs) -> Iterator[LayerFinding]:
    first_in_original: dict[str, str] = {}  # for each tensor, the first key that it was met under
    first_in_port: dict[str, str] = {}
    for key, partner in pairs.partners.items():
        weight, ported = pairs.original.weights[key], pairs.ported.weights[partner]
        layer, name = weight.layer, last_name(key)
        if not weight.is_saved:
            continue
        if key not in pairs.fitting:
            message = f"Its {name} has shape {tuple(ported.shape)}, the original's {tuple(weight.shape)}."
            yield LayerFinding(layer, "weights", message)
        elif weight.role == "parameter" and weight.dtype != ported.dtype:
            yield LayerFinding(layer, "dtype", f"Its {name} is {ported.dtype}, the original's {weight.dtype}.")
        if weight.trainable != ported.trainable:
            where = _ONLY_IN_ORIGINAL if weight.trainable else _ONLY_IN_PORT
            yield LayerFinding(layer, "trainable", f"Its {name} trains {where}.")
        if not weight.trainable:
            continue
        tied_in_original = first_in_original.setdefault(weight.identity, key)
        tied_in_port = first_in_port.setdefault(ported.identity, key)
        if tied_in_original == tied_in_port:
            continue
        if tied_in_original != key:
            yield LayerFinding(layer, "weights", f"Its {name} is tied to {tied_in_original} {_ONLY_IN_ORIGINAL}.")
        else:
            yield LayerFinding(layer, "weights", f"Its {name} is tied to {tied_in_port} {_ONLY_IN_PORT}.")


def initialization_warnings(pairs: WeightPairs) -> Iterator[LayerFinding]:
    for key, partner in pairs.fitting.items():
        weight, ported = pairs.original.weights[key], pairs.ported.weights[partner]
        if weight.is_saved and weight.identity == key and _starts_elsewhere(weight, ported):
            message = f"Its {last_name(key)} starts {_start(ported)}, the original's {_start(weight)}."
            yield LayerFinding(weight.layer, "initialization", message)


def _starts_elsewhere(weight: WeightRecord, ported: WeightRecord) -> bool:
    size = math.prod(weight.shape)
    if weight.mean is None or weight.spread is None or ported.mean is None or ported.spread is None or size < 2:
        return False
    if not (weight.spread and ported.spread):
        return weight.spread != ported.spread or not math.isclose(weight.mean, ported.mean, rel_tol=_SAME_CONSTANT)
    if size < _SMALLEST_SAMPLE:
        return False
    chance = CERTAIN / math.sqrt(size)  # how far one sample's mean may stray, in units of its spread
    shift = abs(weight.mean - ported.mean) / max(weight.spread, ported.spread)
    stretch = abs(math.log(weight.spread / ported.spread))
    return shift > _NOTICEABLE + 2 * chance or stretch > _NOTICEABLE + chance


def _start(weight: WeightRecord) -> str:
    if weight.spread:
        return f"with mean {weight.mean:.2g} and standard deviation {weight.spread:.2g}"
    return f"at {weight.mean:.3g}"
