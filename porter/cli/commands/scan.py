"""`porter scan`: the API difference report."""

from pathlib import Path
from typing import Annotated

import typer

from porter.cli.common import ForceFlag, JsonFlag, finish, print_json, progress_bar
from porter.cli.terminal import echo
from porter.cli.tree_options import (
    AlsoOption,
    ArchitectureOption,
    ExcludeOption,
    IncludeOption,
    JobsOption,
    LibraryOption,
    MappingsOption,
    NoLibrariesFlag,
    SourceArgument,
    TargetOption,
)
from porter.files import write_whole


def register(app: typer.Typer) -> None:
    app.command()(scan)


def scan(
    source: SourceArgument,
    outputs: Annotated[
        list[Path] | None, typer.Option("-o", "--output", metavar="FILE", help="Write it as .html, .md, .json or .csv.")
    ] = None,
    target: TargetOption = None,
    mappings: MappingsOption = None,
    include: IncludeOption = None,
    exclude: ExcludeOption = None,
    also: AlsoOption = None,
    libraries: LibraryOption = None,
    no_libraries: NoLibrariesFlag = False,
    architectures: ArchitectureOption = None,
    jobs: JobsOption = None,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Print every place, not only the first.")] = False,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """List the PyTorch APIs in use, and how MindSpore differs. Exit 1 if something blocks a port."""
    from porter.project.report_file import check_report_path
    from porter.project.scan import scan
    from porter.report.scan import renderer, scan_summary, scan_text

    reports = {path: renderer(path) for path in outputs or ()}
    for path in reports:
        check_report_path(path, force)
    with progress_bar() as progress:
        result = scan(
            source,
            target=target,
            mappings=mappings or (),
            include=include or (),
            exclude=exclude or (),
            also=also or (),
            libraries=libraries or (),
            no_libraries=no_libraries,
            architectures=architectures or (),
            jobs=jobs,
            progress=progress,
        )
    for path, render in reports.items():
        write_whole(path, render(result))
    if as_json:
        print_json(result.to_json())
    elif reports:
        echo("\n".join([scan_summary(result), *(f"Wrote {path}." for path in reports)]))
    else:
        echo(scan_text(result, every_place=verbose))
    finish(result.ok)
