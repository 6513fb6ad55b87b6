"""Binding the process to CPU cores."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from porter.errors import PorterError


def parse_cores(text: str) -> list[int]:
    """`0,2-3`."""
    try:
        ranges = [[int(end) for end in part.split("-", 1)] for part in text.split(",")]
    except ValueError:
        ranges = []
    if not ranges or not all(ends[0] <= ends[-1] < 2**16 for ends in ranges):
        raise PorterError(f"{text!r} is not a list of cores.", "Write 0,1 or 0-3.")
    return [core for ends in ranges for core in range(ends[0], ends[-1] + 1)]


def _available() -> set[int]:
    if not hasattr(os, "sched_getaffinity"):
        raise PorterError("This system cannot bind a process to cores.", "Leave out --cores and --cpuBindMode.")
    return os.sched_getaffinity(0)


def _top_frequency(core: int) -> int:
    with suppress(OSError, ValueError):
        return int(Path(f"/sys/devices/system/cpu/cpu{core}/cpufreq/cpuinfo_max_freq").read_text())
    return 0


def cores_for_bind_mode(mode: int, threads: int) -> list[int]:
    """Lite's modes: 1 is the fastest cores, and 2 the next class if the processor has one."""
    cores = sorted(_available(), key=lambda core: (-_top_frequency(core), core))
    slower = [core for core in cores if _top_frequency(core) < _top_frequency(cores[0])]
    return ((slower if mode == 2 else []) or cores)[:threads]


def thread_ids() -> list[int]:
    return [int(name) for name in os.listdir("/proc/self/task")]


@contextmanager
def bound_to(cores: Sequence[int]) -> Iterator[None]:
    if not cores:
        yield
        return
    before = _available()
    if not before.issuperset(cores):
        raise PorterError(f"Core {min(set(cores) - before)} is not available.", f"Choose from {sorted(before)}.")
    _bind(set(cores))
    try:
        yield
    finally:
        _bind(before)


def _bind(cores: set[int]) -> None:
    for thread in thread_ids():  # each thread has an affinity of its own, and new ones inherit it
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, cores)
