"""Convert one long function, and one that is ten times as long. The time should grow about tenfold too.

python benchmarks/convert_growth.py [--statements N]
"""

import argparse
import tempfile
import textwrap
import time
from pathlib import Path

import porter

GROWTH = 10
OPENING = """import torch
from torch import nn


def work(flag):
    x = torch.ones(4, 4)
    layer = nn.Linear(4, 4)
"""
# What the function repeats; `{n}` counts the repetitions.
BODIES = {
    "in-place methods": "x.add_({n})",
    "item assignments": "x[0] = {n}",
    "augmented assignments": "x += {n}",
    "writes through views": "v{n} = x[0]\nv{n}.mul_(2)",
    "writes to new tensors": "t{n} = torch.zeros(4)\nt{n}.add_(1)",
    "branches": "if flag:\n    x = x + {n}",
    "layer calls": "x = layer(x).softmax(1)",
}


def cpu_seconds(body: str, repetitions: int) -> float:
    statements = "\n".join(body.format(n=n) for n in range(repetitions))
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "long.py")
        source.write_text(OPENING + textwrap.indent(f"{statements}\nreturn x\n", "    "))
        start = time.process_time()
        result = porter.convert(source, Path(folder, "ported"), jobs=1)
        seconds = time.process_time() - start
    if result.files[0].status != "ported":
        raise SystemExit(f"Not ported: {result.files[0].findings}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--statements", type=int, default=300, help="repetitions in the shorter function")
    count = parser.parse_args().statements
    for name, body in BODIES.items():
        cpu_seconds(body, 1)  # loads what only the first run has to
        fixed, short, long = (cpu_seconds(body, repetitions) for repetitions in (1, count, count * GROWTH))
        growth = (long - fixed) / (short - fixed)
        print(f"{name:24} {short:6.2f} s {long:6.2f} s CPU  {growth:5.1f} times, less {fixed:.2f} s fixed", flush=True)


if __name__ == "__main__":
    main()
