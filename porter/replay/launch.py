"""Starting one script under a replay's hooks, and collecting what it wrote."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from porter.replay.records import RunOrder, StepRecord
from porter.replay.user_files import restore_files
from porter.replay.worker import ScriptJob
from porter.runtime.exchange import read_record
from porter.runtime.watching import Patience, ScriptSetting, Stopped, run_watched

_ENVIRONMENT = {
    "MS_JIT": "0",  # compiled code would hide the calls that a replay watches
    "TORCHDYNAMO_DISABLE": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
}
_SHOWN_LINES = 25  # enough for a traceback


@dataclass
class ScriptRun:
    steps: list[StepRecord]
    failure: str
    output: str  # its last lines


def run_script(order: RunOrder, python: str, cwd: Path, timeout: float, progress: Callable[[int], None]) -> ScriptRun:
    """`timeout` is the longest wait for the next step."""
    order.folder.mkdir()
    # With one hash seed, both scripts go through their sets in the same order.
    environment = {**_ENVIRONMENT, "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0")}
    setting = ScriptSetting(python, cwd, order.folder / "output", environment)
    try:
        failure = run_watched(ScriptJob(order), Patience(timeout, timeout), lambda at: progress(at.done), setting)
    except Stopped as stop:
        is_hang = stop.how == "hang"
        failure = f"it took no step for {timeout:g} seconds (--timeout)" if is_hang else f"it {stop.what}"
    finally:
        restore_files(order.folder)
    count = len(list(order.folder.glob("step-*")))
    steps = [read_record(order.folder / f"step-{number + 1}") for number in range(count)]
    lines = setting.output.read_text(encoding="utf-8", errors="replace").splitlines()[-_SHOWN_LINES:]
    return ScriptRun(steps, "" if count == order.steps else failure, "\n".join(lines))
