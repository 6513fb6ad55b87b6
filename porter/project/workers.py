"""Porting many files on all cores. A worker that dies costs at most the file that it was on.

The pool is our own because each worker needs a pipe to itself. The pools of the standard library and loky give up on
every file when one process dies, and Pebble's shares one pipe, which a worker that is killed while it writes blocks.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from multiprocessing.connection import Connection, wait
from typing import NamedTuple

from porter.analysis.names.modules import KeptAnswers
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
        return _port_in_workers(sources, table, _Backlog(paths), count)
    return _port_here(sources, table, _Backlog(paths))


class _Backlog:
    """The files that are still to be ported."""

    def __init__(self, paths: Sequence[str]) -> None:
        # Each with its turn. The next one is last.
        self._paths = {path: turn for turn, path in reversed(list(enumerate(paths)))}

    def __bool__(self) -> bool:
        return bool(self._paths)

    def take(self, parsed: Iterable[str]) -> str:
        """A file that the taker has parsed already goes first, while its tree is at hand.

        Those keep their order, since the files of one folder tend to need the same others.
        """
        at_hand = self._paths.keys() & parsed
        if not at_hand:
            return self._paths.popitem()[0]
        path = min(at_hand, key=self._paths.__getitem__)
        del self._paths[path]
        return path

    def put_back(self, path: str) -> None:
        self._paths[path] = 0


def _port_here(sources: Sources, table: Table, backlog: _Backlog) -> Iterator[tuple[str, Outcome]]:
    with tuned_interpreter(), closing(FilePorter(sources, table)) as porter:
        while backlog:
            path = backlog.take(porter.parsed_paths())
            yield path, porter(path)


class _Reply(NamedTuple):
    outcome: Outcome
    parsed: list[str]  # the files whose trees the worker has at hand
    answers: KeptAnswers  # those that it has just worked out, which the other workers then need not


def _newer(answers: KeptAnswers, count: int) -> KeptAnswers:
    """All but the first `count`."""
    return dict(islice(answers.items(), count, None))


def _serve(connection: Connection, parents_end: Connection, sources: Sources, table: Table) -> None:
    parents_end.close()  # or this process would outlive a parent that is killed
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    porter = FilePorter(sources, table)
    answers = porter.project.answers
    with tuned_interpreter(), suppress(EOFError, OSError):
        while True:
            path, from_others = connection.recv()
            answers.update(from_others)
            known = len(answers)
            outcome = porter(path)
            connection.send(_Reply(outcome, porter.parsed_paths(), _newer(answers, known)))


class _Worker:
    def __init__(self, sources: Sources, table: Table, answers: KeptAnswers) -> None:
        """`answers` gathers those of all the workers."""
        context = (
            multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
        )
        self.connection, childs_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(childs_end, self.connection, sources, table), daemon=True)
        self.process.start()
        childs_end.close()
        self.path = ""  # the file that it is on
        self._parsed: list[str] = []
        self._answers = answers
        self._answers_sent = 0

    def take_from(self, backlog: _Backlog) -> None:
        self.path = backlog.take(self._parsed)
        with suppress(OSError):  # a dead worker shows when its answer is read
            self.connection.send((self.path, _newer(self._answers, self._answers_sent)))
        self._answers_sent = len(self._answers)

    def answer(self) -> Outcome | None:
        """None if it has died."""
        try:
            reply: _Reply = self.connection.recv()
        except (EOFError, OSError):
            return None
        self._parsed = reply.parsed
        self._answers.update(reply.answers)
        return reply.outcome

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


def _port_in_workers(sources: Sources, table: Table, backlog: _Backlog, count: int) -> Iterator[tuple[str, Outcome]]:
    busy: list[_Worker] = []
    answers: KeptAnswers = {}
    tried_once: set[str] = set()
    try:
        while backlog or busy:
            while backlog and len(busy) < count:
                busy.append(_Worker(sources, table, answers))
                busy[-1].take_from(backlog)
            ready = wait([worker.connection for worker in busy])
            worker = next(worker for worker in busy if worker.connection in ready)
            path, outcome = worker.path, worker.answer()
            if outcome and backlog:
                worker.take_from(backlog)
            else:
                worker.stop()
                busy.remove(worker)
            if outcome:
                yield path, outcome
            elif path in tried_once:
                cause = f"its worker died twice (status {worker.process.exitcode}); is memory short?"
                yield path, failure(path, Reason.INTERNAL_ERROR, cause)
            else:
                tried_once.add(path)
                backlog.put_back(path)
    finally:
        for worker in busy:
            worker.stop()
