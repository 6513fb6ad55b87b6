"""Does a port of transformers compute what PyTorch does, for a tiny random model of each of 40 architectures?

    python benchmarks/transformers_models.py [--only MODEL_TYPE]... [--work FOLDER]

It needs transformers installed. Each model is saved by PyTorch and loaded by the port, which runs without torch.
Compared are logits, loss and every gradient, in eval mode and in training with gradient checkpointing; greedy and
beam tokens; the spread of fresh weights; and the logits that PyTorch gets from the folder that the port saves.
"""

import argparse
import re
import runpy
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import porter

PROGRAM = Path(__file__).parent / "transformers_program"
TOLERANCE = 1e-3  # of a tensor's largest value, which allows for MindSpore's tanh
NOISE = 1e-3  # of the largest gradient: a smaller one, such as that of a key's bias, is rounding alone
SPREAD_TOLERANCE = 0.3  # for the mean and deviation of at least 256 random numbers
WITHOUT_TORCH = """
import sys, mindspore
sys.modules["torch"] = None
mindspore.runtime.launch_blocking()
import run
run.main()
"""


def error_of(name: str, expected: dict[str, np.ndarray], actual: dict[str, np.ndarray]) -> float:
    """In units of what is allowed."""
    wanted = expected.get(name, np.zeros_like(actual.get(name)))  # a missing gradient is one of zeros
    found = actual.get(name, np.zeros_like(wanted))
    if wanted.shape != found.shape:
        return np.inf
    difference = np.abs(wanted - found).max(initial=0)
    if name.startswith("tokens/"):
        return np.inf if difference else 0.0
    scale = np.abs(wanted).max(initial=0)
    if name.startswith("first/"):
        return difference / (SPREAD_TOLERANCE * scale + 1e-9)
    if "/gradient/" in name:
        family = name.partition("/gradient/")[0] + "/gradient/"
        scale = max(
            scale, NOISE * max(np.abs(value).max(initial=0) for key, value in expected.items() if family in key)
        )
    return difference / (TOLERANCE * scale) if np.isfinite(difference) else np.inf


def last_error(traceback: Path) -> str:
    return [line for line in traceback.read_text().splitlines() if re.match(r"[\w.]+(Error|Exception)", line)][-1][:150]


def judge(folder: Path) -> tuple[str, str]:
    for side, verdict in (("original", "unjudged"), ("port", "raises"), ("again", "raises")):
        if not (folder / f"{side}.npz").exists():
            error = folder / f"{side}.error"
            return verdict, f"{side}: {last_error(error) if error.exists() else 'crashed'}"
    expected, actual, again = (dict(np.load(folder / f"{side}.npz")) for side in ("original", "port", "again"))
    errors = {name: error_of(name, expected, actual) for name in expected.keys() | actual.keys()}
    errors["saved/logits"] = error_of("eval/logits", expected, again)
    if wrong := sorted(name for name, error in errors.items() if error > 1):
        return "WRONG", f"{len(wrong)} values, such as {wrong[0]} and {wrong[-1]}"
    worst_gradient = max(error for name, error in errors.items() if "/gradient/" in name)
    return "match", f"logits {errors['eval/logits'] * TOLERANCE:.0e}, gradients {worst_gradient * TOLERANCE:.0e}"


def run_side(side: str, work: Path, model_types: list[str]) -> None:
    start = ["-c", WITHOUT_TORCH] if side == "port" else ["run.py"]
    folder = work / "port" if side == "port" else PROGRAM
    subprocess.run(
        [sys.executable, "-X", "faulthandler", *start, work / "models", side, *model_types], cwd=folder, check=False
    )


def report(work: Path, model_types: list[str]) -> None:
    verdicts = {model_type: judge(work / "models" / model_type) for model_type in model_types}
    for model_type, (verdict, detail) in verdicts.items():
        print(f"{model_type:14}{verdict:10}{detail}")
    print(dict(Counter(verdict for verdict, _ in verdicts.values())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", metavar="MODEL_TYPE")
    parser.add_argument("--work", type=Path, help="keeps the port, the weights and each traceback")
    options = parser.parse_args()
    model_types = options.only or list(runpy.run_path(str(PROGRAM / "architectures.py"))["ARCHITECTURES"])
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        porter.convert(PROGRAM, work / "port")
        for side in ("original", "port", "again"):
            run_side(side, work, model_types)
        report(work, model_types)


if __name__ == "__main__":
    main()
