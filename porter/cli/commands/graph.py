"""`porter graph`: look into ONNX models and TensorFlow GraphDefs, and edit them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from porter.cli.common import ForceFlag, JsonFlag, print_json
from porter.errors import PorterError

if TYPE_CHECKING:
    from porter.graph import GraphEdit

Source = Annotated[Path, typer.Argument(metavar="FILE", help="An ONNX model, or a GraphDef as binary or text.")]
OnnxSource = Annotated[Path, typer.Argument(metavar="FILE", help="An ONNX model.")]
Target = Annotated[Path, typer.Option("--output", "-o", help="The new file. A GraphDef is binary unless .pbtxt.")]
Op = Annotated[str | None, typer.Option("--op", metavar="OP", help="The op, such as Relu; for ONNX also DOMAIN::OP.")]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="The node's new name.")]
Attributes = Annotated[
    list[str] | None, typer.Option("--attr", metavar="KEY=VALUE", help="Set attributes, such as strides=1,2,2,1.")
]
MoreAttributes = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", hidden=True)]
Operands = Annotated[list[str] | None, typer.Option("--input", metavar="TENSOR", help="Each of the node's inputs.")]
Tensors = Annotated[list[str] | None, typer.Argument(metavar="[TENSOR]...", help="Tensors, or their nodes.")]
AllFlag = Annotated[bool, typer.Option("--all", help="Every tensor that the main graph computes.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    for command in (show, run, expose, replace, insert, remove):
        group.command()(command)
    app.add_typer(group, name="graph", help="Look into an ONNX model or a TensorFlow GraphDef, and edit it.")


def show(
    source: Source,
    nodes: Annotated[list[str] | None, typer.Argument(metavar="[NODE]...", help="Show only these.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the nodes, with their inputs, attributes and shapes."""
    from porter.graph import show_graph
    from porter.report.graph import graph_text

    view = show_graph(source, nodes or ())
    if as_json:
        print_json(view.to_json())
    else:
        print(graph_text(view))


def run(
    source: OnnxSource,
    tensors: Tensors = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="INPUT", help="Each input: 1x3x224x224, or a .npy file.")
    ] = None,
    everything: AllFlag = False,
    target: Annotated[Path | None, typer.Option("--output", "-o", help="Save the tensors: .npz or .npy.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the random inputs.")] = 0,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run an ONNX model, and summarise or save its outputs or any intermediate tensors."""
    from porter.graph import run_graph, saving
    from porter.report.graph import summarize_tensors, tensors_text

    if target:
        saving.check_destination(target, force)
    arrays = saving.as_arrays(run_graph(source, inputs or (), tensors or (), everything=everything, seed=seed))
    if target:
        saving.save_arrays(arrays, target)
    summaries = summarize_tensors(arrays)
    if as_json:
        print_json({"schema_version": 1, "files": [str(target)] if target else [], "tensors": summaries})
    else:
        print(tensors_text(summaries) + (f"\nWrote {target}." if target else ""))


def expose(
    source: OnnxSource,
    target: Target,
    tensors: Tensors = None,
    everything: AllFlag = False,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make intermediate tensors of an ONNX model outputs."""
    from porter.graph import expose_tensors

    _report(expose_tensors(source, target, tensors or (), everything=everything, force=force), as_json)


def replace(
    source: Source,
    node: Annotated[str, typer.Argument(metavar="NODE", help="The node to change.")],
    target: Target,
    more: MoreAttributes = None,
    op: Op = None,
    name: Name = None,
    attributes: Attributes = None,
    unset: Annotated[list[str] | None, typer.Option("--unset", metavar="KEY", help="Drop an attribute.")] = None,
    inputs: Operands = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Change a node. Its other attributes stay, and every consumer follows."""
    from porter.graph import replace_node

    pairs = _pairs(attributes, more)
    edit = replace_node(
        source, target, node, op=op, name=name, attributes=pairs, unset=unset or (), inputs=inputs or (), force=force
    )
    _report(edit, as_json)


def insert(
    source: Source,
    target: Target,
    more: MoreAttributes = None,
    op: Op = None,
    constant: Annotated[
        str | None,
        typer.Option("--const", metavar="VALUE", help="A number, a list or a .npy file; with --op, its last input."),
    ] = None,
    after: Annotated[
        str | None,
        typer.Option("--after", metavar="TENSOR", help="The op's first input. Its consumers read the new node."),
    ] = None,
    name: Name = None,
    attributes: Attributes = None,
    inputs: Operands = None,
    dtype: Annotated[str | None, typer.Option(help="The constant's type, such as int32.")] = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Add an op or a constant."""
    from porter.graph import insert_node

    edit = insert_node(
        source,
        target,
        op=op,
        constant=constant,
        after=after,
        name=name,
        attributes=_pairs(attributes, more),
        inputs=inputs or (),
        dtype=dtype,
        force=force,
    )
    _report(edit, as_json)


def remove(
    source: Source,
    nodes: Annotated[list[str], typer.Argument(metavar="NODE...", help="The nodes to remove.")],
    target: Target,
    keep: Annotated[
        str | None,
        typer.Option(metavar="TENSOR", help="The input that consumers read instead; else the first that is no weight."),
    ] = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Remove nodes, and prune what is left unused."""
    from porter.graph import remove_nodes

    _report(remove_nodes(source, target, nodes, keep=keep, force=force), as_json)


def _pairs(*groups: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in (text for group in groups for text in group or ()):
        key, equals, value = text.partition("=")
        if not (key and equals) or key in pairs:
            raise PorterError(f"{text!r} is not a new KEY=VALUE.", "Give each attribute once: --attr padding=VALID.")
        pairs[key] = value
    return pairs


def _report(edit: "GraphEdit", as_json: bool) -> None:
    from porter.report.graph import edit_text

    if as_json:
        print_json(edit.to_json())
    else:
        print(edit_text(edit))
