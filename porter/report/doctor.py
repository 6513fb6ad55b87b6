"""The doctor's result for a terminal."""

from porter.doctor.checkup import DoctorResult


def doctor_text(result: DoctorResult) -> str:
    first_trials = {trial.program.api: trial for trial in reversed(result.problems)}
    lines = [f"{api} {first_trials[api].verdict}: {first_trials[api].detail}" for api in result.failing_apis]
    passed = result.apis - len(result.failing_apis)
    lines.append(
        f"{passed} of {result.apis} APIs match PyTorch {result.torch} on MindSpore {result.mindspore} "
        f"({result.device}), in {result.programs} programs."
    )
    if result.skipped:
        lines.append(f"This PyTorch rejects a sample of: {', '.join(result.skipped)}")
    if result.without_samples:
        lines.append(f"{len(result.without_samples)} more have no sample that runs here; --json lists them.")
    if result.problems:
        lines.append("Next: verify the layers that use these, or override their rows with --mappings.")
    return "\n".join(lines)
