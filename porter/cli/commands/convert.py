from pathlib import Path
from typing import Annotated

import typer

from porter.cli.common import ForceFlag, JsonFlag, finish, print_json


def convert(
    source: Annotated[Path, typer.Argument(metavar="SRC", help="A folder or one file.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT", help="Where the port goes.")],
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Port the code only. Runs none of it."""
    from porter.project.convert import convert

    result = convert(source, output, force=force)
    if as_json:
        print_json(result.to_json())
    else:
        print(*result.findings, sep="\n")
    finish(result.ok)


def register(app: typer.Typer) -> None:
    app.command()(convert)
