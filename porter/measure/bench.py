"""Timing one model or two, and the reports that go with it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from porter.errors import PorterError
from porter.files import refuse_overwrite, write_whole
from porter.measure.bench_inputs import bench_inputs
from porter.measure.cores import bound_to
from porter.measure.counters import CLOCK, open_counters
from porter.measure.dumps import DumpSettings, dumping, read_dump_settings
from porter.measure.golden import compare_with_golden, golden_files, read_golden
from porter.measure.options import BenchOptions
from porter.measure.results import Accuracy, BenchResult, Latency, LayerProfile
from porter.measure.runners import open_runner
from porter.measure.runners.base import Runner, Unavailable
from porter.measure.sources import ModelSource, open_source
from porter.measure.steps import time_steps
from porter.runtime.inputs import GivenInputs, Inputs
from porter.runtime.tensors import Array, Layer

_TURNS = 5  # enough to even out a load that comes and goes; each turn costs a run to warm the caches again
_PROFILED_STEPS = 3
_FILE_FORMATS = ("mindir", "onnx", "lite")


def benchmark(
    model: str | os.PathLike[str] | Layer,
    inputs: GivenInputs = (),
    *,
    other: str | os.PathLike[str] | Layer | None = None,
    options: BenchOptions | None = None,
) -> BenchResult:
    """Measure a Module, a Cell, a MODEL string, or a `.mindir`, `.onnx` or `.ms` file; with `other`, both in turn."""
    options = options or BenchOptions()
    golden = read_golden(Path(options.golden)) if options.golden else None
    dump = read_dump_settings(Path(options.dump)) if options.dump else None
    with ExitStack() as stack:
        stack.enter_context(bound_to(options.cores))
        sources = [open_source(item, _FILE_FORMATS, "bench") for item in (model, other) if item is not None]
        runners = [open_runner(source, options, stack) for source in sources]
        # A Module or a Cell may borrow the shapes of the file that it is compared with.
        declared = next((runner.declared for runner in runners if runner.declared is not None), None)
        data = bench_inputs(inputs, declared, options)
        for runner in runners:
            _check_accuracy(runner, data, golden)
        files = _golden_files(runners[0], data) if options.write_golden else {}
        if options.train:
            _time_training(runners, options)
        elif options.is_timed:
            _time_in_turn(runners, options)
        for runner in runners:  # after the timing, since watching layers makes MindSpore launch its ops blocking
            _report_layers(runner, data, dump)
    first = runners[0].result
    for path, content in files.items():
        write_whole(path, content)
        first.files.append(str(path))
    first.notes += _idle_options(sources, options)
    first.other = runners[1].result if other is not None else None
    return first


def _idle_options(sources: Sequence[ModelSource], options: BenchOptions) -> list[str]:
    formats = {source.format for source in sources}
    scopes = {
        "jit": ({"mindspore"}, "a Cell"),
        "launch_blocking": ({"mindspore", "mindir"}, "MindSpore"),
        "weights": ({"torch", "mindspore"}, "a Module or a Cell"),
        "lite_python": ({"lite"}, "a .ms file"),
    }
    return [
        f"--{name.replace('_', '-')} does not apply: it is for {what}."
        for name, (fitting, what) in scopes.items()
        if getattr(options, name) and not formats & fitting
    ]


def _check_accuracy(runner: Runner, data: Inputs, golden: dict[str, Array] | None) -> None:
    options, result = runner.options, runner.result
    with runner.active():
        runner.feed(data)
        if golden is None:
            return
        outputs = runner.outputs()
    result.accuracy = Accuracy(compare_with_golden(golden, outputs), options.threshold, options.min_cosine)
    if not result.accuracy.ok and result.format in ("torch", "mindspore") and not options.weights:
        result.notes.append("The model has the weights that it was built with; --weights loads the original's.")


def _golden_files(runner: Runner, data: Inputs) -> dict[Path, bytes]:
    options, folder = runner.options, Path(runner.options.write_golden or "")
    with runner.active():
        if options.golden:
            runner.feed(data)  # the model may have changed its input in place
        files = golden_files(data, runner.outputs(), options.output_names)
    if weights := runner.checkpoint():  # without the same weights, no port could pass
        files["weights.ckpt"] = weights
    if folder.is_file():
        raise PorterError(f"{folder} is a file.", "--write-golden takes a folder.")
    for name in files:
        refuse_overwrite(folder / name, options.force)
    return {folder / name: content for name, content in files.items()}


def _time_in_turn(runners: Sequence[Runner], options: BenchOptions) -> None:
    """Taking turns gives both models the same machine, whatever else it is doing."""
    samples: list[list[float]] = [[] for _ in runners]
    turns = 1 if len(runners) == 1 else min(_TURNS, options.loop_count)
    for turn in range(turns):
        for runner, times in zip(runners, samples, strict=True):
            with runner.active():
                warmups = options.warmup if turn == 0 else min(options.warmup, 1)  # the other has cooled the caches
                for _ in range(warmups):
                    runner.run()
                times += [runner.timed_run() for _ in range(turn, options.loop_count, turns)]
    for runner, times in zip(runners, samples, strict=True):
        runner.result.latency = Latency.of(times)


def _time_training(runners: Sequence[Runner], options: BenchOptions) -> None:
    steps = [(runner.result, step) for runner in runners for step in runner.steps()]
    for (result, step), times in zip(steps, time_steps([step for _, step in steps], options), strict=True):
        result.steps.append(times)
        if step.mode == "eager":
            result.step_profile = step.by_layer(min(options.loop_count, _PROFILED_STEPS))


def _report_layers(runner: Runner, data: Inputs, settings: DumpSettings | None) -> None:
    options, result = runner.options, runner.result
    if options.profile:
        with _if_available(runner, "Time by layer"), runner.active():
            runner.run()
            result.profile = LayerProfile(CLOCK.names, options.loop_count, runner.time_by_layer(options.loop_count))
    if options.counters:
        with runner.active():
            runner.run()
        with _if_available(runner, "Counters"), open_counters(options.counters) as meter, runner.active():
            result.counters = LayerProfile(
                meter.names, options.loop_count, runner.count_by_layer(meter, options.loop_count)
            )
            result.notes += [meter.note] if meter.note else []
    if settings:
        with _if_available(runner, "Dump"):
            with dumping(settings) as dump, runner.active():
                runner.feed(data)
                runner.dump(dump)
            result.files.append(str(dump.folder))


@contextmanager
def _if_available(runner: Runner, report: str) -> Iterator[None]:
    try:
        yield
    except Unavailable as reason:
        runner.result.skipped.append(f"{report}: {reason}")
