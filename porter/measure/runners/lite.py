"""A `.ms` file, through an interpreter that has `mindspore_lite`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from porter.errors import PorterError
from porter.graph.feeds import fit_inputs
from porter.graph.records import TensorView
from porter.measure.counters import Meter
from porter.measure.dumps import Dump
from porter.measure.options import BenchOptions
from porter.measure.results import LayerCost
from porter.measure.runners.base import Runner, Unavailable
from porter.measure.sources import ModelSource
from porter.runtime import Inputs

_NAME_PYTHON = "Name a Python that has mindspore_lite with --lite-python."
_NO_LAYERS = "Lite's Python package cannot stop between ops. Use its `benchmark` program on the device."


class LiteRunner(Runner):
    def __init__(self, source: ModelSource, options: BenchOptions, stack: ExitStack) -> None:
        super().__init__(source, options, stack)
        with source.model.open("rb") as stream:
            if stream.read(8)[4:7] != b"MSL":
                raise PorterError(f"{source.label} is not a MindSpore Lite model.", "Make one with Lite's converter.")
        python = options.lite_python or (sys.executable if find_spec("mindspore_lite") else None)
        if python is None or (found := shutil.which(python)) is None:
            cause = f"There is no interpreter {python}." if python else "A .ms file needs the mindspore_lite package."
            raise PorterError(cause, _NAME_PYTHON)
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._start(os.path.abspath(found), stack)
        device = "ascend" if options.device.lower().startswith("ascend") else options.device.lower()
        inputs = self._ask(
            "load", path=str(source.model.resolve()), threads=options.threads, half=options.half, device=device
        )
        self.declared = [TensorView(name, dtype, tuple(shape)) for name, dtype, shape in inputs]
        if options.half:
            self.result.notes.append("Lite uses half precision only where the processor has it, such as ARMv8.2.")
        if device != "cpu":
            self.result.notes.append("Lite falls back to the CPU for whatever the device cannot run.")

    def _start(self, python: str, stack: ExitStack) -> None:
        # Importing MindSpore adds its own libraries to the path, and Lite has others of the same names.
        paths = [entry for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":") if "/mindspore/" not in entry]
        code = Path(__file__).with_name("lite_worker.py").read_text(encoding="utf-8")
        try:
            self._process: Any = subprocess.Popen(
                [python, "-c", code],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context((self._folder / "log").open("wb")),
                cwd=self._folder,
                env={**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, paths))},
                bufsize=0,
            )
        except OSError as error:
            raise PorterError(f"Cannot start {python}: {error.strerror}.", _NAME_PYTHON) from error
        stack.enter_context(self._process)
        stack.callback(self._process.kill)

    def _ask(self, job: str, **arguments: Any) -> Any:
        answer: dict[str, Any] = {"error": "the interpreter stopped"}
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps({"job": job, **arguments}).encode() + b"\n")
            # A site's start-up code may print before the worker has claimed stdout.
            answer = next((json.loads(line) for line in self._process.stdout if line.startswith(b'{"')), answer)
        if "error" not in answer:
            return answer["result"]
        log = (self._folder / "log").read_text(errors="replace").strip().splitlines()
        detail = next((line for line in log if "ERROR" in line), log[-1] if log else "").rpartition("] ")[2]
        remedy = _NAME_PYTHON if "mindspore_lite'" in answer["error"] else f"Its log says: {detail}" if detail else ""
        raise PorterError(f"MindSpore Lite could not {job} {self.source.label}: {answer['error']}", remedy)

    def feed(self, inputs: Inputs) -> None:
        views = self.declared or []
        # Lite can resize its inputs, and has int32 where the original has int64.
        free = [replace(view, shape=(None,) * len(view.shape or ())) for view in views]
        for index, (view, array) in enumerate(zip(views, fit_inputs(free, inputs).values(), strict=True)):
            if view.shape and array.ndim == 4 and array.shape[1] == view.shape[3] != array.shape[3]:
                array = array.transpose(0, 2, 3, 1)
                self.result.notes.append(f"The input {view.name!r} was transposed from NCHW to the model's NHWC.")
            elif array.ndim == 4:
                self.result.notes.append(f"The input {view.name!r} is taken as it is; Lite's images are usually NHWC.")
            np.save(self._folder / f"input_{index}.npy", np.array(array, order="C"))
        self._ask("feed")

    def run(self) -> Any:
        return self._ask("time")

    def timed_run(self) -> float:
        return float(self.run())

    def outputs(self) -> dict[str, Any]:
        return {name: np.load(self._folder / f"output_{index}.npy") for index, name in enumerate(self._ask("outputs"))}

    def time_by_layer(self, loops: int) -> list[LayerCost]:
        raise Unavailable(_NO_LAYERS)

    def count_by_layer(self, meter: Meter, loops: int) -> list[LayerCost]:
        raise Unavailable(_NO_LAYERS)

    def dump(self, dump: Dump) -> None:
        raise Unavailable(_NO_LAYERS)
