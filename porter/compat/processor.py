"""Keeping MindSpore's CPU kernels off a slow path."""

import os
from pathlib import Path


def avoid_slow_convolutions(cpu_info: Path = Path("/proc/cpuinfo")) -> None:
    """With AVX-512, MindSpore 2.10 picks a convolution that is about 200 times slower."""
    if "ONEDNN_MAX_CPU_ISA" in os.environ or "DNNL_MAX_CPU_ISA" in os.environ:
        return
    if cpu_info.is_file() and b"avx512f" in cpu_info.read_bytes():
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
