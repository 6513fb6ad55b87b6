"""Does a port that builds a library's models by name give PyTorch's output, from PyTorch's weights?

    python benchmarks/library_models.py torchvision|timm [--only PATTERN]... [--work FOLDER]

It needs the library installed. It takes torchvision's every classification model, or timm's smallest of each file.
"""

import argparse
import fnmatch
import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import porter

TOLERANCE = 1e-3  # of the largest output, which allows for MindSpore's tanh
SECONDS_EACH = 300
BUILDERS = {
    "torchvision": """
import torchvision

def build(name):
    side = {"inception_v3": 96, "maxvit_t": 224}.get(name, 224 if name.startswith("vit_") else 64)
    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    return torchvision.models.get_model(name, **options), (3, side, side)
""",
    "timm": """
import timm

def build(name):
    model = timm.create_model(name)
    return model, model.default_cfg.get("input_size", (3, 224, 224))
""",
}
# A PyTorch program. The original saves weights and the port loads them; each model runs in a fork of its own.
PROGRAM = """
import os, signal, sys, traceback
import numpy as np
import torch

def run(name, weights, result):
    model, shape = build(name)
    if os.path.exists(weights):
        model.load_state_dict(torch.load(weights))
    else:
        with torch.no_grad():
            for parameter in model.parameters():
                if parameter.min() == parameter.max():  # zeros and ones would hide faults
                    parameter.add_(0.05 * torch.randn(parameter.shape))
        torch.save(model.state_dict(), weights)
    image = np.random.RandomState(0).randn(1, *shape).astype(np.float32)
    model.eval()
    with torch.no_grad():
        output = model(torch.from_numpy(image))
    np.save(result, output.numpy())

for line in sys.stdin:
    name, weights, result = line.rstrip().split("\\t")
    if os.fork() == 0:
        signal.alarm(SECONDS_EACH)
        try:
            run(name, weights, result)
        except BaseException:
            with open(result + ".error", "w") as file:
                traceback.print_exc(file=file)
        os._exit(0)
    os.wait()
    print("done", flush=True)
"""
SIZE_WORDS = ("atto", "femto", "pico", "nano", "xxs", "xs", "tiny", "_t$", "_t_", "mini", "small", "_s$", "base")


def model_names(library: str) -> list[str]:
    package = importlib.import_module(library)
    if library == "torchvision":
        return package.models.list_models(package.models)
    families = (package.list_models(module=family) for family in package.list_modules())
    return [min(names, key=size_rank) for names in families if names]


def size_rank(name: str) -> int:
    """timm lists a family's models by their number, so the first is the smallest unless a word says otherwise."""
    return next((rank for rank, word in enumerate(SIZE_WORDS) if re.search(word, name)), len(SIZE_WORDS))


class Side:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([sys.executable, "run.py"], cwd=folder, env=environment, **pipes)

    def output(self, name: str, weights: Path) -> np.ndarray | str:
        """The model's output, or why there is none."""
        result = self.folder.parent / "results" / f"{name}.{self.folder.name}.npy"
        error = Path(f"{result}.error")
        result.parent.mkdir(exist_ok=True)
        result.unlink(missing_ok=True)
        error.unlink(missing_ok=True)
        print(name, weights, result, sep="\t", file=self.process.stdin, flush=True)
        if "done\n" not in self.process.stdout:
            sys.exit(f"{self.folder / 'run.py'} stopped")
        if result.exists():
            return np.load(result)
        lines = error.read_text().splitlines() if error.exists() else []
        return next(
            (line for line in reversed(lines) if re.match(r"\w+(Error|Exception)", line)), "crashed or timed out"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=BUILDERS)
    parser.add_argument("--only", action="append", help="a pattern on the names")
    parser.add_argument("--work", type=Path, help="keeps the port, and each failure's traceback")
    options = parser.parse_args()
    work = (options.work or Path(tempfile.mkdtemp())).resolve()
    (work / "original").mkdir(parents=True, exist_ok=True)
    program = BUILDERS[options.library] + PROGRAM.replace("SECONDS_EACH", str(SECONDS_EACH))
    (work / "original/run.py").write_text(program)
    porter.convert(work / "original", work / "port")
    original, port = Side(work / "original"), Side(work / "port")
    patterns = options.only or ["*"]
    names = [name for name in model_names(options.library) if any(fnmatch.fnmatch(name, one) for one in patterns)]
    matched = judged = 0
    for name in names:
        weights = work / "weights.pt"
        weights.unlink(missing_ok=True)
        want = original.output(name, weights)
        if isinstance(want, str) or not np.isfinite(want).all():
            print(f"not judged  {name}: in PyTorch, {want if isinstance(want, str) else 'not finite'}", flush=True)
            continue
        got = port.output(name, weights)
        judged += 1
        if isinstance(got, str):
            print(f"raises      {name}: {got[:200]}", flush=True)
            continue
        error = np.abs(got - want).max() / np.abs(want).max() if got.shape == want.shape else np.inf
        matched += error <= TOLERANCE
        print(f"{'matches' if error <= TOLERANCE else 'differs':11} {name}: {error:.0e}", flush=True)
    print(f"{matched} of {judged} match")


if __name__ == "__main__":
    main()
