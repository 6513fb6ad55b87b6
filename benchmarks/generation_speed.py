"""Time greedy generation with a language model in PyTorch, and with the transformers that porter has ported.

    python benchmarks/generation_speed.py PORT [--model distilbert/distilgpt2] [--tokens 20] [--rounds 5]

PORT is the port of any project that uses the model's architecture. Each side has its own process with one thread, they
take turns, and the time is wall time. Both must give the same tokens. Exits with 1 beyond 5 times PyTorch's time.
"""

import argparse
import importlib
import multiprocessing
import statistics
import sys
import time
from multiprocessing.connection import Connection

LIMIT = 5
PROMPT = [[464, 3616, 286, 1204, 318]]


def serve(port: str | None, name: str, count: int, pipe: Connection) -> None:
    """Generate on each request, and answer with the tokens and the seconds."""
    framework = importlib.import_module("mindspore" if port else "torch")
    if port:
        sys.path.insert(0, port)
        framework.device_context.cpu.op_tuning.threads_num(1)
        framework.runtime.launch_blocking()
    else:
        framework.set_num_threads(1)
    model = importlib.import_module("transformers").AutoModelForCausalLM.from_pretrained(name)
    while pipe.recv():
        start = time.perf_counter()
        tokens = model.generate(framework.tensor(PROMPT), min_new_tokens=count, max_new_tokens=count, do_sample=False)
        pipe.send((tokens.tolist(), time.perf_counter() - start))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("port")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=5)
    arguments, context, pipes = parser.parse_args(), multiprocessing.get_context("spawn"), []
    for port in (None, arguments.port):
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(port, arguments.model, arguments.tokens, theirs), daemon=True).start()
        theirs.close()
        pipes.append(ours)
    rounds = []
    for _ in range(arguments.rounds + 1):  # the first warms up
        (expected, original), (found, ported) = (pipe.send(True) or pipe.recv() for pipe in pipes)
        if found != expected:
            sys.exit(f"The port generates {found}, and PyTorch {expected}")
        rounds.append((original, ported, ported / original))
    for pipe in pipes:
        pipe.send(False)
    original, ported, ratio = map(statistics.median, zip(*rounds[1:], strict=True))
    print(f"PyTorch {original:.2f} s, port {ported:.2f} s, port / PyTorch {ratio:.2f}")
    sys.exit(int(ratio > LIMIT))


if __name__ == "__main__":
    main()
