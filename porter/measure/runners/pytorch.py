"""A PyTorch Module."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from porter.checkpoint import convert_checkpoint
from porter.errors import PorterError
from porter.measure.options import BenchOptions
from porter.measure.runners.layered import LayeredRunner
from porter.measure.runners.pytorch_steps import TorchStep
from porter.measure.sources import ModelSource
from porter.measure.steps import TimedStep
from porter.runtime import Inputs, describe_failure
from porter.runtime.layers import evaluating
from porter.runtime.tensors import Tensor
from porter.runtime.values import map_tensors


class TorchRunner(LayeredRunner):
    weights_suffix = ".pt"

    def __init__(self, source: ModelSource, options: BenchOptions, stack: ExitStack) -> None:
        name = options.device.lower()
        try:
            self._device = torch.empty(0, device={"gpu": "cuda", "ascend": "npu"}.get(name, name)).device
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = f"PyTorch has no device {options.device!r} here: {describe_failure(error)}"
            raise PorterError(cause, "Use --device cpu.") from error
        super().__init__(source, options, stack)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(options.threads)
        if self.is_elsewhere():
            self.model.to(self._device)
        self.adapter.prepare(self.model)
        if options.half:
            self.model.half()

    def is_elsewhere(self) -> bool:
        return any(tensor.device != self._device for tensor in (*self.model.parameters(), *self.model.buffers()))

    def load(self, file: Path) -> None:
        self.model.load_state_dict(torch.load(file, weights_only=True))

    def checkpoint(self) -> bytes | None:
        if not (state := self.model.state_dict()):
            return None
        with tempfile.TemporaryDirectory() as folder:
            torch.save(state, Path(folder, "state.pt"))
            convert_checkpoint(Path(folder, "state.pt"), Path(folder, "weights.ckpt"), self.model, mappings=self.table)
            return Path(folder, "weights.ckpt").read_bytes()

    def steps(self) -> list[TimedStep]:
        return [TorchStep(self.model, self.source.label, self.args, self.kwargs)]

    def feed(self, inputs: Inputs) -> None:
        def place(tensor: Tensor) -> Tensor:
            return (tensor.half() if self.options.half and tensor.is_floating_point() else tensor).to(self._device)

        self.args, self.kwargs = map_tensors(inputs.tensors("torch"), place)

    @contextmanager
    def active(self) -> Iterator[None]:
        with evaluating(self.model, self.source.label), torch.no_grad():
            yield
