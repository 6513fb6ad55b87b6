"""The kernel's performance counters, for all threads of this process."""

import ctypes
import errno
import os
import platform
import struct
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from porter.measure.cores import thread_ids

Events = Mapping[str, tuple[int, int]]  # a name, with perf_event_attr's type and config
_HARDWARE: dict[str, Events] = {
    "cycle": {"cycles": (0, 0), "instructions": (0, 1)},
    "cache": {"cache_references": (0, 2), "cache_misses": (0, 3)},
    "stall": {"stalled_cycles_frontend": (0, 7), "stalled_cycles_backend": (0, 8)},
}
_SOFTWARE: Events = {"task_clock_ns": (1, 1), "page_faults": (1, 2)}
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "armv7l": 364, "ppc64le": 319}
_TIMES_ENABLED_AND_RUNNING = 0b11
_USER_SPACE_ONLY = 0b110_0000  # exclude_kernel and exclude_hv, which an ordinary user must set


@dataclass(frozen=True)
class Meter:
    """Running totals, such as a clock or counters."""

    names: tuple[str, ...]
    read: Callable[[], list[float]]
    note: str = ""


CLOCK = Meter(("ms",), lambda: [time.perf_counter() * 1000])


@contextmanager
def open_counters(event: str) -> Iterator[Meter]:
    """Open these once the model has run, so that its worker threads exist."""
    with ExitStack() as stack:
        opened, faults = _open_all(_HARDWARE[event], stack)
        note = f"The kernel gives no {' or '.join(faults)} counter: {next(iter(faults.values()))}." if faults else ""
        if not opened:
            note += " Showing the software counters instead."
            opened, _ = _open_all(_SOFTWARE, stack)
        if opened:
            yield Meter(tuple(opened), lambda: [sum(map(_read, files)) for files in opened.values()], note)
        else:
            yield Meter(("task_clock_ns",), lambda: [time.process_time_ns()], note)


def _open_all(events: Events, stack: ExitStack) -> tuple[dict[str, list[int]], dict[str, str]]:
    opened, faults = {}, {}
    for name, (kind, config) in events.items():
        try:
            opened[name] = _open_for_threads(kind, config, stack)
        except PermissionError:
            faults[name] = "kernel.perf_event_paranoid or the container forbids it"
        except OSError as error:
            absent = error.errno in (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP)
            faults[name] = "this processor or virtual machine has none" if absent else str(error.strerror)
    return opened, faults


def _open_for_threads(kind: int, config: int, stack: ExitStack) -> list[int]:
    if sys.platform != "linux" or platform.machine() not in _PERF_EVENT_OPEN:
        raise OSError(errno.ENOSYS, "they need Linux")
    fields = struct.pack("=IIQQQQQ", kind, 64, config, 0, 0, _TIMES_ENABLED_AND_RUNNING, _USER_SPACE_ONLY)
    attributes, files = ctypes.create_string_buffer(fields, 64), []
    system_call = ctypes.CDLL(None, use_errno=True).syscall
    for thread in thread_ids():
        any_cpu_no_group = map(ctypes.c_long, (thread, -1, -1, 0))
        file = system_call(ctypes.c_long(_PERF_EVENT_OPEN[platform.machine()]), attributes, *any_cpu_no_group)
        if file >= 0:
            stack.callback(os.close, file)
            files.append(file)
        elif (code := ctypes.get_errno()) != errno.ESRCH:  # a thread may have ended
            raise OSError(code, os.strerror(code))
    return files


def _read(file: int) -> float:
    """Scaled up where the kernel had to share the hardware among counters."""
    value, enabled, running = struct.unpack("=QQQ", os.read(file, 24))
    return float(value * enabled / running) if running else 0.0
