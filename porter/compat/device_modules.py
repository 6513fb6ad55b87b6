"""`torch.cuda` or `torch.cpu` as a value, for code that chooses between them at run time."""

from __future__ import annotations

from typing import Any

import mindspore as ms

from .accelerators import accelerator_count, accelerator_index, accelerator_memory, select_accelerator, synchronize
from .seeding import get_rng_state, seed_accelerator, set_rng_state


class _Processor:
    synchronize = staticmethod(synchronize)

    def is_available(self) -> bool:
        return True

    def device_count(self) -> int:
        return 1

    def current_device(self) -> Any:
        return "cpu"

    def set_device(self, device: Any) -> None:
        """There is only one."""


class _Accelerator:
    synchronize = staticmethod(synchronize)
    device_count = staticmethod(accelerator_count)
    current_device = staticmethod(accelerator_index)
    set_device = staticmethod(select_accelerator)
    manual_seed = manual_seed_all = staticmethod(seed_accelerator)
    get_rng_state = staticmethod(get_rng_state)
    set_rng_state = staticmethod(set_rng_state)

    def is_available(self) -> bool:
        return accelerator_count() > 0

    def is_bf16_supported(self, including_emulation: bool = True) -> bool:
        return ms.get_current_device().device_target == "Ascend"

    def empty_cache(self) -> None:
        accelerator_memory("empty_cache")

    def memory_allocated(self, device: Any = None) -> int:
        return accelerator_memory("memory_allocated")

    def max_memory_allocated(self, device: Any = None) -> int:
        return accelerator_memory("max_memory_allocated")

    def reset_peak_memory_stats(self, device: Any = None) -> None:
        accelerator_memory("reset_peak_memory_stats")

    def get_rng_state_all(self) -> list[ms.Tensor]:
        """The one state of `get_rng_state` covers the device too."""
        return []

    def set_rng_state_all(self, new_states: Any) -> None:
        """As above."""


def get_device_module(device: Any = None) -> Any:
    name = ms.get_current_device().device_target if device is None else str(device)
    return _Processor() if name.lower().startswith("cpu") else _Accelerator()
