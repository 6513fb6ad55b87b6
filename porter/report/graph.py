"""Graphs, edits and tensor summaries as terminal text."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from porter.graph.records import GraphEdit, GraphView, TensorView


def graph_text(view: GraphView) -> str:
    counts = ", ".join(f"{count} {op}" for op, count in Counter(node.op for node in view.nodes).most_common())
    lines = [f"input   {_tensor(tensor)}" for tensor in view.inputs]
    lines += [f"output  {_tensor(tensor)}" for tensor in view.outputs]
    lines.append(f"nodes   {counts}")
    for node in view.nodes:
        lines += ["", f"{node.name}  ({node.op})" + (f"  in {node.subgraph}" if node.subgraph else "")]
        lines += [f"  <- {_tensor(tensor)}" for tensor in node.inputs]
        lines += [f"  -> {_tensor(tensor)}" for tensor in node.outputs]
        lines += [f"     {key} = {value}" for key, value in node.attributes.items()]
    return "\n".join(lines + [f"note: {note}" for note in view.notes])


def edit_text(edit: GraphEdit) -> str:
    lines = [f"Wrote {' and '.join(edit.files)}.", *(f"output  {_tensor(tensor)}" for tensor in edit.outputs)]
    lines += [f"pruned  {', '.join(edit.pruned)}"] if edit.pruned else []
    return "\n".join(lines + [f"note: {note}" for note in edit.notes])


def summarize_tensors(arrays: Mapping[str, Any]) -> list[dict[str, Any]]:
    summaries = []
    for name, array in arrays.items():
        holds_numbers = array.dtype.kind in "biu" or "float" in array.dtype.name  # bfloat16 has no kind
        numbers = array.astype("float64").ravel() if holds_numbers else np.zeros(0)
        finite = numbers[np.isfinite(numbers)]
        figures = {key: float(getattr(finite, key)()) if finite.size else None for key in ("min", "mean", "max")}
        described = {"name": name, "dtype": str(array.dtype), "shape": list(array.shape)}
        summaries.append({**described, **figures, "not_finite": numbers.size - finite.size})
    return summaries


def tensors_text(summaries: list[dict[str, Any]]) -> str:
    lines = []
    for row in summaries:
        figures = [f"{key} {row[key]:.6g}" for key in ("min", "mean", "max") if row[key] is not None]
        figures += [f"{row['not_finite']} NaN or Inf"] if row["not_finite"] else []
        lines.append("  ".join([_tensor(TensorView(row["name"], row["dtype"], tuple(row["shape"]))), *figures]))
    return "\n".join(lines)


def _tensor(tensor: TensorView) -> str:
    sizes = ", ".join("?" if size is None else str(size) for size in tensor.shape or ())
    kind = (tensor.dtype or "") + ("" if tensor.shape is None else f"[{sizes}]")
    return f"{tensor.name or '(none)'}  {kind}".rstrip()
