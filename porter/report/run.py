"""What `migrate --run` has shown, in words for the terminal and the report."""

from collections.abc import Iterator

from porter.proving.result import DifferingLine, RunResult
from porter.report import replay, verify
from porter.report.checkpoint import checkpoint_summary
from porter.report.text import counted
from porter.verify.result import explain

_SHOWN_WARNINGS = 3


def verdict(run: RunResult) -> str:
    if run.ok:
        return f"The port does what the original does in `{run.command}`."
    first = run.replay.first_divergence
    if first and first.kind == "stopped":
        return f"The port stops at {run.first_line.place}." if run.first_line else f"The port stops: {first.message}."
    places = [f"in {layer}" for layer in guilty_layers(run)[:1]]
    if run.first_line:
        places.append(f"at {run.first_line.place}")
    if places:
        return f"The port differs from the original, first {' and '.join(places)}."
    return "The port is not proven." if run.replay.ok else "The port differs from the original."


def guilty_layers(run: RunResult) -> list[str]:
    """The first of each model."""
    return [
        f"{model.verification.first_divergence} of {model.title}"
        for model in run.models
        if model.verification and not model.verification.ok
    ]


def replay_headline(run: RunResult) -> str:
    if run.trains or not run.replay.ok:
        return replay.headline(run.replay)
    if run.first_line:
        return "The script does not train, and one of its values differs."
    return "The script does not train. The tensors in its variables agree, line by line."


def reach_summary(run: RunResult) -> str:
    reach = run.reach
    text = f"The run reached {reach.proved:,} of the {counted(reach.ported, 'ported line')}"
    if marks := len(reach.reached) + len(reach.unreached):
        text += f", and {len(reach.reached):,} of the {counted(marks, 'mark')}"
    return f"{text}."


def _line_text(title: str, line: DifferingLine) -> Iterator[str]:
    yield f"{title}, in step {line.step}: {line.message}"
    if line.original:
        yield f"  original  {line.original}"
    yield f"  port      {line.place}: {line.code}"


def run_lines(run: RunResult) -> Iterator[str]:
    yield from map(checkpoint_summary, run.checkpoints)
    yield from run.problems
    for model in run.models:
        if model.verification is None:
            yield f"{model.title} is not verified layer by layer. {model.problem}"
            continue
        yield f"{model.title}: {verify.headline(model.verification)}"
        for culprit in model.verification.guilty[:1]:
            yield from explain(culprit)
        yield from (f"warning: {one.layer}: {one.message}" for one in model.verification.warnings[:_SHOWN_WARNINGS])
    yield replay_headline(run)
    yield from (f"  {replay.describe(difference)}" for difference in run.replay.differences)
    yield from (f"note: {note}" for note in run.replay.notes)
    if run.first_line:
        yield from _line_text("The first line that differs", run.first_line)
    if run.stray_value:
        yield from _line_text("warning: the training agrees, but a value differs", run.stray_value)
    yield reach_summary(run)
