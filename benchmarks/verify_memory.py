"""Peak memory of a verification at one depth and at ten times that depth, each in a new process.

Usage: python benchmarks/verify_memory.py [--depth N]

The blocks have large activations and almost no weights, so any growth is that of kept activations.
"""

import argparse
import resource
import subprocess
import sys

SHAPE = (2, 16, 128, 128)
LAYERS_PER_BLOCK = 2


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def verify(depth, shape):
    from mindspore import nn
    from torch import nn as torch_nn

    from porter import assert_parity

    def residual(self, x):
        for block in self.blocks:
            x = x + block(x)
        return x

    original = type("Net", (torch_nn.Module,), {"forward": residual})()
    original.blocks = torch_nn.ModuleList(
        torch_nn.Sequential(torch_nn.Conv2d(16, 16, 1), torch_nn.ReLU()) for _ in range(depth)
    )
    ported = type("Net", (nn.Cell,), {"construct": residual})()
    ported.blocks = nn.CellList(
        [nn.SequentialCell(nn.Conv2d(16, 16, 1, has_bias=True), nn.ReLU()) for _ in range(depth)]
    )
    assert_parity(original, ported, "x".join(map(str, shape)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=3)
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        verify(1, (1, 16, 2, 2))  # loads both frameworks
        floor = peak_mib()
        verify(options.depth, SHAPE)
        print(floor, peak_mib())
        return
    activation = 4 * SHAPE[0] * SHAPE[1] * SHAPE[2] * SHAPE[3] / 2**20
    peaks = []
    for depth in (options.depth, 10 * options.depth):
        command = [sys.executable, __file__, "--measure", "--depth", str(depth)]
        floor, peak = map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-2:])
        peaks.append(peak)
        total = depth * (LAYERS_PER_BLOCK + 1) * activation
        print(f"{depth} blocks, {total:.0f} MiB of activations: peak {peak:.0f} MiB, {peak - floor:.0f} above idle")
    print(f"ten times the depth takes {peaks[1] / peaks[0]:.2f} times the memory")


if __name__ == "__main__":
    main()
