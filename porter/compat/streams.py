"""CUDA's streams, events and questions about the card. A port does all its work in order, on one stream."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

import mindspore as ms
from mindspore import ops

from .accelerators import accelerator_index, accelerator_memory, synchronize


class Event:
    """Recording waits for the device, so whatever came before an event has finished."""

    def __init__(self, enable_timing: bool = False, *args: Any, **options: Any) -> None:
        self._is_timed = enable_timing
        self._seconds: float | None = None

    def record(self, stream: Any = None) -> None:
        if self._is_timed:
            synchronize()
            self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("Both events must be created with enable_timing=True, and recorded.")
        return 1000 * (end_event._seconds - self._seconds)

    def wait(self, stream: Any = None) -> None:
        """The one stream keeps the order by itself."""

    def synchronize(self) -> None:
        synchronize()

    def query(self) -> bool:
        synchronize()
        return True


class Stream:
    """The results are those of several streams; only the overlap is lost."""

    def __init__(self, *args: Any, **options: Any) -> None:
        pass

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def wait_stream(self, stream: Stream) -> None:
        """There is no other."""

    def wait_event(self, event: Event) -> None:
        """The one stream keeps the order by itself."""

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def synchronize(self) -> None:
        synchronize()

    def query(self) -> bool:
        synchronize()
        return True


class DeviceProperties(NamedTuple):
    name: str
    total_memory: int
    major: int  # with `minor`, NVIDIA's compute capability; 0 on any other device
    minor: int


def device_properties(device: Any = None) -> DeviceProperties:
    target = ms.get_current_device().device_target
    if target == "CPU":
        raise RuntimeError("MindSpore runs on the CPU, so there is no accelerator to describe.")
    ops.zeros(1).asnumpy()  # an Ascend device reports no memory until it has been used
    found = ms.hal.get_device_properties(accelerator_index())
    return DeviceProperties(found.name, found.total_memory, getattr(found, "major", 0), getattr(found, "minor", 0))


def free_and_total_memory(device: Any = None) -> tuple[int, int]:
    """Free is what this process has not reserved."""
    total = device_properties().total_memory
    return total - ms.runtime.memory_reserved(), total


def memory_stats() -> dict[str, int]:
    return {
        "allocated_bytes.all.current": accelerator_memory("memory_allocated"),
        "allocated_bytes.all.peak": accelerator_memory("max_memory_allocated"),
        "reserved_bytes.all.current": accelerator_memory("memory_reserved"),
        "reserved_bytes.all.peak": accelerator_memory("max_memory_reserved"),
    }
