"""Which PyTorch module an ONNX node came from, by the traces that torch's two exporters leave."""

import ast
import re
from typing import TYPE_CHECKING

from porter.runtime.paths import ROOT, join, last_name, names_in

if TYPE_CHECKING:
    from onnx import NodeProto


def scopes_of(node: "NodeProto") -> list[str] | None:
    """The paths of the modules around the node, outermost first, starting with "" for the model; None if unknown."""
    if (recorded := _metadata(node, "pkg.torch.onnx.name_scopes")) is not None:
        return [ROOT, *filter(None, recorded[:-1])]  # the last entry is the traced op
    if not node.name.startswith("/"):
        return None
    scopes = [ROOT]
    for part in node.name.split("/")[1:-1]:
        scopes.append(_child_scope(scopes[-1], part))
    return scopes


def _child_scope(parent: str, part: str) -> str:
    """In `/layer1/layer1.0/conv/Conv`, the child of a container repeats the container's own name."""
    outer, inner = names_in(parent), names_in(part)
    for overlap in range(len(inner) - 1, 0, -1):
        if outer[-overlap:] == inner[:overlap]:
            return join(parent, *inner[overlap:])
    return join(parent, part)


def class_of(node: "NodeProto") -> str | None:
    classes = _metadata(node, "pkg.torch.onnx.class_hierarchy") or []
    return last_name(classes[-2]) if len(classes) > 1 else None  # the last entry is the traced op


def module_path(scope: str, known: set[str]) -> str:
    """The one of the `known` paths that a scope stands for, or else the scope itself.

    The older exporter calls the second use of `relu` `relu_1`, and leaves out containers that are never called.
    """
    plain = re.sub(r"@\d+", "", scope)
    if plain in known:
        return plain
    containers = r"(?:[^.]+\.)*"
    pattern = re.compile(r"\.".join(containers + _with_or_without_number(name) for name in plain.split(".")))
    ranked = sorted(filter(pattern.fullmatch, known), key=_distance)
    is_a_tie = len(ranked) > 1 and _distance(ranked[0]) == _distance(ranked[1])
    return ranked[0] if ranked and not is_a_tie else plain


def _with_or_without_number(name: str) -> str:
    unnumbered = re.sub(r"_\d+$", "", name)
    return f"(?:{re.escape(name)}|{re.escape(unnumbered)})"


def _distance(path: str) -> tuple[int, int]:
    """The fewest containers left out, then the fewest call numbers dropped."""
    return path.count("."), -len(path)


def _metadata(node: "NodeProto", key: str) -> list[str] | None:
    for entry in node.metadata_props:
        if entry.key == key:
            try:
                return [str(item) for item in ast.literal_eval(entry.value)]
            except (ValueError, SyntaxError, TypeError):
                return None
    return None
