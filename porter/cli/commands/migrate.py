"""`porter migrate`: the main job."""

from pathlib import Path
from typing import Annotated

import typer

from porter.cli import model_options, tree_options
from porter.cli.common import ForceFlag, JsonFlag, finish, print_json, progress_bar, stdout_to_stderr


def register(app: typer.Typer) -> None:
    app.command()(migrate)


def migrate(
    source: tree_options.SourceArgument,
    output: tree_options.OutputOption,
    more_inputs: model_options.MoreInputs = None,
    run: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="What starts it in SRC, such as 'train.py --epochs 1' or '-m pkg.train'."),
    ] = None,
    steps: Annotated[int, typer.Option(metavar="N", help="With --run: stop after this many optimizer steps.")] = 10,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Relative to SRC, such as 'net.py:Net(classes=10)'.")
    ] = None,
    inputs: model_options.InputOption = None,
    weights: Annotated[Path | None, typer.Option(metavar="FILE", help="PyTorch weights, to become a .ckpt.")] = None,
    ported_model: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The port's MODEL, if the expression names PyTorch.")
    ] = None,
    key: model_options.KeyOption = None,
    rename: model_options.RenameOption = None,
    transpose: model_options.TransposeOption = None,
    drop: model_options.DropOption = None,
    target: tree_options.TargetOption = None,
    jit: tree_options.JitFlag = None,
    mappings: tree_options.MappingsOption = None,
    include: tree_options.IncludeOption = None,
    exclude: tree_options.ExcludeOption = None,
    also: tree_options.AlsoOption = None,
    libraries: tree_options.LibraryOption = None,
    no_libraries: tree_options.NoLibrariesFlag = False,
    architectures: tree_options.ArchitectureOption = None,
    jobs: tree_options.JobsOption = None,
    timeout: model_options.TimeoutOption = model_options.TIMEOUT,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Port code and weights, verify them, and write one report. Start here."""
    from porter.migration import migrate
    from porter.report.migrate import migrate_text

    with progress_bar() as progress, stdout_to_stderr():
        result = migrate(
            source,
            output,
            run=run,
            steps=steps,
            model=model,
            inputs=model_options.all_inputs(inputs, more_inputs),
            weights=weights,
            ported_model=ported_model,
            key=key,
            rename=rename or (),
            transpose=transpose or (),
            drop=drop or (),
            target=target,
            jit=jit,
            mappings=mappings or (),
            include=include or (),
            exclude=exclude or (),
            also=also or (),
            libraries=libraries or (),
            no_libraries=no_libraries,
            architectures=architectures or (),
            jobs=jobs,
            timeout=timeout,
            force=force,
            progress=progress,
        )
    if as_json:
        print_json(result.to_json())
    else:
        print(migrate_text(result))
    finish(result.ok)
