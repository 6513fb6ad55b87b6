"""Running programs in a watched process, and in a new one after each that kills it."""

import copyreg
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from porter.doctor.edges import EDGES, Edge
from porter.doctor.programs import Program
from porter.doctor.running import Trial, run_programs
from porter.errors import PorterError
from porter.mapping import Table
from porter.runtime.adapters import adapter_named
from porter.runtime.failures import describe_failure
from porter.runtime.watching import Monitor, Patience, Position, Progress, Stopped, run_watched

_BATCH = 200  # programs that share one ms_compat; a crash makes the rest of its batch be ported again


def _edge_at(index: int) -> Edge:
    return EDGES[index]


# An edge holds a function, so it travels to the other process as its place in the list.
copyreg.pickle(Edge, lambda edge: (_edge_at, (EDGES.index(edge),)))


@dataclass(frozen=True)
class Examination:
    device: str | None
    timeout: float | None
    folder: Path  # a pack's library may lie beside the user's code


@dataclass(frozen=True)
class Installation:
    mindspore: str
    torch: str
    device: str


@dataclass(frozen=True)
class _SampleJob:
    """It appends to `journal` what is installed and then each trial, so that a crash loses none."""

    table: Table
    programs: Sequence[Program]
    examination: Examination
    journal: Path

    def run(self, monitor: Monitor) -> None:
        os.environ.setdefault("GLOG_v", "3")  # errors only: MindSpore would warn of each empty tensor
        sys.path.append(str(self.examination.folder))
        with self.journal.open("wb", buffering=0) as journal:
            pickle.dump(_select_device(self.examination.device), journal)
            for trial in _in_batches(self.table, self.programs, monitor):
                pickle.dump(trial, journal)


def _select_device(device: str | None) -> Installation:
    adapter = adapter_named("mindspore")
    import mindspore
    import torch

    try:
        if device:
            mindspore.set_device(device)
        adapter.raise_errors_at_once()
        adapter.keep_full_precision()
        mindspore.ops.ones(1).asnumpy()
    except (RuntimeError, ValueError) as error:
        cause = f"MindSpore cannot use that device: {describe_failure(error)}"
        raise PorterError(cause, "Give CPU, GPU or Ascend.") from error
    return Installation(mindspore.__version__, str(torch.__version__), mindspore.get_context("device_target"))


def _in_batches(table: Table, programs: Sequence[Program], monitor: Monitor) -> Iterator[Trial]:
    for start in range(0, len(programs), _BATCH):
        yield from run_programs(table, programs[start : start + _BATCH], monitor)


class Examiner:
    def __init__(self, table: Table, programs: Sequence[Program], progress: Progress | None) -> None:
        self._table, self._programs, self._progress = table, programs, progress
        self.trials: list[Trial] = []

    def run(self, examination: Examination) -> Installation:
        if examination.timeout is None:
            installation = _select_device(examination.device)
            for trial in _in_batches(self._table, self._programs, Monitor()):
                self._add(trial)
            return installation
        patience = Patience.of(examination.timeout)
        while True:
            installation = self._run_until_stopped(examination, patience)
            if len(self.trials) == len(self._programs):
                return installation

    def _add(self, trial: Trial) -> None:
        self.trials.append(trial)
        if self._progress:
            self._progress(trial.program.api, len(self.trials), len(self._programs))

    def _run_until_stopped(self, examination: Examination, patience: Patience) -> Installation:
        installations: list[Installation] = []
        with tempfile.NamedTemporaryFile(prefix="porter-doctor-") as journal:

            def read_news(position: Position | None = None) -> None:
                while True:
                    start = journal.tell()
                    with suppress(EOFError, pickle.UnpicklingError):  # the next entry is not whole yet
                        entry = pickle.load(journal)
                        if isinstance(entry, Installation):
                            installations.append(entry)
                        else:
                            self._add(entry)
                        continue
                    journal.seek(start)
                    return

            job = _SampleJob(self._table, self._programs[len(self.trials) :], examination, Path(journal.name))
            try:
                run_watched(job, patience, read_news)
                read_news()
            except Stopped as stop:
                read_news()
                self._blame(stop)
        return installations[0]

    def _blame(self, stop: Stopped) -> None:
        if stop.position.item is None:
            cause = f"The doctor {stop.what} ({stop.position.stage})."
            raise PorterError(cause, "Check that a small MindSpore program runs on this device.")
        if len(self.trials) == len(self._programs):
            return
        program = self._programs[len(self.trials)]
        if stop.position.side == "original":
            self._add(Trial(program, "skipped", f"PyTorch {stop.what}"))
        else:
            self._add(Trial(program, "crashes" if stop.how == "crash" else "hangs", f"it {stop.what}"))
