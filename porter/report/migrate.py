"""What a migration did, and what to do next: as JSON, for the terminal and as one HTML page."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from porter.checkpoint import CheckpointResult
from porter.project.result import ConvertResult
from porter.report.checkpoint import checkpoint_summary
from porter.report.convert import convert_text
from porter.report.convert_html import convert_context
from porter.report.html import render
from porter.report.text import counted, printable
from porter.report.verify import headline, section_context
from porter.verify import VerifyResult
from porter.verify.result import explain

REPORT_HTML, REPORT_JSON = "porter-report.html", "porter-report.json"
_FINDINGS_IN_TERMINAL = 10


@dataclass
class MigrateResult:
    """`stopped` says why the port could not be loaded or verified, if so."""

    code: ConvertResult
    model: str | None
    ported_model: str | None = None
    weights: CheckpointResult | None = None
    verification: VerifyResult | None = None
    stopped: str = ""

    @property
    def ok(self) -> bool:
        """Nothing needs a person."""
        return not self.stopped and all(part.ok for part in (self.code, self.weights, self.verification) if part)

    @property
    def report(self) -> Path:
        return self.code.output_root / REPORT_HTML

    def to_json(self) -> dict[str, Any]:
        parts = {"code": self.code, "weights": self.weights, "verification": self.verification}
        return {
            "schema_version": 1,
            "ok": self.ok,
            "first_divergence": self.verification.first_divergence if self.verification else None,
            "model": self.model,
            "stopped": self.stopped or None,
            "report": str(self.report),
            "next_steps": next_steps(self),
        } | {name: part.to_json() if part else None for name, part in parts.items()}


def next_steps(result: MigrateResult) -> list[str]:
    steps, counts = [], result.code.counts
    if counts["error"]:
        steps.append(f"Look at the {counted(counts['error'], 'error')}: those files are not ported as they should be.")
    if marks := counts["todo"] + counts["check"]:
        steps.append(f"Work through the {counted(marks, 'mark')} in the port: search for `# porter:`.")
    if result.stopped:
        steps.append("Make the port build, then run this command again; your edits are kept.")
        steps += ["If the model expression names PyTorch, give MindSpore's with --ported-model."] * _names_torch(result)
    if result.verification and not result.verification.ok:
        layer = result.verification.first_divergence
        steps.append(f"Fix {layer} in the port, then run this command again; your edits are kept.")
    if result.weights and not result.weights.ok:
        steps += result.weights.next_steps or result.weights.warnings
    if result.model is None:
        steps.append("Prove the port: run this command again with --model and --input.")
    if result.weights and result.weights.written and not result.stopped:
        steps.append(f"Load the weights: net.load_state_dict(mindspore.load_checkpoint({result.weights.target!r}))")
    if result.ok and result.verification:
        steps.append(f"On your own device, check the APIs in use: porter doctor {shlex.quote(str(result.code.source))}")
    return steps


def _names_torch(result: MigrateResult) -> bool:
    expression = (result.ported_model or "").rpartition(".py:")[2]
    return any(prefix in expression for prefix in ("torch.", "nn.", "F."))


def migrate_text(result: MigrateResult) -> str:
    lines = []
    if result.weights:
        lines += checkpoint_summary(result.weights).splitlines()
    if result.stopped:
        lines.append(f"The port is not verified. {result.stopped}")
    if result.verification:
        lines.append(headline(result.verification))
        lines += [line for culprit in result.verification.guilty[:1] for line in explain(culprit)]
        lines += [f"warning: {warning.message}" for warning in result.verification.warnings[:3]]
    lines += [f"Report: {result.report}", "", "Next:", *(f"- {step}" for step in next_steps(result))]
    return "\n".join([convert_text(result.code, _FINDINGS_IN_TERMINAL), *map(printable, lines)])


def migrate_html(result: MigrateResult) -> str:
    proof = section_context(result.verification) if result.verification else {}
    steps = next_steps(result)
    return render(
        "migrate.html.j2", result=result, steps=steps, weights=result.weights, **convert_context(result.code), **proof
    )
