"""Convert a large tree once: failures, whether every output parses, the pace by quarter, and peak memory.

python benchmarks/convert_scale.py path/to/transformers [--output FOLDER]
"""

import argparse
import ast
import os
import resource
import tempfile
import time
import warnings
from itertools import pairwise
from pathlib import Path

import porter


def measure(tree: Path, output: Path) -> None:
    moments, start = [time.perf_counter()], time.perf_counter()
    result = porter.convert(tree, output, progress=lambda *_: moments.append(time.perf_counter()))
    wall, cpu = time.perf_counter() - start, sum(os.times()[:4])
    peaks = [resource.getrusage(who).ru_maxrss // 1024 for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    lines = [(tree / file.path).read_bytes().count(b"\n") for file in result.files]
    print(f"{len(lines):,} files, {sum(lines):,} lines: {wall:.0f} s wall, {cpu:.0f} s CPU")
    print(f"{sum(lines) / cpu:,.0f} lines a CPU second; peak MiB: {peaks[0]} main, {peaks[1]} the largest worker")
    quarters = pairwise(len(lines) * part // 4 for part in range(5))  # files are handed out in this order
    print("lines a second, by quarter:", *(f"{sum(lines[a:b]) / (moments[b] - moments[a]):,.0f}" for a, b in quarters))
    print(dict(result.counts), *(finding for finding in result.findings if finding.level == "error"), sep="\n")
    warnings.simplefilter("ignore")
    for path in (paths := sorted(output.rglob("*.py"))):
        ast.parse(path.read_bytes(), str(path))
    print(f"all {len(paths):,} Python files of the output parse")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=Path)
    parser.add_argument("--output", type=Path, help="a new folder, to keep the port")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(arguments.tree, arguments.output or Path(folder, "ported"))


if __name__ == "__main__":
    main()
