"""`porter doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from porter.cli.common import ForceFlag, JsonFlag, finish, print_json, progress_bar, stdout_to_stderr
from porter.cli.tree_options import MappingsOption, TargetOption


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(
    source: Annotated[
        Path | None, typer.Argument(metavar="SRC", help="Only the APIs that this code, or this port, uses.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Only names such as 'torch.nn.Conv*'.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="CPU, GPU or Ascend. By default MindSpore's own choice.")] = None,
    target: TargetOption = None,
    mappings: MappingsOption = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="Report a slower sample as hanging.")] = 120.0,
    compiled: Annotated[
        bool, typer.Option("--compiled", help="Run the samples under ms.jit, and compare them with the eager port.")
    ] = False,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The mapping file for Ascend forms that fail.")
    ] = Path("ascend-fallbacks.toml"),
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the table's samples on your MindSpore and device, and list what fails or differs."""
    from porter.doctor.api import run_doctor
    from porter.report.doctor import doctor_text

    with progress_bar() as progress, stdout_to_stderr():
        result = run_doctor(
            source,
            only=only or (),
            mappings=mappings or (),
            target=target,
            compiled=compiled,
            device=device,
            timeout=timeout,
            progress=progress,
            fallbacks=output,
            force=force,
        )
    if as_json:
        print_json(result.to_json())
    else:
        print(doctor_text(result))
    finish(result.ok)
