"""The command line. Each module of `commands` registers its commands and imports its work lazily."""

import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from porter.cli import commands
from porter.errors import PorterError
from porter.version import VERSION


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"porter {VERSION}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Port PyTorch projects to native MindSpore: code, checkpoints and a layer-wise proof.

    Exit status: 0 done and clean, 1 done but something needs a person, 2 could not do it.
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    try:
        match sys.argv[1:]:
            case ["explain", name] if not name.startswith("-"):  # typer's parser would take longer than the answer
                import_module(f"{commands.__name__}.explain").explain(name)
            case _:
                build_app()(prog_name="porter")
    except PorterError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
