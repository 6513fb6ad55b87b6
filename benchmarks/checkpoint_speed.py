"""Time and peak memory of `porter checkpoint`, beside the usual script and `cp`, in one run (Linux).

    python benchmarks/checkpoint_speed.py FOLDER [--gib 3] [--huge]

FOLDER needs about three times the size free. `--huge` also sends one tensor over 2 GiB through MindSpore and back.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_TENSOR_MIB = 64
_MAKE = """
import sys, torch
state = {}
for layer in range(int(sys.argv[2])):
    state[f"{layer}.fc.weight"], state[f"{layer}.fc.bias"] = torch.rand(4096, 4096), torch.rand(4096)
    state[f"{layer}.norm.weight"], state[f"{layer}.norm.bias"] = torch.rand(4096), torch.rand(4096)
torch.save(state, sys.argv[1])
"""
_USUAL = """
import sys, torch, mindspore as ms
rename = lambda key: key.replace("norm.weight", "norm.gamma").replace("norm.bias", "norm.beta")
state = torch.load(sys.argv[1], map_location="cpu")
ms.save_checkpoint([{"name": rename(key), "data": ms.Tensor(t.numpy())} for key, t in state.items()], sys.argv[2])
"""
_MAKE_HUGE = "import sys, torch; torch.save({'table': torch.rand(2**15 + 2**11, 2**14)}, sys.argv[1])"
_COMPARE = """
import sys, numpy, torch, mindspore as ms
original, kind = torch.load(sys.argv[1], mmap=True), sys.argv[2].rpartition(".")[2]
loaded = torch.load(sys.argv[2], mmap=True) if kind == "pt" else ms.load_checkpoint(sys.argv[2], format=kind)
assert len(loaded) == len(original)
for got, expected in zip(loaded.values(), original.values()):
    assert numpy.array_equal(got.numpy(), expected.numpy())
"""


def measure(*command: object) -> tuple[float, float]:
    """Seconds and peak resident MiB. This process stays small, since a child starts with its parent's peak."""
    os.sync()  # an earlier command's writes must not be billed to this one
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def python(code: str, *arguments: object) -> tuple[float, float]:
    return measure(sys.executable, "-c", code, *arguments)


def porter(source: Path, target: Path) -> tuple[float, float]:
    return measure(sys.executable, "-m", "porter", "checkpoint", source, "-o", target)


def compare_speed(folder: Path, gib: float, repeats: int) -> None:
    source, target = folder / "source.pt", folder / "target.ckpt"
    python(_MAKE, source, round(gib * 1024 / _TENSOR_MIB))
    commands = {
        "cp": lambda: measure("cp", source, target),
        "usual script": lambda: python(_USUAL, source, target),
        "porter": lambda: porter(source, target),
    }
    runs = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            target.unlink(missing_ok=True)
            runs[name].append(command())
    python(_COMPARE, source, target)
    print(f"{source.stat().st_size / 2**30:.2f} GiB, largest tensor {_TENSOR_MIB} MiB, median of {repeats}")
    seconds = {name: statistics.median(run[0] for run in measured) for name, measured in runs.items()}
    for name, measured in runs.items():
        speed, peak = seconds["usual script"] / seconds[name], max(run[1] for run in measured)
        print(f"  {name:13}{seconds[name]:6.1f} s {speed:5.1f}x {peak:7.0f} MiB", flush=True)
    source.unlink()
    target.unlink()


def convert_huge(folder: Path) -> None:
    source, back = folder / "huge.pt", folder / "back.pt"
    python(_MAKE_HUGE, source)
    print(f"one tensor of {source.stat().st_size / 2**30:.2f} GiB")
    for there in (folder / "huge.ckpt", folder / "huge.safetensors"):
        for origin, target in ((source, there), (there, back)):
            seconds, peak = porter(origin, target)
            python(_COMPARE, source, target)
            print(f"  {origin.suffix} to {target.suffix}: {seconds:.1f} s, {peak:.0f} MiB, loads equal", flush=True)
        there.unlink()
        back.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gib", type=float, default=3)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--huge", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        for gib in (options.gib, options.gib / 10):
            compare_speed(Path(name), gib, options.repeats)
        if options.huge:
            convert_huge(Path(name))


if __name__ == "__main__":
    main()
