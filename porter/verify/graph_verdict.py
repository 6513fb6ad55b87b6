"""`verify --compiled`: what the port does in graphs, added to the result of its eager verification."""

from collections.abc import Mapping

from porter.runtime.layers import evaluating
from porter.runtime.outline import LiveModel
from porter.runtime.paths import ROOT, ancestors, shown
from porter.runtime.sites import first_line_of
from porter.runtime.tensors import Nested
from porter.runtime.watching import Monitor
from porter.verify.port import PortSpec
from porter.verify.result import Culprit, GraphForm, GraphOutcome, LayerFinding, VerifyResult

_FORMS: dict[GraphForm, str] = {"jit": "Under ms.jit", "mindir": "Exported", "gradients": "In a compiled backward pass"}
_ADVICE = "It is right eagerly. docs/compiling.md lists what a graph cannot do, and what to write instead."


def add_graph_findings(
    result: VerifyResult,
    port: LiveModel,
    arguments: tuple[list[Nested], dict[str, Nested]],
    spec: PortSpec,
    monitor: Monitor,
) -> None:
    from porter.verify.compiled import CopiedCall, GraphCheck

    if not result.ok:
        result.not_checked.append("The compiled port, since the eager one differs.")
        return
    originals = {layer.ported_path: layer.path for layer in result.layers}
    with evaluating(port.model, result.ported):
        for form in _FORMS:
            outcome = GraphCheck(form, spec.tolerances, monitor).run(CopiedCall(ROOT, port.model, *arguments))
            _add(result, outcome, port, originals)
    result.not_checked.append("Training mode in a graph; `porter replay --compiled` runs that.")


def _add(result: VerifyResult, outcome: GraphOutcome, port: LiveModel, originals: Mapping[str | None, str]) -> None:
    result.compiled.append(outcome)
    if outcome.status == "random":
        result.not_checked.append(f"{_FORMS[outcome.form]}, the values, which are random.")
    if outcome.layer is None:
        return
    path, outcome.layer = outcome.layer, shown(outcome.layer)
    paired = (originals[shown(one)] for one in (path, *ancestors(path)) if shown(one) in originals)
    layer = next(paired, shown(ROOT))
    verb = "differs from the eager port" if outcome.status == "differs" else "raises"
    finding = LayerFinding(layer, "compiled", f"{_FORMS[outcome.form]} it {verb}: {outcome.message}", "eval")
    known = next((culprit for culprit in result.guilty if culprit.layer == layer), None)
    if known:
        known.findings.append(finding)
        return
    source = outcome.source or first_line_of(type(port.layers[path]).construct)
    kind = type(port.layers[path]).__name__
    result.guilty.append(Culprit(layer, outcome.layer, kind, [finding], [], [source] if source else [], [_ADVICE]))
    for row in result.layers:
        if row.path == layer:
            row.status = "guilty"
