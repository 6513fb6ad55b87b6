"""Time the commonest operations, forward and backward, in PyTorch and as porter ports them, eager and compiled.

    python benchmarks/operation_speed.py [--rounds 3] [--only WORD ...]

The operations are in operation_programs.py. The sides take turns in one thread, and a figure is the least wall time.
"""

import argparse
import importlib.util
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import porter
from porter.compat.processor import avoid_slow_convolutions

avoid_slow_convolutions()

import mindspore as ms  # noqa: E402
import torch  # noqa: E402

from porter.compat import compiling, internals, tape  # noqa: E402
from porter.runtime import make_inputs  # noqa: E402

PROGRAMS = Path(__file__).with_name("operation_programs.py")


def operations(path: Path, name: str) -> dict[str, tuple[Any, list[str]]]:
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.OPERATIONS


def in_pytorch(operation: Any, texts: list[str]) -> tuple[Callable[[], None], np.ndarray]:
    """A forward and backward pass, and a gradient for the result."""
    inputs = [tensor.requires_grad_(tensor.is_floating_point()) for tensor in make_inputs(texts).tensors("torch")[0]]
    wanted = [tensor for tensor in inputs if tensor.requires_grad] + list(getattr(operation, "parameters", list)())
    seed = torch.randn(operation(*inputs).shape)
    return lambda: torch.autograd.grad(operation(*inputs), wanted, seed), seed.numpy()


def in_mindspore(operation: Any, call: Any, texts: list[str], seed: np.ndarray) -> Callable[[], None]:
    inputs = make_inputs(texts).tensors("mindspore")[0]
    wanted = [tensor for tensor in inputs if tensor.is_floating_point()]
    for tensor in wanted:
        internals.set_tracked(tensor, True)
    if isinstance(operation, ms.nn.Cell):
        wanted += operation.set_train().trainable_params()
    seeds = (ms.Tensor(seed),)

    def run() -> None:
        for gradient in internals.run_backward([call(*inputs)], seeds, wanted, False, False):
            gradient.contiguous()  # or a view would cost nothing

    return run


def least_times(sides: list[Callable[[], None]], rounds: int) -> np.ndarray:
    times = np.empty((rounds + 1, len(sides)))
    for turn, side in np.ndindex(times.shape):
        start = time.perf_counter()
        sides[side]()
        times[turn, side] = (time.perf_counter() - start) * 1e3
    return times[1:].min(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="operations with one of these words in their title")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    ms.device_context.cpu.op_tuning.threads_num(1)
    ms.runtime.launch_blocking()
    tape.record_gradients()
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        porter.convert(PROGRAMS, folder)
        sys.path.insert(0, folder)
        ports = operations(Path(folder, PROGRAMS.name), "ported")
        print("| Operation | Inputs | PyTorch, ms | Port | Compiled |\n|---|---|---|---|---|")
        for title, (original, texts) in operations(PROGRAMS, "original").items():
            if not any(word in title for word in arguments.only):
                continue
            reference, seed = in_pytorch(original, texts)
            port = ports[title][0]
            ported = [in_mindspore(port, call, texts, seed) for call in (port, compiling.jit(port))]
            with compiling.eager_calls() as eager_calls:
                pytorch, eager, compiled = least_times([reference, *ported], arguments.rounds)
            ratios.append(eager / pytorch)
            shapes = ", ".join(dict.fromkeys(text.partition(":")[0] for text in texts))
            last = f"eager: {eager_calls[0]}" if eager_calls else f"{compiled:.1f}"
            print(f"| {title} | {shapes} | {pytorch:.1f} | {eager:.1f} | {last} |", flush=True)
    print(f"Eager port / PyTorch: median {statistics.median(ratios):.1f}, largest {max(ratios):.0f}")


if __name__ == "__main__":
    main()
