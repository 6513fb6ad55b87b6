"""PyTorch's profiler, for the blocks that the code names. `mindspore.profiler` times single operators."""

from __future__ import annotations

import contextlib
import enum
import json
import os
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple

from .accelerators import synchronize

_running: list[Profile] = []


class ProfilerActivity(enum.Enum):
    CPU = 0
    XPU = 1
    CUDA = 2


class ProfilerAction(enum.Enum):
    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


class _Span(NamedTuple):
    """In microseconds, as traces are."""

    name: str
    start: float
    duration: float


class _Average(NamedTuple):
    key: str
    calls: int
    cpu_time_total: float


class _Averages(list):  # type: ignore[type-arg]
    def table(self, sort_by: str | None = None, row_limit: int = 100, **layout: Any) -> str:
        """The slowest blocks first."""
        rows = sorted(self, key=lambda row: -row.cpu_time_total)
        rows = rows[:row_limit] if row_limit >= 0 else rows
        lines = [f"{row.key:<40} {row.cpu_time_total / 1000:>12.3f} {row.calls:>8}" for row in rows]
        return "\n".join([f"{'Name':<40} {'Total (ms)':>12} {'Calls':>8}", *lines])


def _microseconds() -> float:
    synchronize()
    return time.perf_counter() * 1e6


class record_function(contextlib.ContextDecorator):
    """Costs nothing unless a profile is running."""

    def __init__(self, name: str, args: Any = None) -> None:
        self.name = name
        self._starts: list[float | None] = []  # a decorated function may call itself

    def __enter__(self) -> record_function:
        self._starts.append(_microseconds() if _running else None)
        return self

    def __exit__(self, *error: object) -> None:
        start = self._starts.pop()
        if start is not None and _running:
            _running[-1].note(self.name, start)


def profiler_schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerAction]:
    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first, wait + warmup + active)
        if cycle < 0 or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < wait + warmup + active - 1 else ProfilerAction.RECORD_AND_SAVE

    return action


def trace_handler(dir_name: str, worker_name: str | None = None, use_gzip: bool = False) -> Callable[[Profile], None]:
    def write(profile: Profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        profile.export_chrome_trace(Path(dir_name, f"{worker_name or os.getpid()}.{time.time_ns()}.pt.trace.json"))

    return write


class Profile:
    """Times each step and each `record_function` block."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[Profile], None] | None = None,
        **options: Any,
    ) -> None:
        always = ProfilerAction.RECORD if enabled else ProfilerAction.NONE
        self._schedule = schedule or (lambda step: always)
        self._on_trace_ready = on_trace_ready
        self._spans: list[_Span] = []
        self._step_start = 0.0
        self.step_num = 0

    def __enter__(self) -> Profile:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def note(self, name: str, start: float) -> None:
        self._spans.append(_Span(name, start, _microseconds() - start))

    def start(self) -> None:
        if self._schedule(self.step_num) in (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE):
            self._spans = []
            self._step_start = _microseconds()
            _running.append(self)

    def stop(self) -> None:
        if self in _running:
            _running.remove(self)
            self.note("ProfilerStep", self._step_start)
            if self._on_trace_ready:
                self._on_trace_ready(self)

    def step(self) -> None:
        if self._schedule(self.step_num) is ProfilerAction.RECORD:
            self.note("ProfilerStep", self._step_start)
            self._step_start = _microseconds()
            self.step_num += 1
            return
        self.stop()
        self.step_num += 1
        self.start()

    def key_averages(self, *args: Any, **grouping: Any) -> _Averages:
        durations: dict[str, list[float]] = {}
        for span in self._spans:
            durations.setdefault(span.name, []).append(span.duration)
        return _Averages(_Average(name, len(times), sum(times)) for name, times in durations.items())

    def table(self, *args: Any, **layout: Any) -> str:
        return self.key_averages().table(*args, **layout)

    __str__ = table

    def export_chrome_trace(self, path: str | Path) -> None:
        common = {"ph": "X", "pid": os.getpid(), "tid": 0}
        events = [{"name": span.name, "ts": span.start, "dur": span.duration, **common} for span in self._spans]
        Path(path).write_text(json.dumps({"traceEvents": events}))
