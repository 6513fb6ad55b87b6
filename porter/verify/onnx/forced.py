"""Running a Cell against the tensors of an ONNX graph.

What enters and leaves each layer is compared with the graph's tensor and then replaced by it. So an error cannot
spread: a wrong output is the layer's own fault, and a wrong input is its parent's.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from porter.runtime.differences import Difference, compare
from porter.runtime.layers import LayerCall
from porter.runtime.paths import ROOT
from porter.runtime.tensors import Array, Nested, dtype_name, to_numpy, to_tensor
from porter.runtime.values import replace_tensors, tensor_list
from porter.verify.onnx.calls import Segment


class Sighting(NamedTuple):
    subject: str  # such as "Its output"
    dtype: str
    difference: Difference


@dataclass
class Evidence:
    """What one layer's own code is to answer for."""

    sightings: list[Sighting] = field(default_factory=list)
    shape_faults: list[str] = field(default_factory=list)
    order: int | None = None  # its place among the layers as they return


class ForcedRun:
    """`segments` has, for some of the Cell's layers, the part of the graph that stands for each call."""

    def __init__(
        self, segments: Mapping[str, list[Segment]], values: Mapping[str, Array], atol: Callable[[str], float]
    ) -> None:
        self.evidence = {ROOT: Evidence()}
        self.open_layers = [ROOT]  # after a failure, the last one is where it happened
        self._segments, self._values, self._atol = segments, values, atol
        self._counts: Counter[str] = Counter()
        self._clock = count(1)

    def handle(self, call: LayerCall) -> Nested:
        path, segments = call.path, self._segments.get(call.path, [])
        if self._counts[path] >= len(segments):
            return call.run()
        segment = segments[self._counts[path]]
        self._counts[path] += 1
        self.evidence.setdefault(path, Evidence())
        arguments = call.args, call.kwargs
        (call.args, call.kwargs), _ = self._force(arguments, segment.inputs, f"What it gives to {path}")
        self.open_layers.append(path)
        result = call.run()
        forced, paired = self._force(result, segment.outputs, "Its output")
        self.open_layers.pop()  # only now: MindSpore raises some errors when the result is read
        self.stamp(path)
        expected = [self._values[name] for name in segment.outputs if name in self._values]
        if expected and not paired:
            return self._with_other_shape(path, result, expected)
        return forced

    def stamp(self, path: str) -> None:
        if self.evidence[path].order is None:
            self.evidence[path].order = next(self._clock)

    def _with_other_shape(self, path: str, result: Nested, expected: list[Array]) -> Nested:
        tensors = tensor_list(result)
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in tensors)
        self.evidence[path].shape_faults.append(f"Its output has shape {shapes}, the original's {expected[-1].shape}.")
        if len(expected) == len(tensors) == 1:
            return replace_tensors(result, iter([to_tensor(expected[0], "mindspore")]))
        return result

    def _force(self, value: Nested, names: Sequence[str], subject: str) -> tuple[Nested, int]:
        """The value with the graph's tensors in it, and how many of them found a place."""
        tensors = tensor_list(value)
        arrays = [to_numpy(tensor) for tensor in tensors]
        paired = self._pair(arrays, names, subject)
        for index, name in paired.items():
            expected = self._values[name].reshape(arrays[index].shape)
            tensors[index] = to_tensor(expected, "mindspore", dtype_name(tensors[index]))
        return replace_tensors(value, iter(tensors)), len(paired)

    def _pair(self, arrays: list[Array], names: Sequence[str], subject: str) -> dict[int, str]:
        """The graph does not say which tensor is which argument or result: pair the closest of equal size."""
        answering = self.open_layers[-1]
        candidates = []
        for index, array in enumerate(arrays):
            for name in names:
                if name in self._values and _are_comparable(self._values[name], array):
                    difference = compare(self._values[name].reshape(array.shape), array, self._atol(answering))
                    candidates.append((difference, index, name))
        paired: dict[int, str] = {}
        for difference, index, name in sorted(candidates, key=lambda candidate: candidate[0].error):
            if index in paired:
                continue
            # One tensor may be passed twice, as to self-attention.
            is_repeated = any(np.array_equal(arrays[index], arrays[other], equal_nan=True) for other in paired)
            if name not in paired.values() or is_repeated:
                paired[index] = name
                self.evidence[answering].sightings.append(Sighting(subject, str(arrays[index].dtype), difference))
        return paired


def _are_comparable(expected: Array, array: Array) -> bool:
    """An optimiser may merge a reshape into the next layer's, so only the sizes must agree."""
    return bool(expected.size == array.size and (expected.dtype.kind == "f") == (array.dtype.kind == "f"))
