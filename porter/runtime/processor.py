"""Keeping MindSpore off its slow convolution."""

import os
from pathlib import Path

LIMIT = "ONEDNN_MAX_CPU_ISA"


def avoid_slow_convolutions() -> None:
    """Call this before MindSpore's first convolution. With AVX-512 it would choose a kernel 200 times slower."""
    if LIMIT in os.environ or "DNNL_MAX_CPU_ISA" in os.environ:
        return
    description = Path("/proc/cpuinfo")
    if description.exists() and "avx512f" in description.read_text():
        os.environ[LIMIT] = "AVX2"
