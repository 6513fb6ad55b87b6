"""Time a ported training step against a careful hand port, with PyTorch's and the --jit port's beside them.

    python benchmarks/training_speed.py [--rounds 100] [--threaded]

The programs are in training_programs/. Each side has its own process, and they take single steps in turn, so that a
busy machine slows all alike; a ratio is the median over the rounds. The time is wall time, since MindSpore's threads
spin while they wait, which CPU time would count as work. All start from the same weights, and their first losses must
agree. Exits with 1 if the eager port takes longer than the hand port, or the --jit port of the GPT over half as long.
"""

import argparse
import importlib
import itertools
import multiprocessing
import statistics
import sys
import tempfile
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import porter
from porter.compat.processor import avoid_slow_convolutions

PROGRAMS = Path(__file__).with_name("training_programs")
WARM_UP = 3
SETTLING_SECONDS = 0.05  # so that threads which still spin do not slow the next side
LIMITS = {("cnn", "port"): 1.0, ("gpt", "port"): 1.0, ("gpt", "--jit port"): 0.5}  # of the hand port's time


def batch_for(program: str) -> list[Any]:
    random = np.random.default_rng(0)
    if program == "cnn":
        return [random.standard_normal((32, 3, 32, 32), np.float32), random.integers(10, size=32)]
    return list(random.integers(65, size=(2, 2, 6, 64)))


def serve(folder: Path, program: str, threaded: bool, pipe: Connection) -> None:
    """Take a step on each request, and answer with its loss and its seconds."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder))
    is_torch = folder.name == "pytorch"
    framework = importlib.import_module("torch" if is_torch else "mindspore")
    if is_torch and not threaded:
        framework.set_num_threads(1)
    elif not threaded:  # MindSpore's threads spin while they wait, which a busy machine turns into noise
        framework.device_context.cpu.op_tuning.threads_num(1)
        framework.runtime.launch_blocking()
    warnings.filterwarnings("error", ".* runs eagerly")
    module = importlib.import_module(program)
    random = np.random.default_rng(0)
    for weight in module.model.parameters() if is_torch else module.model.trainable_params():
        weight.data.copy_(framework.tensor(0.1 * random.standard_normal(tuple(weight.shape), np.float32)))
    steps = module.train(itertools.repeat(batch_for(program)))
    while pipe.recv():
        start = time.perf_counter()
        loss = next(steps)
        if not is_torch:
            framework.common.api._pynative_executor.sync()  # the update may still be queued
        seconds = time.perf_counter() - start
        time.sleep(SETTLING_SECONDS)
        pipe.send((loss, seconds))


def measure(folders: dict[str, Path], program: str, rounds: int, threaded: bool) -> dict[str, list[float]]:
    context = multiprocessing.get_context("spawn")
    pipes, results = {}, {side: [] for side in folders}
    for side, folder in folders.items():
        pipes[side], theirs = context.Pipe()
        context.Process(target=serve, args=(folder, program, threaded, theirs), daemon=True).start()
        theirs.close()
    for order in itertools.islice(itertools.cycle(itertools.permutations(folders)), WARM_UP + rounds):
        for side in order:
            pipes[side].send(True)
            results[side].append(pipes[side].recv())
    for pipe in pipes.values():
        pipe.send(False)
    losses = {side: [loss for loss, _ in steps[:WARM_UP]] for side, steps in results.items()}
    if not all(np.allclose(found, losses["PyTorch"], rtol=1e-4) for found in losses.values()):
        sys.exit(f"The sides of {program} do not train the same: {losses}")
    return {side: [seconds for _, seconds in steps[WARM_UP:]] for side, steps in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--threaded", action="store_true", help="each framework's own threads, in place of one")
    parser.add_argument("--only", choices=["cnn", "gpt"])
    arguments, is_fast = parser.parse_args(), True
    avoid_slow_convolutions()  # for every side, and not only for those that import ms_compat
    with tempfile.TemporaryDirectory() as folder:
        ports = {"port": Path(folder, "port"), "--jit port": Path(folder, "compiled")}
        folders = {"PyTorch": PROGRAMS / "pytorch", "by hand": PROGRAMS / "by_hand", **ports}
        for side, port in ports.items():
            porter.convert(folders["PyTorch"], port, jit=side != "port")
        for program in [arguments.only] if arguments.only else ["cnn", "gpt"]:
            times = measure(folders, program, arguments.rounds, arguments.threaded)
            print(f"{program}:", ", ".join(f"{side} {statistics.median(t) * 1e3:.0f} ms" for side, t in times.items()))
            for side, reference in itertools.product(ports, ["by hand", "PyTorch"]):
                low, middle, high = statistics.quantiles(np.divide(times[side], times[reference]))
                print(f"  {side} / {reference}: {middle:.2f} (quartiles {low:.2f} to {high:.2f})", flush=True)
                if reference == "by hand" and middle > LIMITS.get((program, side), np.inf):
                    is_fast = False
    sys.exit(int(not is_fast))


if __name__ == "__main__":
    main()
