"""Time a convolution's step on the tape, for a batch that counts as a constant and for one marked as an input.

python benchmarks/constant_inputs.py
"""

import time
from collections.abc import Callable

import mindspore as ms
import numpy as np
import psutil

from porter.compat.model_inputs import as_inputs
from porter.compat.processor import avoid_slow_convolutions
from porter.compat.tape import backward, record_gradients

SHAPE, STEPS = (16, 3, 128, 128), 10


def measure(name: str, layer: ms.nn.Cell, prepare: Callable[[ms.Tensor], ms.Tensor]) -> None:
    def step() -> None:
        batch = ms.Tensor(np.random.default_rng().random(SHAPE, np.float32))
        backward(layer(prepare(batch)).sum())

    step()
    start, memory = time.perf_counter(), psutil.Process().memory_info().rss
    for _ in range(STEPS):
        step()
    seconds, growth = time.perf_counter() - start, psutil.Process().memory_info().rss - memory
    print(f"{name}: {seconds / STEPS * 1e3:.0f} ms and {growth / STEPS / 2**20:.1f} MiB more memory a step")


def main() -> None:
    avoid_slow_convolutions()
    ms.runtime.launch_blocking()
    record_gradients()
    layer = ms.nn.Conv2d(3, 4, 3)
    measure("constant", layer, lambda batch: batch)
    measure("input", layer, as_inputs)


if __name__ == "__main__":
    main()
