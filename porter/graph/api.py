"""The graph functions, which pick the format by the file's content."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.files import refuse_overwrite
from porter.graph.common import require_extra, unknown
from porter.graph.records import GraphEdit, GraphView, Insertion, Removal, Replacement


def show_graph(source: str | Path, nodes: Sequence[str] = ()) -> GraphView:
    """The nodes of a graph, or only the named ones, with their inputs, attributes and shapes."""
    if is_onnx(Path(source)):
        from porter.graph.onnx_view import show
    else:
        from porter.graph.graphdef_edit import show
    view = show(Path(source))
    chosen = []
    for name in _listed(nodes):
        found = [node for node in view.nodes if name in (node.name, *(tensor.name for tensor in node.outputs))]
        if not found:
            raise unknown("node", name, (node.name for node in view.nodes))
        chosen += found
    return replace(view, nodes=chosen) if nodes else view


def replace_node(
    source: str | Path,
    target: str | Path,
    node: str,
    *,
    op: str | None = None,
    name: str | None = None,
    attributes: Mapping[str, Any] | None = None,
    unset: Sequence[str] = (),
    inputs: Sequence[str] = (),
    force: bool = False,
) -> GraphEdit:
    """Change a node's op, name, attributes or inputs. Its other attributes stay, and its consumers follow."""
    if not (op or name or attributes or unset or inputs):
        raise PorterError("There is nothing to replace.", "Give --op, --name, --attr, --unset or --input.")
    change = Replacement(node, op, name, attributes or {}, _listed(unset), _listed(inputs))
    return _edit(Path(source), Path(target), change, force)


def insert_node(
    source: str | Path,
    target: str | Path,
    *,
    op: str | None = None,
    constant: Any = None,
    after: str | None = None,
    name: str | None = None,
    attributes: Mapping[str, Any] | None = None,
    inputs: Sequence[str] = (),
    dtype: str | None = None,
    force: bool = False,
) -> GraphEdit:
    """Add an op, a constant, or an op whose last input is the constant. Consumers of `after` then read it."""
    if op is None and (constant is None or attributes or inputs):
        raise PorterError("There is no op to insert.", "Give --op, or --const without --attr and --input.")
    if dtype and constant is None:
        raise PorterError("--dtype is the type of a constant, and there is none.", "Give --const too.")
    change = Insertion(op, name, attributes or {}, _listed(inputs), after, constant, dtype)
    return _edit(Path(source), Path(target), change, force)


def remove_nodes(
    source: str | Path, target: str | Path, nodes: Sequence[str], *, keep: str | None = None, force: bool = False
) -> GraphEdit:
    """Remove nodes, and what only they used. Consumers read the input `keep`, or the first that is no weight."""
    if keep and len(_listed(nodes)) != 1:
        raise PorterError("--keep names the input of one node.", "Remove one node at a time with it.")
    return _edit(Path(source), Path(target), Removal(_listed(nodes), keep), force)


def expose_tensors(
    source: str | Path,
    target: str | Path,
    tensors: Sequence[str] = (),
    *,
    everything: bool = False,
    force: bool = False,
) -> GraphEdit:
    """Make intermediate tensors of an ONNX model outputs, with their inferred types and shapes."""
    _require_onnx(Path(source), "expose")
    if not tensors and not everything:
        raise PorterError("There is no tensor to expose.", "Name some, or pass --all.")
    _check_target(Path(source), Path(target), force)
    from porter.graph.onnx_edit import expose

    return expose(Path(source), Path(target), _listed(tensors), everything, force)


def run_graph(
    source: str | Path, inputs: Any = (), tensors: Sequence[str] = (), *, everything: bool = False, seed: int = 0
) -> dict[str, Any]:
    """Run an ONNX model unoptimised, and return the named tensors, or else its outputs, as arrays."""
    path = Path(source)
    _require_onnx(path, "run")
    from porter.graph import onnx_file, onnx_view

    model = onnx_file.load(path)
    names = onnx_view.select_tensors(model, _listed(tensors), everything) or [i.name for i in model.graph.output]
    feeds = onnx_view.feeds_for(model, inputs, seed)
    return onnx_file.evaluate(model, path.parent, names, feeds)


def is_onnx(path: Path) -> bool:
    """An ONNX file starts with its IR version, field 1 as a number; a GraphDef's field 1 is a node."""
    try:
        with path.open("rb") as stream:
            onnx = stream.read(1) == b"\x08" or path.suffix.lower() == ".onnx"
    except OSError as error:
        raise PorterError(f"Cannot read {path}: {error.strerror}.", "Give an ONNX or GraphDef file.") from error
    require_extra(*(("onnx", "onnx_ir") if onnx else ("tensorboard",)))
    return onnx


def _require_onnx(path: Path, command: str) -> None:
    if not is_onnx(path):
        raise PorterError(
            f"`graph {command}` takes an ONNX model, and {path} is not one.",
            "TensorFlow can fetch any tensor of a GraphDef by its name, without an edit.",
        )


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _check_target(source: Path, target: Path, force: bool) -> None:
    if target.exists() and target.samefile(source):
        raise PorterError(f"{target} is the input, which porter never changes.", "Choose another output.")
    refuse_overwrite(target, force)


def _edit(source: Path, target: Path, change: Replacement | Insertion | Removal, force: bool) -> GraphEdit:
    if is_onnx(source):
        from porter.graph.onnx_edit import edit

        foreign = target.suffix == ".pbtxt"
    else:
        from porter.graph.graphdef_edit import edit

        foreign = target.suffix == ".onnx"
    if foreign:
        raise PorterError(f"An edit keeps the format, so {source} cannot become {target}.", "Use another suffix.")
    _check_target(source, target, force)
    return edit(source, target, change, force)
