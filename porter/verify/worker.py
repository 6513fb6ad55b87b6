"""Running the models in a process of their own, so that one that hangs or kills its process can be named."""

import json
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from porter.errors import PorterError
from porter.verify.runner import Monitor, Progress
from porter.verify.session import Recording, Verification

_STATUS_SIZE = 8192
_POLL_SECONDS = 0.05
# With AVX-512, MindSpore's convolutions fall back on a reference kernel that is a hundred times slower.
_FAST_CONVOLUTIONS = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
_BUILDING_FACTOR = 5  # importing and building may take this many times the limit of a layer


@dataclass
class Stopped(Exception):
    """The worker died or hung."""

    how: Literal["crash", "hang"]
    what: str
    side: str
    stage: str
    layer: str | None


class _SharedMonitor(Monitor):
    """Keeps its state in a mapped file, which outlives even a segmentation fault."""

    def __init__(self, status: mmap.mmap) -> None:
        super().__init__()
        self._status, self._updates = status, 0

    def changed(self) -> None:
        self._updates += 1
        state = [self.side, self.stage, self.layer and self.layer[:1000], self.done, self.total, self._updates]
        text = json.dumps(state).encode() + b"\n"
        self._status[: len(text)] = text


def run_watched(job: Verification | Recording, timeout: float, progress: Progress | None) -> Any:
    with tempfile.TemporaryDirectory(prefix="porter-worker-") as name:
        folder = Path(name)
        (folder / "job").write_bytes(pickle.dumps(job))
        (folder / "status").write_bytes(b'["porter", "starting", null, 0, 0, 0]\n'.ljust(_STATUS_SIZE))
        # Not `-m`, which would put the working directory, and the user's modules in it, ahead of the libraries.
        code = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import serve; serve(sys.argv[1])"
        environment = _FAST_CONVOLUTIONS | os.environ | {"TMPDIR": name}  # a killed worker must leave nothing behind
        with subprocess.Popen([sys.executable, "-c", code, name], env=environment, stdin=subprocess.DEVNULL) as worker:
            try:
                _watch(worker, folder, timeout, progress)
            finally:
                worker.kill()
        answer = pickle.loads((folder / "answer").read_bytes())
    if isinstance(answer, PorterError):
        raise answer
    return answer


def _watch(worker: "subprocess.Popen[bytes]", folder: Path, timeout: float, progress: Progress | None) -> None:
    state: list[Any] = []
    since = time.monotonic()
    while True:
        code = worker.poll()
        if (folder / "answer").exists():
            return
        try:
            now = json.loads((folder / "status").read_bytes().partition(b"\n")[0])
        except ValueError:  # read in the midst of a write
            now = state
        if now != state:
            state, since = now, time.monotonic()
        side, stage, layer, done, total, _ = state or ("porter", "starting", None, 0, 0, 0)
        if progress:
            progress(f"{side}: {stage}", done, max(total, done + 1))
        if code is not None:
            raise Stopped("crash", _ending(code), side, stage, layer)
        limit = timeout if layer is not None else max(timeout * _BUILDING_FACTOR, 60)
        if time.monotonic() - since > limit:
            raise Stopped("hang", f"made no progress for {limit:g} seconds", side, stage, layer)
        time.sleep(_POLL_SECONDS)


def _ending(code: int) -> str:
    if code >= 0:
        return f"ended the process with status {code}"
    memory = ", as happens when memory runs out" if code == -9 else ""
    return f"killed the process ({signal.strsignal(-code)}{memory})"


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def serve(name: str) -> None:
    folder = Path(name)
    threading.Thread(target=_leave_with, args=(os.getppid(),), daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and ends this process
    with (folder / "status").open("r+b") as file, mmap.mmap(file.fileno(), _STATUS_SIZE) as status:
        try:
            answer = pickle.loads((folder / "job").read_bytes()).run(_SharedMonitor(status))
        except PorterError as error:
            answer = error
    sys.stdout.flush()
    (folder / "partial").write_bytes(pickle.dumps(answer))
    (folder / "partial").rename(folder / "answer")
