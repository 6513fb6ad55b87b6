"""The samples of many rows, on the installed MindSpore and its device."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from porter.doctor.programs import programs_of
from porter.doctor.running import Trial, run_programs
from porter.errors import PorterError
from porter.mapping import Row, Table

_BATCH = 200


@dataclass
class DoctorResult:
    mindspore: str
    torch: str
    device: str
    apis: int = 0
    programs: int = 0
    problems: list[Trial] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # APIs with a sample that this PyTorch rejects
    without_samples: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def failing_apis(self) -> list[str]:
        return list(dict.fromkeys(trial.program.api for trial in self.problems))

    def to_json(self) -> dict[str, Any]:
        problems = [
            {"api": t.program.api, "spelling": t.program.spelling, "verdict": t.verdict, "detail": t.detail}
            | {"sample": t.program.body}
            for t in self.problems
        ]
        return {"schema_version": 1, "ok": self.ok} | vars(self) | {"problems": problems}


def _select_device(device: str | None) -> DoctorResult:
    import mindspore as ms
    import torch

    try:
        if device:
            ms.set_device(device)
        ms.ops.ones(1).asnumpy()
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise PorterError(f"MindSpore cannot use that device: {cause}", "Give CPU, GPU or Ascend.") from error
    return DoctorResult(ms.__version__, str(torch.__version__), ms.get_context("device_target"))


def check_rows(
    table: Table, rows: Iterable[Row], device: str | None, progress: Callable[[str, int, int], None] | None
) -> DoctorResult:
    result = _select_device(device)
    ported = [row for row in rows if not (row.todo or row.namespace)]
    result.without_samples = [row.name for row in ported if not row.samples]
    result.apis = len(ported) - len(result.without_samples)
    programs = [program for row in ported for program in programs_of(table, row)]
    for start in range(0, len(programs), _BATCH):
        for done, trial in enumerate(run_programs(table, programs[start : start + _BATCH]), start + 1):
            if trial.verdict != "skipped":
                result.programs += 1
                result.problems += [trial] if trial.verdict != "passes" else []
            elif not trial.program.derived and trial.program.api not in result.skipped:
                result.skipped.append(trial.program.api)
            if progress:
                progress(trial.program.api, done, len(programs))
    return result
