"""`porter explain`: one API."""

from pathlib import Path
from typing import Annotated

import typer

from porter.cli.common import JsonFlag, print_json
from porter.cli.terminal import echo
from porter.cli.tree_options import MappingsOption, TargetOption


def register(app: typer.Typer) -> None:
    app.command()(explain)


def explain(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as nn.Conv2d, F.relu, x.view or nn.Dense.")],
    target: TargetOption = None,
    mappings: MappingsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show how one API is ported, by its PyTorch or MindSpore name."""
    from porter.explanation.api import explain, explanation_text
    from porter.mapping.choices import Choices
    from porter.project.options import read_options

    options = read_options(Path(), mappings or (), choices=Choices.given(target))
    explanation = explain(name, mappings=options.mappings, target=options.target)
    if as_json:
        print_json(explanation.to_json())
    else:
        echo(explanation_text(explanation))
