"""Giving freed memory back to the system."""

import ctypes
import sys

_EVERY_BYTES = 32 << 20  # trimming walks the whole heap, so it pays only after this much
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


class HeapTrimmer:
    """Small graph nodes land between large freed activations, and glibc then keeps all of those: one per layer."""

    def __init__(self) -> None:
        self._bytes = 0

    def passed(self, size: int) -> None:
        self._bytes += size
        if _trim and self._bytes > _EVERY_BYTES:
            self._bytes = 0
            _trim(0)
