"""The doctor's result for a terminal."""

import textwrap

from porter.doctor.checkup import DoctorResult
from porter.doctor.running import Trial


def _describe(trial: Trial) -> str:
    line = f"{trial.program.api} {trial.verdict}: {trial.detail}"
    if trial.verdict in ("crashes", "hangs"):  # no error message says what it was given
        return f"{line}, in this sample:\n{textwrap.indent(trial.program.body.rstrip(), '    ')}"
    return line


def doctor_text(result: DoctorResult) -> str:
    first_trials = {trial.program.api: trial for trial in reversed(result.problems)}
    lines = [_describe(first_trials[api]) for api in result.failing_apis]
    lines += [f"{api} was not tried: its samples raise {reason}" for api, reason in result.untried.items()]
    passed = result.apis - len({*result.failing_apis, *result.untried, *result.eager_only})
    ported_for = " ported with --target ascend" if result.target == "ascend" else ""
    claim = "give the eager result in a graph" if result.compiled else f"match PyTorch {result.torch}"
    lines.append(
        f"{passed} of {result.apis} APIs {claim} on MindSpore {result.mindspore} "
        f"({result.device}), in {result.programs} programs{ported_for}."
    )
    if result.eager_only:
        lines.append(f"As their rows say, these do not always compile: {', '.join(result.eager_only)}")
    if result.skipped:
        lines.append(f"This PyTorch rejects a sample of: {', '.join(result.skipped)}")
    if result.without_samples:
        lines.append(f"{len(result.without_samples)} more have no sample that runs here; --json lists them.")
    if result.fall_back and result.fallback_file:
        lines.append(f"These do better in their portable form: {', '.join(result.fall_back)}")
        lines.append(f"Next: convert again with --mappings {result.fallback_file}, which falls back to it.")
    if set(result.failing_apis) - set(result.fall_back):
        lines.append("Next: verify the layers that use these, or override their rows with --mappings.")
    return "\n".join(lines)
