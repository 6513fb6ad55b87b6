"""The weights of a Cell, taken from the ONNX export of its original."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx

from porter.errors import PorterError
from porter.graph.onnx_file import stored_tensors
from porter.runtime.pairing.slots import Slot
from porter.runtime.paths import last_name, parent_of
from porter.runtime.tensors import Array
from porter.verify.onnx.calls import ExportedCalls

# Where an op takes each of a layer's weights.
_POSITIONS = {"weight": 1, "bias": 2, "running_mean": 3, "running_var": 4}
_OPS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "LayerNormalization", "PRelu")


class OnnxWeights:
    """`folded` maps each BatchNorm that the exporter merged into the layer before it to that layer."""

    def __init__(
        self,
        model: onnx.ModelProto,
        folder: Path,
        calls: ExportedCalls,
        folded: Mapping[str, str],
        epsilons: Mapping[str, float],
    ) -> None:
        self._folder, self._calls, self._folded, self._epsilons = folder, calls, folded, epsilons
        self._stored = stored_tensors(model.graph)

    def for_slots(self, slots: Sequence[Slot], names: Mapping[str, str]) -> dict[str, Array]:
        """Arrays by the Cell's keys. `names` gives the ONNX name for some of those keys."""
        wanted = {slot.cell_key: slot for slot in slots if slot.cell_key and slot.fill is None}
        by_tie: dict[int | None, Array] = {}
        for key, slot in wanted.items():
            array = self._array(names[key]) if key in names else self._find(slot)
            if array is not None:
                by_tie.setdefault(slot.tie, array)
        return {key: by_tie[slot.tie] for key, slot in wanted.items() if slot.tie in by_tie}

    def _array(self, name: str) -> Array | None:
        if name not in self._stored:
            return None
        copy = onnx.TensorProto()  # reading external data would load it into the model itself
        copy.CopyFrom(self._stored[name])
        return onnx.numpy_helper.to_array(copy, str(self._folder))

    def _find(self, slot: Slot) -> Array | None:
        key = str(slot.torch_key)
        layer, name = parent_of(key), last_name(key)
        if layer in self._folded:
            return self._of_folded_norm(layer, name)
        if layer in self._folded.values():  # its bias goes to the BatchNorm, as the layer may have none
            return np.zeros(()) if name == "bias" else self._by_position(layer, name)
        for spelling in (key, *slot.other_torch_keys):
            if spelling in self._stored:
                return self._array(spelling)
        return self._by_position(layer, name)

    def _of_folded_norm(self, layer: str, name: str) -> Array:
        """It is left with nothing to do but add the folded bias."""
        if name == "bias" and (bias := self._by_position(self._folded[layer], "bias")) is not None:
            return bias
        neutral = {"weight": 1.0, "running_var": 1 - self._epsilons[layer]}
        return np.asarray(neutral.get(name, 0.0))

    def _nodes_of(self, layer: str) -> list[onnx.NodeProto]:
        """Of its first call, and of a BatchNorm's that was folded into it."""
        holders = [layer, *(norm for norm, before in self._folded.items() if before == layer)]
        first_calls = [self._calls.segments[holder][0] for holder in holders if self._calls.segments.get(holder)]
        return [node for segment in first_calls for node in segment.nodes]

    def _by_position(self, layer: str, name: str) -> Array | None:
        """Exporters rename a weight when they transpose it or merge it with an equal one."""
        nodes = self._nodes_of(layer)
        main = [node for node in nodes if node.op_type in _OPS]
        if len(main) != 1 or name not in _POSITIONS:
            return None
        node, position = main[0], _POSITIONS[name]
        if node.op_type == "MatMul" and name == "bias":
            added = [item for other in nodes if other.op_type == "Add" for item in other.input if item in self._stored]
            return self._array(added[0]) if len(added) == 1 else None
        if position >= len(node.input):
            return np.zeros(()) if name == "bias" else None  # an optimiser drops a bias of zeros
        array = self._array(node.input[position])
        if array is not None and name == "weight" and _takes_transposed(node):
            return array.T
        return array


def _takes_transposed(node: onnx.NodeProto) -> bool:
    transposes_itself = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
    return node.op_type in ("MatMul", "Gemm") and not transposes_itself


def missing_weights(keys: Sequence[str], source: Path) -> PorterError:
    more = f" and {len(keys) - 1} more" if len(keys) > 1 else ""
    return PorterError(
        f"{source} has nothing to identify as the port's {keys[0]}{more}.",
        "Give the weights with --weights, pair them with --name-map ONNX_NAME=PORTED, or export with optimize=False.",
    )
