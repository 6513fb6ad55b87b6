"""`porter bench`: latency, time by layer, accuracy against golden data, and dumps."""

from pathlib import Path
from typing import Annotated, Any

import typer

from porter.cli.common import ForceFlag, JsonFlag, finish, print_json, stdout_to_stderr
from porter.cli.tree_options import MappingsOption
from porter.files import refuse_overwrite, write_whole

_EPILOG = (
    "MindSpore Lite's spellings work too: --modelFile= --inDataFile= --inputShape= --inputShapes= "
    "--benchmarkDataFile= --cpuCoreList= "
    "--accuracyThreshold= --cosineDistanceThreshold= --loopCount= --warmUpLoopCount= --numThreads= --cpuBindMode= "
    "--enableFp16= --timeProfiling= --perfProfiling= --perfEvent=, and the variable MINDSPORE_DUMP_CONFIG."
)


def register(app: typer.Typer) -> None:
    # Lite's flags arrive among the arguments, and are read there.
    app.command(context_settings={"ignore_unknown_options": True}, epilog=_EPILOG)(bench)


def bench(
    context: typer.Context,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="MODEL_OR_FILE [OTHER]", help="A MODEL, or a .mindir, .onnx or .ms file."),
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="INPUT", help="Each input, such as 1x3x224x224.")
    ] = None,
    input_files: Annotated[
        list[Path] | None, typer.Option("--input-file", help="The raw values of each input, as Lite reads them.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seed of the random inputs.")] = 0,
    weights: Annotated[Path | None, typer.Option(help="A checkpoint of either framework, for a MODEL.")] = None,
    mappings: MappingsOption = None,
    loops: Annotated[int | None, typer.Option(help="Timed runs. [default: 10; none with golden data]")] = None,
    warmup: Annotated[int, typer.Option(help="Runs before the timed ones.")] = 3,
    threads: Annotated[int, typer.Option(help="CPU threads.")] = 2,
    cores: Annotated[str | None, typer.Option(help="Bind to these cores, such as 0,1 or 0-3.")] = None,
    half: Annotated[bool, typer.Option("--half", help="Compute in float16.")] = False,
    device: Annotated[str, typer.Option(help="cpu, gpu or ascend.")] = "cpu",
    jit: Annotated[bool, typer.Option("--jit", help="Compile a Cell with mindspore.jit.")] = False,
    train: Annotated[bool, typer.Option("--train", help="Time a training step, eager and compiled.")] = False,
    launch_blocking: Annotated[
        bool, typer.Option("--launch-blocking", help="Make MindSpore wait for each op, which can be faster on CPU.")
    ] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Time by layer and by type.")] = False,
    counters: Annotated[str | None, typer.Option(help="Hardware counters by layer: cycle, cache or stall.")] = None,
    golden: Annotated[Path | None, typer.Option(help="Compare the outputs with this golden file.")] = None,
    threshold: Annotated[float, typer.Option(help="The largest mean bias that passes, in percent.")] = 0.5,
    min_cosine: Annotated[float | None, typer.Option(help="Also require this cosine similarity.")] = None,
    write_golden: Annotated[
        Path | None, typer.Option(help="Write Lite's input and golden files to this folder.")
    ] = None,
    output_names: Annotated[
        list[str] | None, typer.Option("--output-name", help="Each output's name in the new golden file.")
    ] = None,
    dump: Annotated[Path | None, typer.Option(help="Dump layers' tensors, as this JSON file of Lite's says.")] = None,
    lite_python: Annotated[Path | None, typer.Option(help="A Python that has mindspore_lite, for a .ms file.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report.")] = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Time a model or two, profile it, check it against golden data, or dump its layers."""
    from porter.measure import BenchOptions, benchmark
    from porter.measure.cores import parse_cores
    from porter.measure.lite_flags import dump_from_environment, read_arguments
    from porter.measure.sources import models_and_inputs
    from porter.report.bench import bench_html, bench_text

    own_flags = [flag for parameter in context.command.params for flag in parameter.opts if flag.startswith("--")]
    lite = read_arguments(arguments or (), threads, own_flags)
    model, other, inputs = models_and_inputs(lite.models, inputs or ())
    if report:
        refuse_overwrite(report, force)
    # Most options have the name of their field, and are passed on as they are.
    fields = {name: context.params[name] for name in BenchOptions.__dataclass_fields__ if name in context.params}
    from_environment = dump_from_environment()
    parsed: dict[str, Any] = {"cores": parse_cores(cores) if cores else (), "dump": dump or from_environment}
    options = BenchOptions(
        **{name: value for name, value in (fields | parsed | lite.options).items() if value is not None}
    )
    with stdout_to_stderr():
        result = benchmark(model, inputs, other=other, options=options)
    result.notes += lite.notes
    if report:
        write_whole(report, bench_html(result))
    if as_json:
        print_json(result.to_json())
    else:
        print(bench_text(result))
    finish(result.ok)
