"""Running one script under a replay's hooks, in the process that was started for it."""

import os
import runpy
import struct
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

from porter.replay.patching import Patcher
from porter.replay.records import RunOrder, Script
from porter.replay.session import Finished, Observer, Session
from porter.replay.state import RunState
from porter.runtime.adapters import adapter_named
from porter.runtime.exchange import write_record
from porter.runtime.failures import is_users_file, one_line, user_line
from porter.runtime.watching import Monitor

_TERMINAL_SIZE = 24, 80
_ENDS_OF_INPUT = b"\x04" * 256  # each answers one read


@dataclass(frozen=True)
class ScriptJob:
    order: RunOrder
    observers: tuple[Observer, ...]

    def run(self, monitor: Monitor) -> None:
        monitor.begin(self.order.role, "training", self.order.steps)
        session = self._hooked_session(monitor)
        _set_up_interpreter(self.order)
        _give_a_terminal()
        for observer in self.observers:
            observer.start(session)
        failure = ""
        try:
            _run_as_main(self.order.script)
            session.close_script()
        except Finished:
            pass
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            failure = one_line(error) + _place(error, self.order.script)
            write_record(self.order.folder / "raised-at", user_line(error))
        session.conclude(failure)

    def _hooked_session(self, monitor: Monitor) -> Session:
        adapter = adapter_named("mindspore" if self.order.role == "port" else "torch")
        if adapter.framework == "mindspore":
            from porter.replay.hooks.mindspore import install
        else:
            from porter.replay.hooks.pytorch import install
        session = Session(RunState(self.order, adapter, Patcher(adapter.framework)), monitor, self.observers)
        install(session)
        return session


def _set_up_interpreter(order: RunOrder) -> None:
    script = order.script
    os.environ["MS_JIT"] = "1" if order.compiled else "0"  # a graph hides some of the calls that a replay watches
    sys.argv = [str(script.path), *order.arguments]
    if script.stage:
        script.stage.guard()
        sys.argv = list(map(script.stage.staged, sys.argv))
        # The project may be installed in place.
        sys.path[:] = [script.stage.staged(entry) if is_users_file(entry) else entry for entry in sys.path]
    sys.path.insert(0, str(_import_root(script)))


def _give_a_terminal() -> None:
    """As its input, since some scripts ask `stty` for the width of a progress bar. A prompt gets no answer."""
    if sys.platform == "win32":
        return
    import fcntl
    import termios

    keyboard, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", *_TERMINAL_SIZE, 0, 0))
    os.write(keyboard, _ENDS_OF_INPUT)
    os.dup2(terminal, 0)


def _import_root(script: Script) -> Path:
    if not script.module:
        return script.path.parent
    depth = script.module.count(".") + (script.path.name == "__main__.py")
    return script.path.parents[depth]


def _run_as_main(script: Script) -> None:
    try:
        if script.module:
            runpy.run_module(script.module, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(str(script.path), run_name="__main__")
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise


def _place(error: BaseException, script: Script) -> str:
    """The innermost line of the script's own files."""
    folder = script.stage.root if script.stage else script.path.parent
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(str(folder)) and "ms_compat" not in frame.filename:
            return f" ({Path(frame.filename).name}:{frame.lineno})"
    return ""
