"""Running one script under a replay's hooks, in the process that was started for it."""

import runpy
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

from porter.replay.patching import Patcher
from porter.replay.records import RunOrder
from porter.replay.session import Finished, Session
from porter.replay.state import RunState
from porter.runtime.adapters import adapter_named
from porter.runtime.failures import one_line
from porter.runtime.watching import Monitor


@dataclass(frozen=True)
class ScriptJob:
    order: RunOrder

    def run(self, monitor: Monitor) -> str:
        """Returns what the script raised."""
        monitor.begin(self.order.role, "training", self.order.steps)
        session = self._hooked_session(monitor)
        sys.argv = [str(self.order.script), *self.order.arguments]
        sys.path.insert(0, str(self.order.script.parent))
        try:
            _run_as_main(self.order.script)
            session.close_hand_step()
        except Finished:
            pass
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            return one_line(error) + _place(error, self.order.script.parent)
        return ""

    def _hooked_session(self, monitor: Monitor) -> Session:
        adapter = adapter_named("mindspore" if self.order.role == "port" else "torch")
        if adapter.framework == "mindspore":
            from porter.replay.hooks.mindspore import install
        else:
            from porter.replay.hooks.pytorch import install
        session = Session(RunState(self.order, adapter, Patcher(adapter.framework)), monitor)
        install(session)
        return session


def _run_as_main(script: Path) -> None:
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise


def _place(error: BaseException, folder: Path) -> str:
    """The innermost line of the script's own files."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(str(folder)) and "ms_compat" not in frame.filename:
            return f" ({Path(frame.filename).name}:{frame.lineno})"
    return ""
