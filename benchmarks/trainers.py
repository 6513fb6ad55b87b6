"""Do programs on accelerate, Lightning, torchmetrics, Trainer and peft behave the same once they are ported?

    python benchmarks/trainers.py loops|hub [--only cases|replays|parallel] [--ported-python PYTHON] [--work FOLDER]

`loops` are the programs in trainer_programs/ that need no transformers, and `hub` the others, which download
distilbert. The libraries must be installed. Give a Python without torch to prove that the port needs none.
"""

import argparse
import json
import math
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import porter

PROGRAMS = Path(__file__).with_name("trainer_programs")
FILES = {"loops": ["accelerate_*", "lightning_*", "metric_*", "parallel_*"], "hub": ["trainer_*"]}
STEPS = 10
Verdict = tuple[str, bool, str]  # what was checked, whether it holds, and a detail


def difference(original: object, ported: object, place: str = "") -> str:
    """The first one, or nothing. Numbers may be off by 1e-4 of themselves or by 2e-5."""
    if isinstance(original, list) and isinstance(ported, list):
        original, ported = dict(enumerate(original)), dict(enumerate(ported))
    if isinstance(original, dict) and isinstance(ported, dict) and original.keys() == ported.keys():
        found = (difference(original[key], ported[key], f"{place}[{key}]") for key in original)
        return next(filter(None, found), "")
    if isinstance(original, float) and isinstance(ported, float):
        are_both_nan = math.isnan(original) and math.isnan(ported)
        is_same = are_both_nan or math.isclose(original, ported, rel_tol=1e-4, abs_tol=2e-5)
    else:
        is_same = original == ported and type(original) is type(ported)
    return "" if is_same else f"{place}: {original!r:.300} in PyTorch, {ported!r:.900} in the port"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass
class Bench:
    work: Path
    ported_python: str

    def run(self, name: str, *command: object) -> Path:
        """In a new folder, which is returned."""
        folder = self.work / "runs" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        path = f"{Path(str(command[0])).parent}{os.pathsep}{os.environ['PATH']}"  # msrun starts `python`
        environment = os.environ | {"PATH": path, "GLOO_SOCKET_IFNAME": "lo"}
        with (folder / "log").open("w") as log:
            done = subprocess.run(list(map(str, command)), cwd=folder, env=environment, stdout=log, stderr=log)
        if done.returncode:
            raise SystemExit(f"{name} failed; see {folder / 'log'}")
        return folder

    def compared(self, name: str, original: Path, ported: Path) -> Iterator[Verdict]:
        results = json.loads(ported.read_text())
        for case, expected in json.loads(original.read_text()).items():
            detail = expected.get("error") or difference(expected, results[case])
            yield f"{name}: {case}", not detail, detail

    def cases(self) -> Iterator[Verdict]:
        for script in sorted((self.work / "source").glob("*_cases.py")):
            original = self.run(script.stem, sys.executable, script)
            ported = self.run(f"{script.stem}-port", self.ported_python, self.work / "port" / script.name)
            yield from self.compared(script.stem, original / "results.json", ported / "results.json")

    def parallel(self) -> Iterator[Verdict]:
        """Two processes over loopback, under torchrun and under msrun."""
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
        msrun = [self.ported_python, "-m", "mindspore.parallel.cluster.run", "--worker_num=2", "--local_worker_num=2"]
        for library in ("accelerate", "lightning"):
            folders = []
            for side, launcher in (("source", torchrun), ("port", [*msrun, "--join=True"])):
                address = ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
                script = self.work / side / "parallel_jobs.py"
                folders.append(self.run(f"parallel-{library}-{side}", *launcher, *address, script, library))
            for rank in range(2):
                yield from self.compared(f"{library}, rank {rank}", *(one / f"results-{rank}.json" for one in folders))

    def replay(self, script: str, *arguments: object, keep_weights: bool = False) -> Verdict:
        folder = self.work / "runs" / "replay"
        folder.mkdir(parents=True, exist_ok=True)
        scripts = self.work / "source" / script, self.work / "port" / script
        words = list(map(str, arguments))
        result = porter.replay_training(
            *scripts, words, steps=STEPS, ported_python=self.ported_python, cwd=folder, keep_weights=keep_weights
        )
        detail = json.dumps({key: result.to_json()[key] for key in ("first_divergence", "excused", "notes")})
        return f"replay: {script} {' '.join(map(str, arguments))}", result.ok and len(result.steps) == STEPS, detail

    def replays_of_loops(self) -> Iterator[Verdict]:
        """The resumed runs start from the files that PyTorch wrote."""
        for script, saved in (("accelerate_loop.py", "state"), ("lightning_module.py", "checkpoints/last.ckpt")):
            yield self.replay(script)
            first = self.run(f"{script}-first", sys.executable, self.work / "source" / script, "--epochs=1")
            yield self.replay(script, "--epochs=4", f"--resume={first / saved}", keep_weights=True)

    def replays_of_hub(self) -> Iterator[Verdict]:
        for options in ([], ["--lora"]):
            yield self.replay("trainer_finetuning.py", *options)

    def round_trips(self) -> Iterator[Verdict]:
        """What the port has fine-tuned gives the same logits in PyTorch."""
        import peft
        import transformers

        loaders = transformers.AutoModelForSequenceClassification, peft.AutoPeftModelForSequenceClassification
        for options, loader in zip(([], ["--lora"]), loaders, strict=True):
            script = self.work / "port" / "trainer_finetuning.py"
            saved = self.run(f"finetuning{len(options)}", self.ported_python, script, *options) / "finetuned"
            words = transformers.AutoTokenizer.from_pretrained(saved)("the film was great", return_tensors="pt")
            logits = loader.from_pretrained(saved)(**words).logits.detach().numpy()
            error = np.abs(logits - np.load(saved / "logits.npy")).max()
            yield f"back in PyTorch: {script.name} {' '.join(options)}", bool(error < 1e-5), f"off by {error:.1e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", choices=FILES)
    parser.add_argument("--only", choices=["cases", "replays", "parallel", "round-trips"])
    parser.add_argument("--ported-python", default=sys.executable)
    parser.add_argument("--work", type=Path, help="keeps the port, so that a rerun converts less")
    options = parser.parse_args()
    bench = Bench((options.work or Path(tempfile.mkdtemp())).resolve(), options.ported_python)
    source = bench.work / "source"
    source.mkdir(parents=True, exist_ok=True)
    for pattern in ("cases", *FILES[options.programs]):
        for file in PROGRAMS.glob(f"{pattern}.py"):
            shutil.copy(file, source)
    for finding in porter.convert(source, bench.work / "port").findings:
        print(f"{finding.path}:{finding.line}: {finding.code} {finding.message}")
    parts = {
        "loops": {"cases": bench.cases, "replays": bench.replays_of_loops, "parallel": bench.parallel},
        "hub": {"cases": bench.cases, "replays": bench.replays_of_hub, "round-trips": bench.round_trips},
    }
    failures = 0
    for name, part in parts[options.programs].items():
        for what, holds, detail in part() if options.only in (None, name) else ():
            print("ok    " if holds else "FAILED", what, detail, flush=True)
            failures += not holds
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
