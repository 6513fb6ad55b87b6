"""Running a job in a process of its own, so that a model which hangs or kills the process can be named."""

import json
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol, TypeVar, cast

from porter.errors import PorterError
from porter.runtime.exchange import read_record, write_record

Progress = Callable[[str, int, int], None]  # is given a stage, the steps done, and their total
Answer = TypeVar("Answer", covariant=True)

_STATUS_BYTES = 16384
_LONGEST_ITEM = 1000  # characters; with JSON's escapes, that still fits into the status
_POLL_SECONDS = 0.05


@dataclass
class Position:
    """Where a job is."""

    side: str = "porter"  # whose code is running: "original", "port" or "porter"
    stage: str = "starting"
    item: str | None = None  # a layer, sample or step; None while the job imports and builds
    done: int = 0
    total: int = 0
    moves: int = 0  # tells one visit of an item from the next


class Monitor:
    """A job tells it where it is, for a progress bar and for whoever watches for a hang."""

    def __init__(self, listener: Callable[[Position], None] | None = None) -> None:
        self._listener = listener
        self._position = Position()

    def begin(self, side: str, stage: str, total: int = 0, done: int = 0) -> None:
        self._position = Position(side, stage, None, done, total, self._position.moves)
        self._moved()

    def enter(self, item: str) -> None:
        self._position.item = item
        self._position.done += 1
        self._moved()

    def _moved(self) -> None:
        self._position.moves += 1
        if self._listener:
            self._listener(self._position)


class Job(Protocol[Answer]):
    """It and its answer must pickle."""

    def run(self, monitor: Monitor) -> Answer: ...


@dataclass(frozen=True)
class Patience:
    """The seconds that a job may stay at one position."""

    for_an_item: float
    for_building: float

    @staticmethod
    def of(timeout: float) -> "Patience":
        if not timeout > 0:
            raise PorterError(f"The timeout is {timeout}.", "Give a positive number of seconds.")
        # Importing both frameworks takes long on a cold disk, and building a large model longer than running a layer.
        return Patience(timeout, max(5 * timeout, 60))


@dataclass(frozen=True)
class ScriptSetting:
    """For a job that runs a user's script, which needs its own Python, folder and temporary files."""

    python: str
    cwd: Path
    output: Path  # takes all that it prints
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Stopped(Exception):
    """The job's process died or hung."""

    how: Literal["crash", "hang"]
    what: str  # such as "killed the process (Segmentation fault)"
    position: Position


def shown_by(progress: Progress | None) -> Callable[[Position], None] | None:
    if progress is None:
        return None
    return lambda at: progress(f"{at.side}: {at.stage}", at.done, max(at.total, at.done + 1))


def run_job(job: Job[Answer], timeout: float | None, progress: Progress | None) -> Answer:
    """Without a timeout the job runs in this process, where nothing can catch a hang or a segmentation fault."""
    if timeout is None:
        return job.run(Monitor(shown_by(progress)))
    return run_watched(job, Patience.of(timeout), shown_by(progress))


def run_watched(
    job: Job[Answer],
    patience: Patience,
    listener: Callable[[Position], None] | None = None,
    script: ScriptSetting | None = None,
) -> Answer:
    """Raises Stopped, or the PorterError that the job raised."""
    with tempfile.TemporaryDirectory(prefix="porter-worker-") as name:
        folder = Path(name)
        write_record(folder / "job", job)
        (folder / "status").write_bytes(_encoded(Position()).ljust(_STATUS_BYTES))
        child = start_child(folder, script)
        try:
            _watch(child, folder, patience, listener)
            if script:  # let it close its logs and end its data loaders
                with suppress(subprocess.TimeoutExpired):
                    child.wait(patience.for_an_item)
        finally:
            child.kill()
            child.wait()
        answer = read_record(folder / "answer")
    if isinstance(answer, PorterError):
        raise answer
    return cast(Answer, answer)


def start_child(folder: Path, script: ScriptSetting | None) -> "subprocess.Popen[bytes]":
    # By its path and not with `-m`, which would put the user's modules in the working directory ahead of the libraries.
    entry = [str(Path(__file__).with_name("child.py")), str(folder)]
    if script is None:
        environment = {**os.environ, "TMPDIR": str(folder)}  # a killed child must leave nothing behind
        return subprocess.Popen([sys.executable, *entry, *sys.path], env=environment, stdin=subprocess.DEVNULL)
    with script.output.open("wb") as output:
        try:
            return subprocess.Popen(
                [script.python, *entry],
                cwd=script.cwd,
                env={**os.environ, **script.environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise PorterError(f"Cannot run {script.python}: {error.strerror}.", "Give the path of a Python.") from error


def _watch(
    child: "subprocess.Popen[bytes]", folder: Path, patience: Patience, listener: Callable[[Position], None] | None
) -> None:
    """Returns when the answer is there."""
    position, since = Position(), time.monotonic()
    while True:
        status = child.poll()
        if (folder / "answer").exists():
            return
        latest = _read_position(folder) or position
        if latest != position:
            position, since = latest, time.monotonic()
            if listener:
                listener(position)
        if status is not None:
            raise Stopped("crash", _ending(status), position)
        limit = patience.for_building if position.item is None else patience.for_an_item
        if time.monotonic() - since > limit:
            raise Stopped("hang", f"made no progress for {limit:g} seconds", position)
        time.sleep(_POLL_SECONDS)


def _encoded(position: Position) -> bytes:
    shortened = replace(position, item=position.item and position.item[:_LONGEST_ITEM])
    return json.dumps(astuple(shortened)).encode() + b"\n"


def _read_position(folder: Path) -> Position | None:
    line = (folder / "status").read_bytes().partition(b"\n")[0]
    try:
        return Position(*json.loads(line))
    except (ValueError, TypeError):  # read in the midst of a write
        return None


def _ending(status: int) -> str:
    if status >= 0:
        return f"ended the process with status {status}"
    if status == -signal.SIGKILL:
        return f"killed the process ({signal.strsignal(-status)}, as happens when memory runs out)"
    return f"killed the process ({signal.strsignal(-status)})"


def serve(folder: Path) -> None:
    """In the child. Its position goes to a mapped file, which outlives even a segmentation fault."""
    threading.Thread(target=_leave_with, args=(os.getppid(),), daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and ends this process
    with ExitStack() as stack:
        file = stack.enter_context((folder / "status").open("r+b"))
        status = stack.enter_context(mmap.mmap(file.fileno(), _STATUS_BYTES))

        def publish(position: Position) -> None:
            line = _encoded(position)
            status[: len(line)] = line

        try:
            answer = read_record(folder / "job").run(Monitor(publish))
        except PorterError as error:
            answer = error
    with suppress(ValueError):  # a script may have closed it
        sys.stdout.flush()
    write_record(folder / "partial", answer)
    (folder / "partial").rename(folder / "answer")


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
