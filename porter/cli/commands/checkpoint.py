"""`porter checkpoint`."""

from pathlib import Path
from typing import Annotated

import typer

from porter.cli.common import ForceFlag, JsonFlag, finish, print_json, progress_bar, stdout_to_stderr
from porter.cli.model_options import DropOption, KeyOption, RenameOption, TransposeOption
from porter.cli.tree_options import MappingsOption


def checkpoint(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A weights file of any format, or a sharded folder.")],
    target: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="NAME.ckpt, NAME.safetensors, or NAME.pt to go back.")
    ],
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="file.py:EXPRESSION, of either framework.")
    ] = None,
    mappings: MappingsOption = None,
    key: KeyOption = None,
    rename: RenameOption = None,
    transpose: TransposeOption = None,
    drop: DropOption = None,
    dtype: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Cast float weights: float16, bfloat16, float32 or float64.")
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="torch|mindspore", help="Whose keys OUT gets, if its suffix does not tell.")
    ] = None,
    shard_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Write safetensors shards of at most this size, such as 2GB.")
    ] = None,
    weights_only: Annotated[
        bool, typer.Option("--weights-only", help="Leave out optimizer state and all else but the weights.")
    ] = False,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Write the file even if it lacks tensors of the model.")
    ] = False,
    trust_pickle: Annotated[
        bool, typer.Option("--trust-pickle", help="Open a whole pickled model. This RUNS CODE from the file.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List every tensor, and write nothing.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every tensor, not only problems.")] = False,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Convert weights or a training checkpoint, either way, and account for every tensor."""
    from porter.checkpoint import convert_checkpoint
    from porter.checkpoint.account import CheckpointMismatch
    from porter.report.checkpoint import checkpoint_text

    try:
        with stdout_to_stderr(), progress_bar() as progress:
            result = convert_checkpoint(
                source,
                target,
                model,
                mappings=mappings or (),
                key=key,
                rename=rename or (),
                transpose=transpose or (),
                drop=drop or (),
                dtype=dtype,
                to=to,
                shard_size=shard_size,
                weights_only=weights_only,
                allow_missing=allow_missing,
                trust_pickle=trust_pickle,
                dry_run=dry_run,
                force=force,
                progress=progress,
            )
    except CheckpointMismatch as error:
        if as_json:
            print_json(error.result.to_json())
        elif dry_run or verbose:
            print(checkpoint_text(error.result, every_tensor=True))
        raise
    if as_json:
        print_json(result.to_json())
    else:
        print(checkpoint_text(result, every_tensor=dry_run or verbose))
    finish(result.ok)


def register(app: typer.Typer) -> None:
    app.command()(checkpoint)
