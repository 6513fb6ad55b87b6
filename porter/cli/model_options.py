"""The options that several commands have for a model, its inputs and its weights."""

from typing import Annotated

import typer

from porter.errors import PorterError

_INPUT_HELP = "2x3x224x224, 2x128:int64:0..50256, name=..., or a .npy or .npz file. One for each argument."
InputOption = Annotated[list[str] | None, typer.Option("--input", "-i", metavar="INPUT", help=_INPUT_HELP)]
MoreInputs = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")]
TimeoutOption = Annotated[float, typer.Option(metavar="SECONDS", help="Report a layer that takes longer as hanging.")]
TIMEOUT = 120.0

KeyOption = Annotated[
    str | None, typer.Option("--key", metavar="KEY", help="Which entry holds the weights, if several do.")
]
RenameOption = Annotated[
    list[str] | None, typer.Option(metavar="REGEX=TEXT", help="Rewrite the keys of the weights. Repeatable, in order.")
]
TransposeOption = Annotated[
    list[str] | None, typer.Option(metavar="REGEX", help="Transpose the matrices whose keys match. Repeatable.")
]
DropOption = Annotated[
    list[str] | None, typer.Option(metavar="REGEX", help="Leave out the tensors whose keys match. Repeatable.")
]


def all_inputs(options: list[str] | None, following: list[str] | None) -> list[str]:
    """`--input A B` and `--input A --input B` are the same; a mixture would lose the order."""
    if following and len(options or ()) != 1:
        raise PorterError(f"Unexpected argument {following[0]!r}.", "Put --input before each input.")
    return [*(options or ()), *(following or ())]
