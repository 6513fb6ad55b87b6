"""`porter export`."""

from pathlib import Path
from typing import Annotated

import typer

from porter.cli.common import ForceFlag, JsonFlag, finish, print_json, progress_bar, stdout_to_stderr
from porter.cli.model_options import InputOption, MoreInputs, all_inputs
from porter.cli.tree_options import MappingsOption

_TIMEOUT = 1800.0  # a large model is compiled in one step


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    model: Annotated[str, typer.Argument(help="The MindSpore MODEL, such as 'net.py:Net(classes=10)'.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .mindir or .onnx file to write.")],
    more_inputs: MoreInputs = None,
    inputs: InputOption = None,
    weights: Annotated[Path | None, typer.Option(help="A checkpoint of either framework.")] = None,
    dynamic_batch: Annotated[bool, typer.Option("--dynamic-batch", help="Leave the inputs' first axis open.")] = False,
    rtol: Annotated[float | None, typer.Option(help="The largest scaled error of a layer.")] = None,
    atol: Annotated[float, typer.Option(help="An absolute error that never counts.")] = 0.0,
    mappings: MappingsOption = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="Give up on a step that takes longer.")] = _TIMEOUT,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a model as MindIR or ONNX, load the file, and check it against the model."""
    from porter.exporting import export_model
    from porter.report.export import export_text

    with progress_bar() as progress, stdout_to_stderr():
        result = export_model(
            model,
            output,
            all_inputs(inputs, more_inputs),
            weights=weights,
            dynamic_batch=dynamic_batch,
            mappings=mappings or (),
            rtol=rtol,
            atol=atol,
            timeout=timeout,
            progress=progress,
            force=force,
        )
    if as_json:
        print_json(result.to_json())
    else:
        print(export_text(result))
    finish(result.ok)
