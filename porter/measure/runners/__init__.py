"""Each kind of model behind one interface. A runtime is imported only for a model that needs it."""

from contextlib import ExitStack

from porter.measure.options import BenchOptions
from porter.measure.runners.base import Runner
from porter.measure.sources import ModelSource


def open_runner(source: ModelSource, options: BenchOptions, stack: ExitStack) -> Runner:
    """`stack` undoes whatever the runner sets or starts."""
    if source.format == "torch":
        from porter.measure.runners.pytorch import TorchRunner

        return TorchRunner(source, options, stack)
    if source.format == "onnx":
        from porter.measure.runners.onnx import OnnxRunner

        return OnnxRunner(source, options, stack)
    if source.format == "lite":
        from porter.measure.runners.lite import LiteRunner

        return LiteRunner(source, options, stack)
    from porter.measure.runners.mindspore import CellRunner, MindIrRunner

    return (MindIrRunner if source.format == "mindir" else CellRunner)(source, options, stack)
