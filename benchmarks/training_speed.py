"""Time a ported training step against a careful hand port, with PyTorch's beside them.

    python benchmarks/training_speed.py [--rounds 30] [--threaded]

The programs are in training_programs/. Each side has its own process, and they take single steps in turn, so that a
busy machine slows all alike; a ratio is the median over the rounds. In one thread the time is CPU time. All start from
the same weights, and their first losses must agree. Exits with 1 if a port takes over 1.15 times the hand port's time.
"""

import argparse
import importlib
import itertools
import multiprocessing
import statistics
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import porter

PROGRAMS = Path(__file__).with_name("training_programs")
LIMIT, WARM_UP = 1.15, 3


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
    module = importlib.import_module(program)
    random = np.random.default_rng(0)
    for weight in module.model.parameters() if is_torch else module.model.trainable_params():
        weight.data.copy_(framework.tensor(0.1 * random.standard_normal(tuple(weight.shape), np.float32)))
    steps = module.train(itertools.repeat(batch_for(program)))
    clock = time.perf_counter if threaded else time.process_time
    while pipe.recv():
        start = clock()
        loss = next(steps)
        if not is_torch:
            framework.common.api._pynative_executor.sync()  # the update may still be queued
        pipe.send((loss, clock() - start))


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
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--threaded", action="store_true", help="each framework's own threads, in place of one")
    arguments, worst = parser.parse_args(), 0.0
    with tempfile.TemporaryDirectory() as folder:
        folders = {"PyTorch": PROGRAMS / "pytorch", "by hand": PROGRAMS / "by_hand", "port": Path(folder, "port")}
        porter.convert(folders["PyTorch"], folders["port"])
        for program in ("cnn", "gpt"):
            times = measure(folders, program, arguments.rounds, arguments.threaded)
            form = "value_and_grad" if "value_and_grad" in Path(folder, "port", f"{program}.py").read_text() else "tape"
            print(
                f"{program} ({form}):", ", ".join(f"{s} {statistics.median(t) * 1e3:.0f} ms" for s, t in times.items())
            )
            for side in ("by hand", "PyTorch"):
                low, middle, high = statistics.quantiles(np.divide(times["port"], times[side]))
                print(f"  port / {side}: {middle:.2f} (quartiles {low:.2f} to {high:.2f})", flush=True)
                worst = max(worst, middle) if side == "by hand" else worst
    sys.exit(int(worst > LIMIT))


if __name__ == "__main__":
    main()
