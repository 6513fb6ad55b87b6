"""`porter verify` and `porter record`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from porter.cli.common import ForceFlag, JsonFlag, finish, print_json, progress_bar, stdout_to_stderr
from porter.cli.model_options import TIMEOUT, InputOption, MoreInputs, TimeoutOption, all_inputs
from porter.cli.tree_options import MappingsOption
from porter.errors import PorterError
from porter.files import refuse_overwrite, write_whole

WeightsOption = Annotated[Path | None, typer.Option(help="Weights for the original, which are copied to the port.")]
SeedOption = Annotated[int, typer.Option(help="For generated inputs and fresh weights.")]
_REPORT_MARK = b'<meta name="generator" content="porter '


def register(app: typer.Typer) -> None:
    app.command()(verify)
    app.command()(record)


def verify(
    original: Annotated[str, typer.Argument(help="The PyTorch MODEL, a .onnx file, or a file from `porter record`.")],
    ported: Annotated[str, typer.Argument(help="The MindSpore MODEL, such as 'net.py:Net(classes=10)'.")],
    more_inputs: MoreInputs = None,
    inputs: InputOption = None,
    weights: WeightsOption = None,
    ported_weights: Annotated[Path | None, typer.Option(help="A .ckpt that the port loads instead.")] = None,
    keep_weights: Annotated[bool, typer.Option("--keep-weights", help="Both models load their own weights.")] = False,
    name_map: Annotated[
        list[str] | None, typer.Option(metavar="ORIGINAL=PORTED", help="Pair two layers or weights; or a JSON file.")
    ] = None,
    rtol: Annotated[float | None, typer.Option(help="The largest scaled error of any layer.")] = None,
    atol: Annotated[float, typer.Option(help="An absolute error that never counts.")] = 0.0,
    tolerance: Annotated[
        list[str] | None, typer.Option(metavar="LAYERS=RTOL[,ATOL]", help="For some layers, such as 'h.*.mlp=1e-3'.")
    ] = None,
    report: Annotated[Path | None, typer.Option("--report", "-o", help="Write an HTML report.")] = None,
    reproduce: Annotated[Path | None, typer.Option(help="Write a script that shows the first divergence.")] = None,
    compiled: Annotated[
        bool, typer.Option("--compiled", help="Also compare the port under ms.jit and exported to MindIR.")
    ] = False,
    mappings: MappingsOption = None,
    seed: SeedOption = 0,
    timeout: TimeoutOption = TIMEOUT,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Compare a port with its original, layer by layer, and name the guilty layers."""
    from porter.hub_ports import ported_model
    from porter.report.verify import print_summary, render_report
    from porter.verify import verify_port

    if report and not is_porters_report(report):
        refuse_overwrite(report, force)
    with progress_bar() as progress, stdout_to_stderr():
        result = verify_port(
            original,
            ported_model(original, ported, progress),
            all_inputs(inputs, more_inputs),
            weights=weights,
            ported_weights=ported_weights,
            keep_weights=keep_weights,
            name_map=_name_map(name_map or []),
            rtol=rtol,
            atol=atol,
            layer_tolerances=dict(_layer_tolerance(text, atol) for text in tolerance or []),
            mappings=mappings or (),
            seed=seed,
            reproducer=reproduce,
            compiled=compiled,
            timeout=timeout,
            progress=progress,
            force=force,
        )
    if report:
        write_whole(report, render_report(result))
    if as_json:
        print_json(result.to_json())
    else:
        print_summary(result)
        if report:
            print(f"Report: {report}")
    finish(result.ok)


def record(
    original: Annotated[str, typer.Argument(help="The PyTorch MODEL, such as 'net.py:Net(classes=10)'.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The recording to write.")],
    more_inputs: MoreInputs = None,
    inputs: InputOption = None,
    weights: WeightsOption = None,
    keep_weights: Annotated[bool, typer.Option("--keep-weights", help="The model loads its own weights.")] = False,
    mappings: MappingsOption = None,
    seed: SeedOption = 0,
    timeout: TimeoutOption = TIMEOUT,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Record the original, to verify its port on a machine that has only MindSpore."""
    from porter.verify import record_original

    with progress_bar() as progress, stdout_to_stderr():
        record_original(
            original,
            output,
            all_inputs(inputs, more_inputs),
            weights=weights,
            keep_weights=keep_weights,
            mappings=mappings or (),
            seed=seed,
            timeout=timeout,
            progress=progress,
            force=force,
        )
    size = output.stat().st_size
    if as_json:
        print_json({"schema_version": 1, "recording": str(output), "bytes": size})
    else:
        print(f"Wrote {output} ({size / 2**20:,.1f} MiB). Where MindSpore is, run: porter verify {output} PORTED")


def is_porters_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _REPORT_MARK in file.read(512)
    except OSError:
        return False


def _name_map(items: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        original, equals, ported = item.partition("=")
        if equals and not Path(item).is_file():
            pairs[original] = ported
        else:
            pairs |= _read_name_map(item)
    return pairs


def _read_name_map(file: str) -> dict[str, str]:
    remedy = 'Write ORIGINAL=PORTED, or name a JSON file such as {"fc1": "dense1"}.'
    try:
        found = json.loads(Path(file).read_bytes())
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise PorterError(f"Cannot read the name map {file}: {reason}.", remedy) from error
    if not (isinstance(found, dict) and all(isinstance(name, str) for name in found.values())):
        raise PorterError(f"{file} does not map names to names.", remedy)
    return found


def _layer_tolerance(text: str, atol: float) -> tuple[str, tuple[float, float]]:
    pattern, _, numbers = text.rpartition("=")
    relative, _, absolute = numbers.partition(",")
    try:
        if pattern:
            return pattern, (float(relative), float(absolute or atol))
    except ValueError:
        pass
    raise PorterError(f"{text!r} is no tolerance for layers.", "Write LAYERS=RTOL or LAYERS=RTOL,ATOL, as 'head=1e-3'.")
