"""Running a Cell against the tensors of an ONNX graph.

What enters and leaves each layer is compared with the graph's tensor and then replaced by it. So an error cannot
spread: a wrong output is the layer's own fault, and a wrong input is its parent's.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from porter.measure.onnx_calls import Segment
from porter.runtime import to_numpy, to_tensor
from porter.runtime.tensors import dtype_name
from porter.verify.metrics import Difference, compare
from porter.verify.values import replace_tensors, tensors_in


@dataclass
class Evidence:
    """The differences that one layer's own code is to answer for, each with the words for where it was seen."""

    differences: list[tuple[str, str, Difference]] = field(default_factory=list)  # what, dtype, how far
    shapes: list[str] = field(default_factory=list)
    order: int | None = None


class ForcedRun:
    """`segments` has, for some of the Cell's layers, the part of the graph that stands for each call."""

    def __init__(
        self, segments: Mapping[str, list[Segment]], values: Mapping[str, Any], atol: Callable[[str], float]
    ) -> None:
        self.evidence: dict[str, Evidence] = {"": Evidence()}
        self.open_layers = [""]
        self._segments, self._values, self._atol = segments, values, atol
        self._calls: Counter[str] = Counter()
        self._seen = 0

    def layer(self, path: str, layer: Any, arguments: Any, run: Callable[..., Any]) -> Any:
        calls, number = self._segments.get(path, []), self._calls[path]
        if not path or number >= len(calls):
            return run()
        self._calls[path] += 1
        segment, parent = calls[number], self.open_layers[-1]
        evidence = self.evidence.setdefault(path, Evidence())
        arguments, _ = self._force(arguments, segment.inputs, parent, f"What it gives to {path}")
        self.open_layers.append(path)
        result = run(*arguments)
        forced, paired = self._force(result, segment.outputs, path, "Its output")
        self.open_layers.pop()  # only now: MindSpore raises some errors when the result is read
        expected = [self._values[name] for name in segment.outputs if name in self._values]
        if expected and not paired:
            ours = ", ".join(str(tuple(tensor.shape)) for _, tensor in tensors_in(result))
            evidence.shapes.append(f"Its output has shape {ours}, the original's {expected[-1].shape}.")
            if len(expected) == 1 == len(list(tensors_in(result))):
                forced = replace_tensors(result, iter([to_tensor(expected[0], "mindspore")]))
        self.stamp(path)
        return forced

    def stamp(self, path: str) -> None:
        if self.evidence[path].order is None:
            self._seen += 1
            self.evidence[path].order = self._seen

    def _force(self, value: Any, names: Sequence[str], answering: str, what: str) -> tuple[Any, int]:
        """The graph does not say which tensor is which argument or result: pair the closest of equal size."""
        tensors = [tensor for _, tensor in tensors_in(value)]
        arrays = [to_numpy(tensor) for tensor in tensors]
        candidates = [
            (compare(expected.reshape(array.shape), array, self._atol(answering)), index, name)
            for index, array in enumerate(arrays)
            for name in names
            if (expected := self._values.get(name)) is not None and _comparable(expected, array)
        ]
        used: dict[int, str] = {}
        for difference, index, name in sorted(candidates, key=lambda item: item[0].error):
            # One tensor may be passed twice, as to self-attention.
            repeated = any(tensors[index] is tensors[other] or _same(arrays[index], arrays[other]) for other in used)
            if index not in used and (name not in used.values() or repeated):
                used[index] = name
                self.evidence[answering].differences.append((what, str(arrays[index].dtype), difference))
        for index, name in used.items():
            expected = self._values[name].reshape(arrays[index].shape)
            tensors[index] = to_tensor(expected, "mindspore", dtype_name(tensors[index]))
        return replace_tensors(value, iter(tensors)), len(used)


def _same(first: Any, second: Any) -> bool:
    return bool(first.shape == second.shape and (first == second).all())


def _comparable(expected: Any, array: Any) -> bool:
    """An optimiser may merge a reshape into the next layer's, so only the sizes must agree."""
    return bool(expected.size == math.prod(array.shape) and (expected.dtype.kind == "f") == (array.dtype.kind == "f"))
