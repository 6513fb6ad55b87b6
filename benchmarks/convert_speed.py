"""Time `porter convert` on a tree against PaConvert, against its own rerun, and its start against `import torch`.

    python benchmarks/convert_speed.py path/to/timm [--paconvert FOLDER]

FOLDER is where `pip install --target FOLDER paconvert` put it. Every program gets compiled bytecode, as when installed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median_low

PORTER = ["-m", "porter"]


def timed(arguments: list[str], folder: str, **variables: str) -> tuple[float, float]:
    """Wall and CPU seconds, workers included."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"} | variables
    start, before = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, check=False)
    if done.returncode > 1 or b"Traceback" in done.stderr:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr.decode(errors='replace')[-2000:]}")
    return time.perf_counter() - start, sum(os.times()[2:4]) - before


def show(name: str, times: tuple[float, float], other: tuple[float, float] | None = None, what: str = "") -> None:
    ratio = f"  {times[0] / other[0]:.2f} wall, {times[1] / other[1]:.2f} CPU of {what}" if other else ""
    print(f"{name:24} {times[0]:6.2f} s wall {times[1]:6.2f} s CPU{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=lambda text: str(Path(text).resolve()))
    parser.add_argument("--paconvert", type=lambda text: str(Path(text).resolve()))
    parser.add_argument("--rounds", type=int, default=3, help="the programs take turns; medians are shown")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "warm.py").write_text("import torch, os\nlayer = torch.nn.Conv2d(\n    1, 2, 3)\n")
        timed([*PORTER, "convert", "warm.py", "-o", "warm"], folder)
        convert = [*PORTER, "convert", arguments.tree, "-o", "ported"]
        other = ["-m", "paconvert.main", "--no_format", "--in_dir"]
        if arguments.paconvert:
            timed([*other, "warm.py", "--out_dir", "warm_paddle.py"], folder, PYTHONPATH=arguments.paconvert)
        firsts, reruns, others = [], [], []
        for turn in range(arguments.rounds):
            shutil.rmtree(Path(folder, "ported"), ignore_errors=True)
            firsts.append(timed(convert, folder))
            reruns.append(timed(convert, folder))
            if arguments.paconvert:
                command = [*other, arguments.tree, "--out_dir", f"paddle{turn}"]
                others.append(timed(command, folder, PYTHONPATH=arguments.paconvert))
        show("porter convert", first := median_low(firsts))
        show("rerun", median_low(reruns), first, "the first run")
        if others:
            show("paconvert --no_format", median_low(others), first, "porter")
        starts = {"import torch": ["-c", "import torch"], "porter --help": [*PORTER, "--help"]}
        starts["porter explain"] = [*PORTER, "explain", "nn.Conv2d"]
        rounds = [{name: timed(command, folder) for name, command in starts.items()} for _ in range(4)]
        best = {name: min(times[name] for times in rounds) for name in starts}
        for name, times in best.items():
            show(name, times, None if name == "import torch" else best["import torch"], "import torch")


if __name__ == "__main__":
    main()
