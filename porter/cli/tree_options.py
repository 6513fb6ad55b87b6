"""The arguments and options of every command that reads a source tree."""

from pathlib import Path
from typing import Annotated

import typer

SourceArgument = Annotated[Path, typer.Argument(metavar="SRC", help="A folder, a Python file or a notebook.")]
OutputOption = Annotated[Path, typer.Option("-o", "--output", metavar="OUT", help="Where the port goes.")]
TargetOption = Annotated[
    str | None,
    typer.Option("--target", metavar="NAME", help="portable (the default) runs on any device; ascend writes mint."),
]
JitFlag = Annotated[
    bool | None, typer.Option("--jit/--no-jit", help="Compile the training steps and the evaluation to graphs.")
]
MappingsOption = Annotated[
    list[Path] | None, typer.Option("--mappings", metavar="PATH", help="Your own rows: a file or a pack.")
]
IncludeOption = Annotated[
    list[str] | None, typer.Option("--include", metavar="PATTERN", help="Only these files; written as in .gitignore.")
]
ExcludeOption = Annotated[list[str] | None, typer.Option("--exclude", metavar="PATTERN", help="Not these files.")]
AlsoOption = Annotated[
    list[str] | None, typer.Option("--also", metavar="PATTERN", help="These files too, although ignored or large.")
]
LibraryOption = Annotated[
    list[str] | None, typer.Option("--library", metavar="NAME[=PATH]", help="Port all of this package along.")
]
ArchitectureOption = Annotated[
    list[str] | None,
    typer.Option("--architecture", metavar="NAME", help="Also port this model type of transformers, or `all`."),
]
NoLibrariesFlag = Annotated[bool, typer.Option("--no-libraries", help="Port no library along, not even a known one.")]
JobsOption = Annotated[
    int | None, typer.Option("-j", "--jobs", metavar="N", help="Worker processes. By default all cores, if it pays.")
]
