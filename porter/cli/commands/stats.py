"""`porter stats`: operations and size."""

from pathlib import Path
from typing import Annotated

import typer

from porter.cli.common import ForceFlag, JsonFlag, finish, print_json, stdout_to_stderr
from porter.files import refuse_overwrite, write_whole


def register(app: typer.Typer) -> None:
    app.command()(stats)


def stats(
    model: Annotated[
        str, typer.Argument(metavar="MODEL_OR_FILE", help="A MODEL, a .onnx file or an MXNet symbol.json.")
    ],
    other: Annotated[str | None, typer.Argument(metavar="[OTHER]", help="A second one, to compare with.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="INPUT", help="Each input, such as 1x3x224x224.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Also write the report as HTML.")] = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Count operations, parameters and bytes, by layer and by type. With two models, exit 1 if a layer differs."""
    from porter.measure import ModelStats, compare_operations, count_operations
    from porter.report.stats import stats_html, stats_text

    if html:
        refuse_overwrite(html, force)
    with stdout_to_stderr():
        result = compare_operations(model, other, inputs or ()) if other else count_operations(model, inputs or ())
    if html:
        write_whole(html, stats_html(result))
    if as_json:
        print_json(result.to_json())
    else:
        print(stats_text(result))
    finish(isinstance(result, ModelStats) or result.ok)
