"""`porter convert`: the code only."""

import sys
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
    JitFlag,
    JobsOption,
    LibraryOption,
    MappingsOption,
    NoLibrariesFlag,
    OutputOption,
    SourceArgument,
    TargetOption,
)
from porter.errors import PorterError
from porter.files import write_whole


def register(app: typer.Typer) -> None:
    app.command()(convert)


def convert(
    source: SourceArgument,
    output: OutputOption,
    target: TargetOption = None,
    jit: JitFlag = None,
    mappings: MappingsOption = None,
    include: IncludeOption = None,
    exclude: ExcludeOption = None,
    also: AlsoOption = None,
    libraries: LibraryOption = None,
    no_libraries: NoLibrariesFlag = False,
    architectures: ArchitectureOption = None,
    jobs: JobsOption = None,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; exit 1 if a run would change OUT.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="As --check, and print the changes.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report, with diffs.")] = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Port the code only, and run none of it. A rerun keeps your edits in OUT."""
    from porter.project.convert import convert
    from porter.project.report_file import check_report_path
    from porter.report.convert import convert_text, summary_lines

    if html and (check or diff):
        raise PorterError("--html writes a file, and --check and --diff write nothing.", "Leave one of them out.")
    if html and html.suffix.lower() not in (".html", ".htm"):
        raise PorterError(f"The report's name, {html}, does not end in .html.", "Choose one that does.")
    if html:
        check_report_path(html, force)
    with progress_bar() as progress:
        result = convert(
            source,
            output,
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
            dry_run=check or diff,
            force=force,
            progress=progress,
        )
    if html:
        from porter.report.convert_html import convert_html

        write_whole(html, convert_html(result))
    if as_json:
        print_json(result.to_json())
    elif diff:
        echo("".join(change.diff for change in result.changes), end="")
        echo("\n".join(summary_lines(result)), stream=sys.stderr)
    else:
        echo(convert_text(result))
    finish(result.ok if result.written else not result.changes and not result.counts["error"])
