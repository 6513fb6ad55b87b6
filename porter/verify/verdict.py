"""From findings to the result: guilty layers in order, with their source lines and advice."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from porter.runtime.differences import Difference
from porter.runtime.inputs import input_text
from porter.runtime.outline import LayerRecord, ModelOutline, title_of
from porter.runtime.paths import ancestors, shown
from porter.verify.advice import advice, listed
from porter.verify.cuts import SAME_RESULT
from porter.verify.faults import Fault, moment_of
from porter.verify.layer_rows import layer_results
from porter.verify.port import PortUnderTest
from porter.verify.records import ROOT_CALL, call_key, layer_of
from porter.verify.result import Culprit, LayerFinding, LayerResult, VerifyResult
from porter.verify.weight_checks import initialization_warnings

# Causes before their effects. Any other check comes after these.
_GRAVITY = ("crash", "structure", "weights", "shape", "dtype", "nonfinite", "dropout", "output", "trainable", "buffer")
_SPOIL_GRADIENTS = {"output", "shape", "crash", "nonfinite"}


def conclude(port: PortUnderTest) -> VerifyResult:
    recording, guilty = port.recording, faults_by_layer(port)
    rows = list(layer_results(port, guilty))
    outputs = _output_differences(port)
    return VerifyResult(
        original=recording.model,
        ported=title_of(port.spec.model),
        inputs=[input_text(tensor.shape, tensor.dtype) for tensor in recording.inputs],
        weights=recording.weights_from,
        guilty=[_culprit(port, path, faults) for path, faults in guilty.items()],
        warnings=[replace(warning, layer=shown(warning.layer)) for warning in dict.fromkeys(_warnings(port))],
        not_checked=list(dict.fromkeys(_not_checked(port, rows))),
        unmatched_original=_unmatched(recording.outline, port.pairs.layers.keys()),
        unmatched_ported=_unmatched(port.live.outline, set(port.pairs.layers.values())),
        layers=rows,
        max_error=max((difference.maximum for difference in outputs), default=None),
        cosine=min((difference.cosine for difference in outputs), default=None),
    )


def faults_by_layer(port: PortUnderTest) -> dict[str, list[Fault]]:
    """Layers in the order of execution, and each layer's gravest fault first."""
    grouped: dict[str, list[Fault]] = defaultdict(list)
    for fault in sorted(port.judge.faults, key=lambda fault: _moment(port, fault)):
        grouped[fault.finding.layer].append(fault)
    return {path: sorted(faults, key=_gravity) for path, faults in grouped.items()}


def _shown_in(fault: Fault) -> str:
    """The call at whose border the fault shows."""
    return fault.child or fault.call or call_key(fault.finding.layer)


def _moment(port: PortUnderTest, fault: Fault) -> float:
    key = _shown_in(fault)
    for candidate in (key, *map(call_key, ancestors(layer_of(key)))):  # a layer never called counts with its parent
        for trace in port.recording.plain.values():
            if candidate in trace.calls:
                return moment_of(trace, candidate, at_entry=fault.child is not None)
    return math.inf


def _gravity(fault: Fault) -> tuple[bool, int]:
    check = fault.finding.check
    return fault.finding.mode == "train", _GRAVITY.index(check) if check in _GRAVITY else len(_GRAVITY)


def _output_differences(port: PortUnderTest) -> list[Difference]:
    """Of the uncut model in eval mode."""
    outcome = port.surveys["eval"].outcomes.get(ROOT_CALL)
    if outcome is None:
        return []
    differences = [seen.difference for seen in outcome.observations if seen.about == ROOT_CALL]
    return [difference for difference in differences if difference and math.isfinite(difference.error)]


def _unmatched(outline: ModelOutline, paired: Collection[str]) -> list[str]:
    return [
        path for path in outline.distinct_layers() if path not in paired and not outline.is_inside_stock_layer(path)
    ]


def _culprit(port: PortUnderTest, path: str, faults: list[Fault]) -> Culprit:
    layer, gravest = port.recording.outline.layers[path], faults[0]
    key = _shown_in(gravest)
    called_at = next((trace.calls[key].called_at for trace in port.recording.plain.values() if key in trace.calls), "")
    culprit = Culprit(shown(path), None, layer.type, _distinct_findings(faults), _sources(layer, called_at, gravest))
    ported = None
    if (partner := port.pairs.layers.get(path)) is not None:
        ported = port.live.outline.layers[partner]
        culprit.ported_layer = shown(partner)
        culprit.ported_source = _sources(ported, port.called_at.get(key, ""), gravest)
    culprit.advice = list(dict.fromkeys(advice(port, path, ported, faults)))
    return culprit


def _distinct_findings(faults: list[Fault]) -> list[LayerFinding]:
    """The runs give one finding for each check; what was found without running is all listed."""
    findings: dict[str, LayerFinding] = {}
    for fault in faults:
        finding = fault.finding
        if finding.check == "gradient" and not _SPOIL_GRADIENTS.isdisjoint(findings):
            continue
        subject = finding.check if fault.call else finding.message
        findings.setdefault(subject, replace(finding, layer=shown(finding.layer)))
    return list(findings.values())


def _sources(layer: LayerRecord, called_at: str, fault: Fault) -> list[str]:
    if fault.child:
        lines = [layer.code_at or layer.built_at, called_at]
    else:
        lines = [layer.code_at, layer.built_at or called_at]
    return list(dict.fromkeys(filter(None, lines)))


def _warnings(port: PortUnderTest) -> Iterator[LayerFinding]:
    yield from _other_modes(port)
    guilty = port.judge.guilty_layers()
    for warning in port.judge.warnings:
        if warning.check != "gradient" or warning.layer not in guilty:
            yield warning
    for path, reason in port.surveys["eval"].merged.items():
        if reason.endswith(SAME_RESULT):
            yield LayerFinding(path, "pairing", f"It was checked as part of its parent: {reason}.")
    if not port.spec.keep_weights:
        yield from initialization_warnings(port.weight_pairs)


def _other_modes(port: PortUnderTest) -> Iterator[LayerFinding]:
    """For the outermost layers that start in another mode."""
    original, ported = port.recording.outline.layers, port.live.outline.layers
    pairs = port.pairs.layers.items()
    differing = {path for path, partner in pairs if original[path].training != ported[partner].training}
    for path, layer in original.items():
        if path not in differing or not differing.isdisjoint(ancestors(path)):
            continue
        if layer.training:
            message = "The port starts in eval mode, the original in training mode. Call .set_train()"
        else:
            message = "The port starts in training mode, the original in eval mode. Call .set_train(False)"
        yield LayerFinding(path, "mode", f"{message} where it is built.")


def _not_checked(port: PortUnderTest, rows: list[LayerResult]) -> Iterator[str]:
    yield from port.recording.skipped
    for what, paths in port.judge.unchecked.items():
        yield f"{what}: {listed(paths)}."
    if idle := [row.path for row in rows if row.status == "not called"]:
        yield f"The code of layers that this input never calls: {listed(idle)}."
    if beyond := [row.path for row in rows if row.status == "not reached"]:
        yield f"Layers that the port did not reach: {listed(beyond)}."
