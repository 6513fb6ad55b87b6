"""From findings to the result: guilty layers in order, with their source lines and advice."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from porter.mapping import load_table, settings
from porter.verify.archive import stored_shape
from porter.verify.judge import Fault, moment_of
from porter.verify.layer_rows import is_stock_inside, layer_rows
from porter.verify.pairing import ancestors, is_container, row_of
from porter.verify.port import Port
from porter.verify.records import ROOT_CALL, Layer, layer_of, shown
from porter.verify.result import Culprit, Finding, LayerResult, VerifyResult

_EXAMPLES = 5
_GRAVITY = ("crash", "structure", "weights", "shape", "dtype", "nonfinite", "dropout", "output", "trainable", "buffer")


def faults_by_layer(port: Port) -> dict[str, list[Fault]]:
    """Layers in the order of execution, and each layer's gravest fault first."""
    plain = port.manifest["plain"]

    def moment(fault: Fault) -> float:
        key = fault.child or fault.call or f"{fault.finding.layer}#0"
        for path in (layer_of(key), *ancestors(layer_of(key))):  # a layer that is never called counts with its parent
            for trace in plain.values():
                if (candidate := key if path == layer_of(key) else f"{path}#0") in trace["calls"]:
                    return moment_of(trace, candidate, fault.child is not None)
        return math.inf

    grouped: dict[str, list[Fault]] = defaultdict(list)
    for fault in sorted(port.judge.faults, key=moment):
        grouped[fault.finding.layer].append(fault)
    for faults in grouped.values():
        faults.sort(key=lambda f: (f.finding.mode == "train", (*_GRAVITY, f.finding.check).index(f.finding.check)))
    return grouped


def conclude(port: Port, ported_title: str, compares_initialization: bool) -> VerifyResult:
    manifest, pairs = port.manifest, port.pairing.layers
    guilty = faults_by_layer(port)
    rows = list(layer_rows(port, set(guilty)))
    outputs = [seen.difference for seen in getattr(port.whole["eval"].get(ROOT_CALL), "observations", ())
               if seen.about == ROOT_CALL and seen.difference and math.isfinite(seen.difference.error)]  # fmt: skip
    mine, theirs = manifest["outline"]["layers"], port.subject.outline["layers"]
    return VerifyResult(
        original=manifest["model"],
        ported=ported_title,
        inputs=[
            f"{'x'.join(map(str, stored_shape(s['stored']))) or 'scalar'}:{s['dtype']}" for s in manifest["inputs"]
        ],
        weights=manifest["weights_from"],
        guilty=[_culprit(port, path, faults) for path, faults in guilty.items()],
        warnings=[replace(w, layer=shown(w.layer)) for w in dict.fromkeys(_warnings(port, compares_initialization))],
        not_checked=list(dict.fromkeys(_not_checked(port, rows))),
        unmatched_original=_unmatched(mine, set(pairs)),
        unmatched_ported=_unmatched(theirs, set(pairs.values())),
        layers=rows,
        max_error=max((difference.maximum for difference in outputs), default=None),
        cosine=min((difference.cosine for difference in outputs), default=None),
    )


def _unmatched(layers: dict[str, Layer], paired: set[str]) -> list[str]:
    lone = [path for path, layer in layers.items() if path not in paired and layer["canonical"] == path]
    return [path for path in lone if not is_stock_inside(layers, path)]


def _culprit(port: Port, path: str, faults: list[Fault]) -> Culprit:
    layer, other = port.manifest["outline"]["layers"][path], port.pairing.layers.get(path)
    ported = port.subject.outline["layers"].get(other) if other is not None else None
    findings: dict[object, Finding] = {}
    for fault in faults:
        check = fault.finding.check
        # A wrong output has a wrong gradient too.
        if check != "gradient" or not findings.keys() & {"output", "shape", "crash", "nonfinite"}:
            findings.setdefault(
                check if fault.call else fault.finding.message, replace(fault.finding, layer=shown(path))
            )
    key = faults[0].child or faults[0].call or f"{path}#0"
    calls = [trace["calls"][key]["called_at"] for trace in port.manifest["plain"].values() if key in trace["calls"]]
    return Culprit(
        layer=shown(path),
        ported_layer=None if other is None else shown(other),
        type=layer["type"],
        findings=list(findings.values()),
        original_source=_sources(layer, calls[0] if calls else "", faults[0]),
        ported_source=_sources(ported, port.called_at.get(key, ""), faults[0]) if ported else [],
        advice=list(dict.fromkeys(_advice(port, path, ported, faults))),
    )


def _sources(layer: Layer, called_at: str, fault: Fault) -> list[str]:
    if fault.child:
        lines = [layer["code_at"] or layer["built_at"], called_at]
    else:
        lines = [layer["code_at"], layer["built_at"] or called_at]
    return list(dict.fromkeys(filter(None, lines)))


def _advice(port: Port, path: str, ported: Layer | None, faults: list[Fault]) -> Iterator[str]:
    outline = port.manifest["outline"]
    layer = outline["layers"][path]
    for title, value in layer["attributes"].items():
        other = ported["attributes"].get(title, value) if ported else value
        if not math.isclose(value, other, rel_tol=1e-6) and title != "dropout rate":
            yield f"Its {title} is {other:.4g} in the port and {value:.4g} in the original."
    if (row := row_of(layer)) and row.differs and not is_container(layer):
        yield f"{row.short_name}: {row.differs}"
    if ported and path in port.pairing.guessed:
        yield f"It was paired with the port's {ported['type']} by structure and order; --name-map can correct that."
    if guessed := [child for child in layer["children"] if child in port.pairing.guessed]:
        pairs = [f"{child}={port.pairing.layers[child]}" for child in guessed]
        yield f"These were paired by structure and order, which --name-map can correct: {_listed(pairs)}."
    if any("counterpart" in fault.finding.message for fault in faults) and layer["children"]:
        yield "Pair renamed weights with --name-map. For weights that are split or fused, give --ported-weights."
    if any(fault.call for fault in faults):
        yield from _about_own_code(port, path, faults[0])


def _about_own_code(port: Port, path: str, fault: Fault) -> Iterator[str]:
    layers, table = port.manifest["outline"]["layers"], load_table()
    children = layers[path]["children"]
    for child, reason in port.merged[fault.trace["mode"] if fault.trace else "eval"].items():
        if child in children:
            yield f"{child} counts as part of its code: {reason}."
    if lone := [child for child in children if child not in port.pairing.layers and layers[path]["code_at"]]:
        yield f"The port has no layer for {', '.join(lone[:_EXAMPLES])}, which counts as part of its code."
    if fault.trace and fault.call in fault.trace["calls"]:
        calls = fault.trace["calls"]
        for key in [key for key in calls[fault.call]["children"] if calls[key]["in_place"]][:1]:
            yield f"In the original, {layer_of(key)} changes its input in place; any later use of it sees the change."
    if layers[path]["code_at"] or is_container(layers[path]):
        used = [name for name in settings("verify")["suspects"] if name in port.judge.functions[path]]
        spaces = ("torch.nn.functional", "torch.Tensor", "torch")
        rows = (next((r for s in spaces if (r := table.member(s, name)) and r.differs), None) for name in used)
        yield from [f"It uses {row.short_name}: {row.differs}" for row in rows if row][:3]


def _warnings(port: Port, compares_initialization: bool) -> Iterator[Finding]:
    mine, theirs = port.manifest["outline"]["layers"], port.subject.outline["layers"]
    differing = {p for p, other in port.pairing.layers.items() if mine[p]["training"] != theirs[other]["training"]}
    for path in [path for path in mine if path in differing and differing.isdisjoint(ancestors(path))]:
        modes = ("eval", "training") if mine[path]["training"] else ("training", "eval")
        remedy = f"Call .set_train({'' if mine[path]['training'] else False}) where it is built."
        yield Finding(path, "mode", f"The port starts in {modes[0]} mode, the original in {modes[1]} mode. {remedy}")
    guilty = {fault.finding.layer for fault in port.judge.faults}
    yield from (
        warning for warning in port.judge.warnings if warning.check != "gradient" or warning.layer not in guilty
    )
    for path, reason in port.merged["eval"].items():
        if "same result" in reason:
            yield Finding(path, "pairing", f"It was checked as part of its parent: {reason}.")
    if compares_initialization:
        yield from port.weights.initialization_warnings()


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _EXAMPLES} more" if len(paths) > _EXAMPLES else ""
    return ", ".join(map(shown, paths[:_EXAMPLES])) + more


def _not_checked(port: Port, rows: list[LayerResult]) -> Iterator[str]:
    yield from port.manifest["skipped"]
    for reason, paths in port.judge.gaps.items():
        if paths:
            yield f"{reason}: {_listed(list(paths))}."
    if idle := [row.path for row in rows if row.status == "not called"]:
        yield f"The code of layers that this input never calls: {_listed(idle)}."
    if beyond := [row.path for row in rows if row.status == "not reached"]:
        yield f"Layers that the port did not reach: {_listed(beyond)}."
