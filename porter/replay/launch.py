"""Starting one script under a replay's hooks, and collecting what it wrote."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from porter.replay.records import RunOrder, StepRecord
from porter.replay.session import Observer
from porter.replay.user_files import restore_files
from porter.replay.worker import ScriptJob
from porter.runtime.exchange import read_record
from porter.runtime.watching import Patience, Position, ScriptSetting, Stopped, run_watched

_ENVIRONMENT = {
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
    raised_at: str | None  # as `file:line: code`
    stop: Stopped | None  # the process died or hung, in the script or in an observer


def run_script(
    order: RunOrder, observers: Sequence[Observer], timeout: float, listener: Callable[[Position], None]
) -> ScriptRun:
    """`timeout` is the longest wait for the next step."""
    script, stop = order.script, None
    order.folder.mkdir()
    if script.stage:
        script.stage.build()
    setting = ScriptSetting(script.python, script.cwd, order.folder / "output", _environment(order))
    try:
        run_watched(ScriptJob(order, tuple(observers)), Patience(timeout, timeout), listener, setting)
    except Stopped as stopped:
        stop = None if (order.folder / "concluded").exists() else stopped
    finally:
        restore_files(order.folder)
    failure = read_record(order.folder / "ending")
    if failure is None and stop:
        failure = f"it took no step for {timeout:g} seconds (--timeout)" if stop.how == "hang" else f"it {stop.what}"
    count = len(list(order.folder.glob("step-*")))
    steps = [read_record(order.folder / f"step-{number + 1}") for number in range(count)]
    lines = setting.output.read_text(encoding="utf-8", errors="replace").splitlines()[-_SHOWN_LINES:]
    run = ScriptRun(steps, failure, "\n".join(lines), read_record(order.folder / "raised-at"), stop)
    if count == order.steps:
        run.failure = ""
    if script.stage:
        run.failure, run.output = script.stage.unstaged(run.failure), script.stage.unstaged(run.output)
    return run


def _environment(order: RunOrder) -> dict[str, str]:
    # With one hash seed, both scripts go through their sets in the same order.
    return {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"), **order.script.environment, **_ENVIRONMENT}
