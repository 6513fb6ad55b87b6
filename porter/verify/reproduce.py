"""A small script that shows the first divergence from a PyTorch original, on that layer alone."""

from pathlib import Path

from porter.runtime.paths import ROOT, ancestors, is_inside, join, last_name, names_in, parent_of, relative_to
from porter.verify.archive import Archive
from porter.verify.original import OriginalSpec
from porter.verify.port import PortUnderTest
from porter.verify.records import CallRecord, call_key
from porter.verify.result import Culprit
from porter.verify.scripts import inputs_as_code, root_as_code, write_script
from porter.verify.verdict import faults_by_layer

_SCRIPT = """\
from functools import reduce
from pathlib import Path

import numpy as np
import torch

import porter
from porter.runtime import Inputs, imports_of, load_model

original = load_model({original!r}, {original_root})
ported = load_model({ported!r}, {ported_root})
layer = original.get_submodule({path!r})
ported_layer = reduce(lambda cell, name: cell._cells[name], {ported_path!r}, ported)

saved = dict(np.load(Path(__file__).with_suffix(".npz")))
layer.load_state_dict({{key: torch.from_numpy(saved["weight " + key]) for key in layer.state_dict()}})
inputs = {inputs}

with imports_of(original), imports_of(ported):
    porter.assert_parity(layer, ported_layer, inputs{options})
print("The layer matches.")
"""


def write_reproducer(
    script: Path, original: OriginalSpec, port: PortUnderTest, archive: Archive, culprit: Culprit
) -> None:
    call = _call_to_repeat(port)
    assert call.input_form
    arrays, inputs = {}, []
    for tensor in call.inputs:
        name = f"input {tensor.name}"
        arrays[name] = archive.get(tensor.stored)
        inputs.append(f"torch.tensor(saved[{name!r}]).bfloat16()" if tensor.dtype == "bfloat16" else f"saved[{name!r}]")
    for key, weight in port.recording.outline.weights.items():
        if is_inside(key, call.layer):
            arrays[f"weight {relative_to(key, call.layer)}"] = archive.get(weight.stored)
    options = {"name_map": _renames_inside(port, call.layer), "mappings": list(map(str, port.spec.table.sources))}
    code = _SCRIPT.format(
        original=original.model,
        original_root=root_as_code(original.root),
        ported=port.spec.model,
        ported_root=root_as_code(port.spec.root),
        path=call.layer,
        ported_path=names_in(port.pairs.layers[call.layer]),
        inputs=inputs_as_code(call.input_form, inputs),
        options="".join(f", {name}={value!r}" for name, value in options.items() if value),
    )
    write_script(script, culprit, code, arrays)


def _call_to_repeat(port: PortUnderTest) -> CallRecord:
    """The guilty call; or the nearest around it, if its arguments cannot be written down or it was never called."""
    layer, faults = next(iter(faults_by_layer(port).items()))
    fault = faults[0]
    if "tied to" in fault.finding.message:  # the other half of the tie lies outside the layer
        layer = ROOT
    calls = port.recording.plain[fault.trace.mode if fault.trace else "eval"].calls
    keys = [fault.call or "", *map(call_key, (layer, *ancestors(layer)))]
    call = next(calls[key] for key in keys if key in calls)
    while call.parent and (call.input_form is None or call.layer not in port.layers or port.is_merged(call.layer)):
        call = calls[call.parent]
    return call


def _renames_inside(port: PortUnderTest, path: str) -> dict[str, str]:
    """The name map for that layer alone."""
    layers, renames = port.pairs.layers, {}
    for name, partner in (layers | port.pairs.named_weights).items():
        if not (is_inside(name, path) and is_inside(partner, layers[path])):
            continue
        namesake = join(layers.get(parent_of(name), ROOT), last_name(name))
        if partner != namesake:
            renames[relative_to(name, path)] = relative_to(partner, layers[path])
    return renames
