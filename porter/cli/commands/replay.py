"""`porter replay`."""

from pathlib import Path
from typing import Annotated

import typer

from porter.cli.commands.verify import is_porters_report
from porter.cli.common import ForceFlag, JsonFlag, finish, print_json, progress_bar
from porter.cli.tree_options import MappingsOption
from porter.files import refuse_overwrite, write_whole


def register(app: typer.Typer) -> None:
    app.command()(replay)


def replay(
    original: Annotated[Path, typer.Argument(help="The PyTorch training script.")],
    ported: Annotated[Path, typer.Argument(help="Its MindSpore port.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[-- ARGS]", help="For both scripts.")] = None,
    steps: Annotated[int, typer.Option(help="Stop after this many optimizer steps.")] = 20,
    original_python: Annotated[str | None, typer.Option(metavar="PYTHON", help="Runs the original.")] = None,
    ported_python: Annotated[str | None, typer.Option(metavar="PYTHON", help="Runs the port.")] = None,
    cwd: Annotated[Path | None, typer.Option(help="Run both here, not each in its own folder.")] = None,
    mappings: MappingsOption = None,
    keep_weights: Annotated[bool, typer.Option("--keep-weights", help="Both load their own weights.")] = False,
    lockstep: Annotated[bool, typer.Option("--lockstep", help="Start each step from the original's weights.")] = False,
    compiled: Annotated[bool, typer.Option("--compiled", help="Run the graphs; fail on an eager step.")] = False,
    rtol: Annotated[float, typer.Option(help="The largest relative error of a loss, noise apart.")] = 1e-4,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="The longest wait for a step.")] = 600.0,
    report: Annotated[Path | None, typer.Option("--report", "-o", help="Write an HTML report.")] = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a training script and its port, and compare loss, gradients, learning rates and weights at each step."""
    from porter.replay import replay_training
    from porter.report.replay import print_summary, render_report

    if report and not is_porters_report(report):
        refuse_overwrite(report, force)
    with progress_bar() as progress:
        result = replay_training(
            original,
            ported,
            arguments or (),
            steps=steps,
            original_python=original_python,
            ported_python=ported_python,
            cwd=cwd,
            mappings=mappings or (),
            keep_weights=keep_weights,
            lockstep=lockstep,
            compiled=compiled,
            rtol=rtol,
            timeout=timeout,
            progress=progress,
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
