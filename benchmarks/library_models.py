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
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import porter

Builder = Callable[[str], tuple[torch.nn.Module, tuple[int, ...]]]

TOLERANCE = 1e-3  # of the largest output, which allows for MindSpore's tanh
SHARE_OF_EFFECT = 0.01  # of what the image does to the output, so that a model cannot match by its last bias alone
CALIBRATIONS = 3  # at most; each leaves 1% of the variance that a BatchNorm had
SECONDS_EACH = 600
WITHOUT_TORCH = "import sys, mindspore; sys.modules['torch'] = None; mindspore.runtime.launch_blocking(); import run"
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
# The PyTorch program that is ported. Each model runs in a fork of its own, so that a crash costs only that one.
PROGRAM = f"""
import os, signal, sys, traceback
import numpy as np
import torch

def run(name):
    model, _ = build(name)
    model.load_state_dict(torch.load("../weights.pt"))
    model.eval()
    with torch.no_grad():
        output = model(torch.from_numpy(np.load("../images.npy")))
    np.save("../output.npy", output.numpy())

for line in sys.stdin:
    name = line.strip()
    if os.fork() == 0:
        signal.alarm({SECONDS_EACH})
        try:
            run(name)
        except BaseException:
            with open("../" + name + ".error", "w") as file:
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


def effect_of_image(output: np.ndarray) -> float:
    return np.abs(output[0] - output[1]).max() / np.abs(output).max()


def calibrated_output(model: torch.nn.Module, images: torch.Tensor) -> np.ndarray:
    """Fresh weights would hide faults: many are all zeros or ones, and a deep net's signal fades to nothing."""
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter.add_(0.05 * torch.randn(parameter.shape))
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm)]
    if not norms:
        return model(images).numpy()
    for _ in range(CALIBRATIONS):
        for norm in norms:
            norm.momentum = 0.99  # not 1, since two samples may show next to no variance
            norm.train()
        model(images)
        output = model.eval()(images).numpy()
        if effect_of_image(output) > TOLERANCE:
            break
    return output


@torch.no_grad()
def original_output(build: Builder, name: str, work: Path) -> np.ndarray:
    """It leaves the weights and the two images for the port."""
    torch.manual_seed(0)
    model, shape = build(name)
    images = torch.randn(2, *shape)
    images[1] += torch.randn(shape[0], 1, 1)  # another colour, since pooling makes all noise look alike
    output = calibrated_output(model.eval(), images)
    torch.save(model.state_dict(), work / "weights.pt")
    np.save(work / "images.npy", images.numpy())
    return output


class Port:
    def __init__(self, work: Path) -> None:
        self.work = work
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", WITHOUT_TORCH]
        self.process = subprocess.Popen(command, cwd=work / "port", env=environment, **pipes)

    def output(self, name: str) -> np.ndarray | str:
        """The model's output, or why there is none."""
        result, error = self.work / "output.npy", self.work / f"{name}.error"
        result.unlink(missing_ok=True)
        error.unlink(missing_ok=True)
        print(name, file=self.process.stdin, flush=True)
        if "done\n" not in self.process.stdout:
            sys.exit("The port stopped.")
        if result.exists():
            return np.load(result)
        lines = error.read_text().splitlines() if error.exists() else []
        messages = (line for line in reversed(lines) if re.match(r"\w+(Error|Exception)", line))
        return next(messages, "crashed or timed out")


def judge(want: np.ndarray, got: np.ndarray | str) -> tuple[str, str]:
    if isinstance(got, str):
        return "raises", got[:200]
    if got.shape != want.shape:
        return "differs", f"shape {got.shape}, not {want.shape}"
    error = np.abs(got - want).max() / np.abs(want).max()
    effect = effect_of_image(want)
    figures = f"off by {error:.0e}; the two images differ by {effect:.0e}"
    if not error <= TOLERANCE:
        return "differs", figures
    return "matches" if error < effect * SHARE_OF_EFFECT else "unjudged", figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=BUILDERS)
    parser.add_argument("--only", action="append", help="a pattern on the names")
    parser.add_argument("--work", type=Path, help="keeps the port, and each failure's traceback")
    options = parser.parse_args()
    work = (options.work or Path(tempfile.mkdtemp())).resolve()
    source = work / "original/run.py"
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(BUILDERS[options.library] + PROGRAM)
    porter.convert(source.parent, work / "port")
    port = Port(work)
    definitions: dict[str, Builder] = {}
    exec(BUILDERS[options.library], definitions)
    patterns = options.only or ["*"]
    names = [name for name in model_names(options.library) if any(fnmatch.fnmatch(name, one) for one in patterns)]
    matched = 0
    for name in names:
        verdict, detail = judge(original_output(definitions["build"], name, work), port.output(name))
        matched += verdict == "matches"
        print(f"{verdict:8} {name}: {detail}", flush=True)
    (work / "weights.pt").unlink(missing_ok=True)
    print(f"{matched} of {len(names)} match")


if __name__ == "__main__":
    main()
