"""A small script that shows the first divergence on that layer alone."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from porter.files import write_whole
from porter.verify.archive import Archive
from porter.verify.pairing import ancestors
from porter.verify.port import Port
from porter.verify.records import ROOT, Call, join, parent_of
from porter.verify.result import VerifyResult, explain
from porter.verify.values import fill_form
from porter.verify.verdict import faults_by_layer

_SCRIPT = """\
# Written by porter verify. It fails until the port of this layer is right.
#
{summary}

from functools import reduce
from pathlib import Path

import numpy as np
import torch

import porter
from porter.runtime import Inputs, imports_of, load_model

original = load_model({original!r}, Path({original_root!r}))
ported = load_model({ported!r}, Path({ported_root!r}))
layer = original.get_submodule({path!r})
ported_layer = reduce(lambda cell, name: cell._cells[name], {ported_path!r}, ported)

saved = dict(np.load(Path(__file__).with_suffix(".npz")))
layer.load_state_dict({{key: torch.from_numpy(saved["weight " + key]) for key in layer.state_dict()}})
inputs = Inputs({args}, {kwargs})

with imports_of(original), imports_of(ported):
    porter.assert_parity(layer, ported_layer, inputs{name_map})
print("The layer matches.")
"""


class _Code(str):
    """Text that `repr` leaves as it is."""

    def __repr__(self) -> str:
        return str(self)


def data_file(script: Path) -> Path:
    return script.with_suffix(".npz")


def write_reproducer(
    script: Path, port: Port, archive: Archive, models: tuple[tuple[str, Path | None], ...], result: VerifyResult
) -> Path:
    call = _call_to_repeat(port)
    path, ported_path = call["layer"], port.pairing.layers[call["layer"]]
    prefix = join(path, "") if path else ""
    arrays = {f"input {slot['name']}": archive.get(slot["stored"]) for slot in call["inputs"]}
    holes = (
        _Code(f"saved[{name!r}]" if slot["dtype"] != "bfloat16" else f"torch.tensor(saved[{name!r}]).bfloat16()")
        for name, slot in zip(list(arrays), call["inputs"], strict=True)
    )
    args, kwargs = _literal(fill_form(call["input_form"], holes))
    for key, weight in port.manifest["outline"]["weights"].items():
        if key.startswith(prefix):
            arrays[f"weight {key.removeprefix(prefix)}"] = archive.get(weight["stored"])
    name_map = dict(_names_inside(port, path))
    (original, original_root), (ported, ported_root) = models
    text = _SCRIPT.format(
        summary="\n".join(f"# {part}" for line in explain(result.guilty[0]) for part in line.splitlines()),
        original=original,
        original_root=str((original_root or Path()).resolve()),
        ported=ported,
        ported_root=str((ported_root or Path()).resolve()),
        path=path,
        ported_path=ported_path.split(".") if ported_path else [],
        args=args,
        kwargs=kwargs,
        name_map=f", name_map={name_map!r}" if name_map else "",
    )
    content = io.BytesIO()
    np.savez(content, **arrays)
    write_whole(data_file(script), content.getvalue())
    write_whole(script, text)
    return script


def _call_to_repeat(port: Port) -> Call:
    """The guilty call; or the nearest around it, if its arguments cannot be written down or it was never called."""
    layer, (fault, *_) = next(iter(faults_by_layer(port).items()))
    calls = port.manifest["plain"][fault.trace["mode"] if fault.trace else "eval"]["calls"]
    if "tied to" in fault.finding.message:
        layer = ROOT
    keys = [fault.call or "", *(f"{path}#0" for path in (layer, *ancestors(layer)))]
    merged = {path for reasons in port.merged.values() for path in reasons}
    call = next(calls[key] for key in keys if key in calls)
    while call["parent"] and (call["input_form"] is None or call["layer"] not in port.layers.keys() - merged):
        call = calls[call["parent"]]
    return call


def _names_inside(port: Port, path: str) -> Iterator[tuple[str, str]]:
    pairs = port.pairing.layers
    prefix, ported_prefix = (join(name, "") if name else "" for name in (path, pairs[path]))
    for name, other in (pairs | port.pairing.weights).items():
        is_inside = name != path and name.startswith(prefix) and other.startswith(ported_prefix)
        if is_inside and other != join(pairs.get(parent_of(name), ""), name.rpartition(".")[2]):
            yield name.removeprefix(prefix), other.removeprefix(ported_prefix)


def _literal(value: Any) -> Any:
    if isinstance(value, float) and not np.isfinite(value):
        return _Code(f"float('{value}')")
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    return type(value)(map(_literal, value)) if isinstance(value, (list, tuple)) else value
