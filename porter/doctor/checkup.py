"""The samples of many rows, on the installed MindSpore and its device."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from porter.doctor.examining import Examination, Examiner
from porter.doctor.graph_programs import compiled_programs_of
from porter.doctor.programs import Program, edge_programs_of, is_declared, programs_of
from porter.doctor.running import Trial
from porter.mapping import Row, Table
from porter.runtime.watching import Progress


@dataclass
class DoctorResult:
    mindspore: str
    torch: str
    device: str
    apis: int = 0
    programs: int = 0
    declared: int = 0  # edge cases that differ in the way that their rows declare
    problems: list[Trial] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # APIs with a sample that this PyTorch rejects
    untried: dict[str, str] = field(default_factory=dict)  # APIs of which it rejects every sample, with its error
    without_samples: list[str] = field(default_factory=list)
    compiled: bool = False  # the samples ran in graphs, and were held to the eager port
    eager_only: list[str] = field(default_factory=list)  # APIs with a sample that does not compile, as their rows say
    target: str = "portable"
    fall_back: list[str] = field(default_factory=list)  # APIs that do better in their portable form than in mint's
    fallback_file: str | None = None  # the mapping file that says so

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def failing_apis(self) -> list[str]:
        return list(dict.fromkeys(trial.program.api for trial in self.problems))

    def to_json(self) -> dict[str, object]:
        problems = [_problem_to_json(trial) for trial in self.problems]
        return {"schema_version": 1, "ok": self.ok, **vars(self), "problems": problems}


def _problem_to_json(trial: Trial) -> dict[str, str]:
    return {
        "api": trial.program.api,
        "spelling": trial.program.spelling,
        "verdict": trial.verdict,
        "detail": trial.detail,
        "sample": trial.program.body,
    }


def _is_known(trial: Trial) -> bool:
    return trial.verdict in ("differs", "fails") and is_declared(trial.program, raised=trial.verdict == "fails")


def _programs(table: Table, row: Row, compiled: bool) -> list[Program]:
    if compiled:
        return list(compiled_programs_of(table, row))
    return [*programs_of(table, row), *edge_programs_of(table, row)]


def check_rows(
    table: Table, rows: Iterable[Row], examination: Examination, progress: Progress | None, compiled: bool = False
) -> DoctorResult:
    ported = [row for row in rows if not (row.todo or row.namespace)]
    programs = [program for row in ported for program in _programs(table, row, compiled)]
    examiner = Examiner(table, programs, progress)
    installed = examiner.run(examination)

    result = DoctorResult(installed.mindspore, installed.torch, installed.device, compiled=compiled)
    sampled = {program.api for program in programs}
    result.without_samples = [row.name for row in ported if row.name not in sampled]
    result.apis = len(ported) - len(result.without_samples)
    tried = [trial for trial in examiner.trials if trial.verdict != "skipped"]
    result.programs = len(tried)
    failing = [trial for trial in tried if trial.verdict != "passes"]
    result.problems = [trial for trial in failing if not _is_known(trial)]
    result.declared = len(failing) - len(result.problems)
    if compiled:
        result.eager_only = list(dict.fromkeys(trial.program.api for trial in failing if _is_known(trial)))
    rejected = [trial for trial in examiner.trials if trial.verdict == "skipped" and not trial.program.derived]
    result.skipped = list(dict.fromkeys(trial.program.api for trial in rejected))
    tried_apis = {trial.program.api for trial in tried}
    result.untried = {trial.program.api: trial.detail for trial in rejected if trial.program.api not in tried_apis}
    return result
