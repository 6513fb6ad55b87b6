"""Peak memory of a ported training step with and without torch.utils.checkpoint, each in a new process.

    python benchmarks/recompute_memory.py [--depth 12]

The blocks have large activations, dropout and almost no weights. Exits with 1 if the two gradients differ.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import porter

PROGRAM = """
import resource
import sys

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def step(rows):
    x = torch.randn(rows, 32)
    for block in blocks:
        x = x + (checkpoint(block, x, use_reentrant=False) if sys.argv[2] == "recomputed" else block(x))
    x.square().mean().backward()
    return blocks[0][1].weight.grad.abs().sum().item()


torch.manual_seed(0)
blocks = nn.ModuleList(
    nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 32))
    for _ in range(int(sys.argv[1]))
)
torch.manual_seed(1)  # from here on, both runs draw their masks from one stream
step(2)
idle = peak_mib()
gradient = step(16384)
print(peak_mib() - idle, gradient)
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=12)
    depth = parser.parse_args().depth
    memory, gradients = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        source, port = Path(folder, "step.py"), Path(folder, "port")
        source.write_text(PROGRAM)
        porter.convert(source, port)
        for mode in ("kept", "recomputed"):
            command = [sys.executable, str(port / "step.py"), str(depth), mode]
            printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
            memory[mode], gradients[mode] = map(float, printed.split()[-2:])
            print(f"activations {mode}: {memory[mode]:.0f} MiB above idle, gradient {gradients[mode]:.6g}")
    print(f"recomputing takes {memory['recomputed'] / memory['kept']:.2f} of the memory")
    return 0 if math.isclose(*gradients.values(), rel_tol=1e-5) else 1


if __name__ == "__main__":
    sys.exit(main())
