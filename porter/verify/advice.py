"""What to look at in a guilty layer."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from porter.mapping import settings
from porter.runtime.outline import LayerRecord
from porter.runtime.pairing.structure import row_of
from porter.runtime.paths import shown
from porter.verify.faults import Fault
from porter.verify.port import PortUnderTest
from porter.verify.records import layer_of

_MOST_EXAMPLES = 5
_MOST_SUSPECTS = 3
_NAMESPACES = ("torch.nn.functional", "torch.Tensor", "torch")  # a log of functions has only their last names


def listed(paths: Sequence[str]) -> str:
    examples = ", ".join(map(shown, paths[:_MOST_EXAMPLES]))
    if len(paths) <= _MOST_EXAMPLES:
        return examples
    return f"{examples} and {len(paths) - _MOST_EXAMPLES} more"


def advice(port: PortUnderTest, path: str, ported: LayerRecord | None, faults: list[Fault]) -> Iterator[str]:
    layer = port.recording.outline.layers[path]
    if ported:
        yield from _other_settings(layer, ported)
    row = row_of(layer, port.rows)
    if row and row.differs and not layer.is_container:
        yield f"{row.short_name}: {row.differs}"
    if ported and path in port.pairs.guessed:
        yield f"It was paired with the port's {ported.type} by structure and order; --name-map can correct that."
    if guesses := [f"{child}={port.pairs.layers[child]}" for child in layer.children if child in port.pairs.guessed]:
        yield f"These were paired by structure and order, which --name-map can correct: {listed(guesses)}."
    if layer.children and any("counterpart" in fault.finding.message for fault in faults):
        yield "Pair renamed weights with --name-map. For weights that are split or fused, give --ported-weights."
    if any(fault.call for fault in faults):
        yield from _about_children(port, layer, faults[0])
        if layer.code_at or layer.is_container:
            yield from islice(_about_functions(port, path), _MOST_SUSPECTS)


def _other_settings(layer: LayerRecord, ported: LayerRecord) -> Iterator[str]:
    for title, value in layer.attributes.items():
        in_port = ported.attributes.get(title, value)
        is_same = math.isclose(value, in_port, rel_tol=1e-6)  # as far as float32 can tell
        if not is_same and title != "dropout rate":  # that one is a finding
            yield f"Its {title} is {in_port:.4g} in the port and {value:.4g} in the original."


def _about_children(port: PortUnderTest, layer: LayerRecord, fault: Fault) -> Iterator[str]:
    mode = fault.trace.mode if fault.trace else "eval"
    for child, reason in port.surveys[mode].merged.items():
        if child in layer.children:
            yield f"{child} counts as part of its code: {reason}."
    lone = [child for child in layer.children if child not in port.pairs.layers]
    if lone and layer.code_at:
        yield f"The port has no layer for {listed(lone)}, which counts as part of its code."
    if fault.trace is None or fault.call not in fault.trace.calls:
        return
    for key in fault.trace.calls[fault.call].children:
        if fault.trace.calls[key].in_place:
            yield f"In the original, {layer_of(key)} changes its input in place; any later use of it sees the change."
            return


def _about_functions(port: PortUnderTest, path: str) -> Iterator[str]:
    for name in settings("verify")["suspects"]:
        if name not in port.judge.functions[path]:
            continue
        for namespace in _NAMESPACES:
            row = port.spec.table.member(namespace, name)
            if row and row.differs:
                yield f"It uses {row.short_name}: {row.differs}"
                break
