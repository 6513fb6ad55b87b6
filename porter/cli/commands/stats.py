"""`porter stats`: operations and size."""

from pathlib import Path
from typing import Annotated

import typer

from porter.cli.common import ForceFlag, JsonFlag, finish, print_json, stdout_to_stderr
from porter.cli.tree_options import MappingsOption
from porter.files import refuse_overwrite, write_whole


def register(app: typer.Typer) -> None:
    app.command()(stats)


def stats(
    arguments: Annotated[
        list[str],
        typer.Argument(metavar="MODEL_OR_FILE [OTHER]", help="A MODEL, a .onnx file or an MXNet symbol.json."),
    ],
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="INPUT", help="Each input, such as 1x3x224x224.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report.")] = None,
    mappings: MappingsOption = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Count operations, parameters and bytes, by layer and by type. With two models, exit 1 if a layer differs."""
    from porter.measure import ModelStats, StatsComparison, compare_operations, count_operations
    from porter.measure.sources import models_and_inputs
    from porter.report.stats import stats_html, stats_text

    model, other, inputs = models_and_inputs(arguments, inputs or ())
    if report:
        refuse_overwrite(report, force)
    result: ModelStats | StatsComparison
    with stdout_to_stderr():
        if other:
            result = compare_operations(model, other, inputs, mappings=mappings or ())
        else:
            result = count_operations(model, inputs, mappings=mappings or ())
    if report:
        write_whole(report, stats_html(result))
    if as_json:
        print_json(result.to_json())
    else:
        print(stats_text(result))
    finish(isinstance(result, ModelStats) or result.ok)
