"""Which PyTorch module an ONNX node came from, by the traces that torch's two exporters leave."""

import ast
import re
from typing import Any


def scopes_of(node: Any) -> list[str] | None:
    """The paths of the modules around the node, outermost first, starting with "" for the model; None if unknown."""
    if (scopes := _metadata(node, "pkg.torch.onnx.name_scopes")) is not None:
        return ["", *filter(None, scopes[:-1])]  # the last entry is the traced op
    if not node.name.startswith("/"):
        return None
    scopes = [""]
    for part in node.name.split("/")[1:-1]:
        # `/layer1/layer1.0/conv/Conv`: a child of a container repeats the container's own name.
        parent = scopes[-1].split(".")
        pieces = part.split(".")
        overlap = next((n for n in range(len(pieces) - 1, 0, -1) if parent[-n:] == pieces[:n]), 0)
        scopes.append(".".join(filter(None, [*parent, *pieces[overlap:]])))
    return scopes


def class_of(node: Any) -> str | None:
    classes = _metadata(node, "pkg.torch.onnx.class_hierarchy")
    return classes[-2].rpartition(".")[2] if classes and len(classes) > 1 else None


def module_path(scope: str, known: set[str]) -> str:
    """The one of the `known` paths that a scope stands for, or else the scope itself.

    The older exporter calls the second use of `relu` `relu_1`, and leaves out containers that are never called.
    """
    plain = re.sub(r"@\d+", "", scope)
    if plain in known:
        return plain
    pieces = (rf"(?:{re.escape(piece)}|{re.escape(re.sub(r'_[0-9]+$', '', piece))})" for piece in plain.split("."))
    pattern = re.compile(r"(?:[^.]+\.)*" + r"\.(?:[^.]+\.)*".join(pieces))
    # The fewest containers left out, then the fewest call numbers dropped.
    ranked = sorted((name.count("."), -len(name), name) for name in known if pattern.fullmatch(name))
    is_clear = len(ranked) == 1 or (len(ranked) > 1 and ranked[0][:2] != ranked[1][:2])
    return ranked[0][2] if is_clear else plain


def _metadata(node: Any, key: str) -> list[str] | None:
    for entry in node.metadata_props:
        if entry.key == key:
            try:
                return [str(item) for item in ast.literal_eval(entry.value)]
            except (ValueError, SyntaxError, TypeError):
                return None
    return None
