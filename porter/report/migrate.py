"""What a migration did, and what to do next: as JSON, for the terminal and as one HTML page."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from porter.checkpoint import CheckpointResult
from porter.findings import Finding
from porter.project.result import ConvertResult
from porter.proving.result import RunResult
from porter.report import replay, verify
from porter.report.checkpoint import checkpoint_summary
from porter.report.convert import convert_text, summary_lines
from porter.report.convert_html import convert_context
from porter.report.html import render
from porter.report.run import guilty_layers, reach_summary, replay_headline, run_lines, verdict
from porter.report.text import counted, printable
from porter.verify import VerifyResult
from porter.verify.result import explain

REPORT_HTML, REPORT_JSON = "porter-report.html", "porter-report.json"
_FINDINGS_IN_TERMINAL = 10
_WARNINGS_IN_TERMINAL = 3
_AGAIN = "then run this command again; your edits are kept."


@dataclass
class MigrateResult:
    """`stopped` says why the port could not be loaded or verified, if so.

    After a `run` with several models, `model`, `weights` and `verification` are of the first that needs a person.
    """

    code: ConvertResult
    model: str | None
    ported_model: str | None = None
    weights: CheckpointResult | None = None
    verification: VerifyResult | None = None
    stopped: str = ""
    run: RunResult | None = None

    @staticmethod
    def of_run(code: ConvertResult, run: RunResult) -> "MigrateResult":
        result = MigrateResult(code, None, run=run)
        result.weights = min(run.checkpoints, key=lambda account: account.ok, default=None)
        if model := min(run.models, key=lambda model: (model.ok, model.verification is None), default=None):
            result.model, result.verification = model.title, model.verification
            result.stopped = model.problem if model.is_ports_fault else ""
        return result

    @property
    def ok(self) -> bool:
        """After a run: the port did all of it alike. Otherwise: nothing needs a person."""
        if self.run:
            return self.run.ok
        return not self.stopped and all(part.ok for part in (self.code, self.weights, self.verification) if part)

    @property
    def first_divergence(self) -> str | None:
        """A layer's path; or, where all layers are right, the port's `file:line`."""
        if self.verification and not self.verification.ok:
            return self.verification.first_divergence
        return self.run.first_line.place if self.run and self.run.first_line else None

    @property
    def report(self) -> Path:
        return self.code.output_root / REPORT_HTML

    def to_json(self) -> dict[str, Any]:
        parts = {"code": self.code, "weights": self.weights, "verification": self.verification, "run": self.run}
        return {
            "schema_version": 1,
            "ok": self.ok,
            "first_divergence": self.first_divergence,
            "model": self.model,
            "stopped": self.stopped or None,
            "report": str(self.report),
            "next_steps": next_steps(self),
        } | {name: part.to_json() if part else None for name, part in parts.items()}


def next_steps(result: MigrateResult) -> list[str]:
    """Code stands between backticks."""
    steps = list(_steps_after_run(result.run) if result.run else _steps_without_run(result))
    for account in _checkpoints(result):
        if not account.ok:
            steps += account.next_steps or account.warnings
        if account.written and not result.stopped:
            steps.append(f"Load the weights: `net.load_state_dict(mindspore.load_checkpoint({account.target!r}))`")
    if result.ok and (result.verification or result.run):
        is_for_ascend = result.code.target == "ascend" and result.code.source.is_dir()
        subject = result.code.output if is_for_ascend else result.code.source  # a port knows its target
        doctor = f"porter doctor {shlex.quote(str(subject))}"
        steps.append(f"On your own device, check the APIs in use: `{doctor}`")
    return steps


def _checkpoints(result: MigrateResult) -> list[CheckpointResult]:
    if result.run:
        return result.run.checkpoints
    return [result.weights] if result.weights else []


def _steps_without_run(result: MigrateResult) -> Iterator[str]:
    counts = result.code.counts
    if counts["error"]:
        yield f"Look at the {counted(counts['error'], 'error')}: those files are not ported as they should be."
    if marks := counts["todo"] + counts["check"]:
        yield f"Work through the {counted(marks, 'mark')} in the port: search for `# porter:`."
    if result.stopped:
        yield f"Make the port build, {_AGAIN}"
        if _names_torch(result):
            yield "If the model expression names PyTorch, give MindSpore's with `--ported-model`."
    if result.verification and not result.verification.ok:
        yield f"Fix {result.verification.first_divergence} in the port, {_AGAIN}"
    if result.model is None:
        yield 'Prove the port: run this command again with `--run "train.py ARGS"`, or with `--model` and `--input`.'


def _steps_after_run(run: RunResult) -> Iterator[str]:
    if run.errors:
        yield f"Look at the {counted(len(run.errors), 'error')} in files that the run uses."
    places = guilty_layers(run) + ([f"`{run.first_line.place}`"] if run.first_line else [])
    if places:
        yield f"Fix {' and '.join(places)} in the port, {_AGAIN}"
    elif not run.ok and not run.errors:
        yield f"Fix what the report shows, {_AGAIN}"
    if run.stray_value:
        yield f"Look at `{run.stray_value.place}`: {run.stray_value.message}."
    if marks := len(run.reach.reached) - len(run.errors):
        yield f"Read the {counted(marks, 'mark')} that the run reached: search for `# porter:`."
    if run.ok and (idle := run.reach.ported - run.reach.proved):
        among = f" and {counted(len(run.reach.unreached), 'mark')}" if run.reach.unreached else ""
        yield f"Prove the other {counted(idle, 'ported line')}{among} with more `--steps`, or another `--run`."


def _names_torch(result: MigrateResult) -> bool:
    expression = (result.ported_model or "").rpartition(".py:")[2]
    return any(prefix in expression for prefix in ("torch.", "nn.", "F."))


def _gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: ("error", "todo", "check").index(finding.level))


def migrate_text(result: MigrateResult) -> str:
    ending = [f"Report: {result.report}", "", "Next:", *(f"- {step}" for step in next_steps(result))]
    if result.run:
        lines = [*_reached_lines(result.run), *summary_lines(result.code), *run_lines(result.run)]
        return "\n".join(map(printable, [*lines, "", verdict(result.run), *ending]))
    lines = [*_proof_lines(result), *ending]
    return "\n".join([convert_text(result.code, _FINDINGS_IN_TERMINAL), *map(printable, lines)])


def _reached_lines(run: RunResult) -> Iterator[str]:
    findings = _gravest_first(run.reach.reached)
    yield from map(str, findings[:_FINDINGS_IN_TERMINAL])
    if others := findings[_FINDINGS_IN_TERMINAL:]:
        yield f"… and {len(others)} more that the run reached"
    if findings:
        yield ""


def _proof_lines(result: MigrateResult) -> Iterator[str]:
    if result.weights:
        yield checkpoint_summary(result.weights)
    if result.stopped:
        yield f"The port is not verified. {result.stopped}"
    if result.verification:
        yield verify.headline(result.verification)
        for culprit in result.verification.guilty[:1]:
            yield from explain(culprit)
        yield from (f"warning: {warning.message}" for warning in result.verification.warnings[:_WARNINGS_IN_TERMINAL])


def migrate_html(result: MigrateResult) -> str:
    context: dict[str, Any] = {"result": result, "run": result.run}
    context |= {"steps": next_steps(result), "checkpoints": _checkpoints(result)}
    proofs = [result.verification] if result.verification else []
    if run := result.run:
        proofs = [model.verification for model in sorted(run.models, key=lambda one: one.ok) if model.verification]
        context |= replay.section_context(run.replay, replay_headline(run))
        context |= {"verdict": verdict(run), "reach_summary": reach_summary(run), "gravest_first": _gravest_first}
    suffixes = [f"-{number}" if number else "" for number in range(len(proofs))]
    sections = [verify.section_context(*pair)["verification"] for pair in zip(proofs, suffixes, strict=True)]
    return render("migrate.html.j2", verifications=sections, **context, **convert_context(result.code))
