"""Runs a `.ms` model in the user's interpreter, which may be Python 3.7 and has no porter.

It answers each line of JSON on stdin with one on stdout. Arrays are files in the working directory.
"""

from __future__ import annotations

import json
import os
import sys
import time
from importlib import import_module
from typing import Any


class Worker:
    def load(self, path: str, threads: int, half: bool, device: str) -> Any:
        self.lite, self.numpy = import_module("mindspore_lite"), import_module("numpy")
        context = self.lite.Context()
        context.target = [device]
        context.cpu.thread_num = threads
        context.cpu.thread_affinity_mode = 0  # the process is bound already, if the user asked for that
        if device in ("cpu", "gpu"):
            getattr(context, device).precision_mode = "preferred_fp16" if half else "enforce_fp32"
        self.model = self.lite.Model()
        self.model.build_from_file(path, self.lite.ModelType.MINDIR_LITE, context)
        self.inputs = self.model.get_inputs()
        return [[tensor.name, tensor.dtype.name.lower(), list(tensor.shape)] for tensor in self.inputs]

    def feed(self) -> None:
        arrays = [self.numpy.load(f"input_{index}.npy") for index in range(len(self.inputs))]
        shapes = [list(array.shape) for array in arrays]
        if shapes != [list(tensor.shape) for tensor in self.inputs]:
            self.model.resize(self.inputs, shapes)
        for index, array in enumerate(arrays):
            self.inputs[index].set_data_from_numpy(array)

    def time(self) -> float:
        start = time.perf_counter()
        self.model.predict(self.inputs)
        return (time.perf_counter() - start) * 1000

    def outputs(self) -> list[str]:
        outputs = self.model.predict(self.inputs)
        for index, tensor in enumerate(outputs):
            self.numpy.save(f"output_{index}.npy", tensor.get_data_to_numpy())
        return [tensor.name for tensor in outputs]


def serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Lite logs to stdout
    worker = Worker()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = {"result": getattr(worker, request.pop("job"))(**request)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
