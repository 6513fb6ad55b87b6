"""Starting one script under a replay's hooks, and collecting what it wrote."""

import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from porter.errors import PorterError
from porter.replay.records import Job, Step, read_record, write_record
from porter.replay.user_files import restore_files

# Compiled code would hide the calls that a replay watches.
_ENVIRONMENT = {"MS_JIT": "0", "TORCHDYNAMO_DISABLE": "1", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
_SHOWN_LINES = 25


@dataclass
class Run:
    steps: list[Step]
    failure: str
    output: str


def run_script(job: Job, python: str, cwd: Path, timeout: float, progress: Callable[[int], None]) -> Run:
    """`timeout` is the longest wait for the next step."""
    job.folder.mkdir()
    write_record(job.folder / "job", job)
    try:
        stop = _execute(job.folder, python, cwd, timeout, progress)
    finally:
        restore_files(job.folder)
    steps = [read_record(job.folder / f"step-{number + 1}") for number in range(_steps_done(job.folder))]
    lines = (job.folder / "output").read_text(encoding="utf-8", errors="replace").splitlines()[-_SHOWN_LINES:]
    failure = read_record(job.folder / "failure")
    failure = "" if len(steps) == job.steps else stop if failure is None else failure
    return Run(steps, failure, "\n".join(lines))


def _steps_done(folder: Path) -> int:
    return len(list(folder.glob("step-*")))


def _execute(folder: Path, python: str, cwd: Path, timeout: float, progress: Callable[[int], None]) -> str:
    """Returns how the process ended, for the case that it could not say so itself."""
    command = [python, str(Path(__file__).with_name("worker.py")), str(folder / "job")]
    environment = {"PYTHONHASHSEED": "0", **os.environ, **_ENVIRONMENT}
    with (folder / "output").open("wb") as output:
        try:
            process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=output, stderr=subprocess.STDOUT)
        except OSError as error:
            raise PorterError(f"Cannot run {python}: {error.strerror}.", "Give the path of a Python.") from error
    try:
        done, waited = 0, 0.0
        while waited < timeout:
            with suppress(subprocess.TimeoutExpired):
                return f"its process ended with status {process.wait(0.25)}"
            done, waited = (now, 0.0) if (now := _steps_done(folder)) > done else (done, waited + 0.25)
            progress(done)
        return f"it took no step for {timeout:g} seconds (--timeout)"
    finally:
        process.kill()
        process.wait()
