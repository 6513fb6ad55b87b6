"""Porting many files on all cores. A worker that dies costs at most the file that it was on."""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from porter.findings import Reason
from porter.mapping import Table
from porter.project.porting import FilePorter, Outcome, failure
from porter.project.sources import Sources
from porter.project.tuning import tuned_interpreter

_BYTES_PER_WORKER = 200_000  # less is ported before a process would have started


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def port_files(sources: Sources, table: Table, paths: Sequence[str], jobs: int | None) -> Iterator[tuple[str, Outcome]]:
    """In no fixed order."""
    worthwhile = sum(len(sources.data(path)) for path in paths) // _BYTES_PER_WORKER
    count = min(jobs or min(usable_cores(), worthwhile), len(paths))
    if count > 1 and not multiprocessing.current_process().daemon:
        yield from _Pool(sources, table).run(paths, count)
        return
    with tuned_interpreter(), closing(FilePorter(sources, table)) as porter:
        for path in paths:
            yield path, porter(path)


def _serve(connection: Connection, parents_end: Connection, sources: Sources, table: Table) -> None:
    parents_end.close()  # or this process would outlive a parent that is killed
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    porter = FilePorter(sources, table)
    with tuned_interpreter(), suppress(EOFError, OSError):
        while True:
            connection.send(porter(connection.recv()))


class _Pool:
    """The standard pools hang, or give up on every file, when one process dies."""

    def __init__(self, sources: Sources, table: Table) -> None:
        self._arguments = sources, table
        self._context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._processes: dict[Any, Any] = {}

    def _start(self) -> Any:
        ours, theirs = self._context.Pipe()
        process = self._context.Process(target=_serve, args=(theirs, ours, *self._arguments), daemon=True)
        process.start()
        theirs.close()
        self._processes[ours] = process
        return ours

    def _stop(self, connection: Any) -> int:
        process = self._processes.pop(connection)
        process.kill()
        process.join()
        connection.close()
        return int(process.exitcode)

    def run(self, paths: Sequence[str], count: int) -> Iterator[tuple[str, Outcome]]:
        pending, retried = deque(paths), set()
        busy: dict[Any, str] = {}

        def hand_out(connection: Any) -> None:
            busy[connection] = pending.popleft()
            with suppress(OSError):  # a dead worker shows when its answer is read
                connection.send(busy[connection])

        try:
            while pending or busy:
                while pending and len(busy) < count:
                    hand_out(self._start())
                ready: list[Any] = wait(list(busy))
                for connection in ready:
                    path = busy.pop(connection)
                    try:
                        outcome = connection.recv()
                    except (EOFError, OSError):
                        cause = f"its worker died twice (status {self._stop(connection)}); is memory short?"
                        if path in retried:
                            yield path, failure(path, Reason.INTERNAL_ERROR, cause)
                        else:
                            retried.add(path)
                            pending.appendleft(path)
                        continue
                    if pending:
                        hand_out(connection)
                    yield path, outcome
        finally:
            for connection in list(self._processes):
                self._stop(connection)
