"""The weights of a Cell, taken from the ONNX export of its original."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from porter.checkpoint.layout import Slot
from porter.errors import PorterError
from porter.measure.onnx_calls import Calls, stored_tensors
from porter.verify.records import join, last_name, parent_of

# Where an op takes each of a layer's weights.
_POSITIONS = {"weight": 1, "bias": 2, "running_mean": 3, "running_var": 4}
_OPS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "LayerNormalization", "PRelu")


class OnnxWeights:
    """`folded` maps each BatchNorm that the exporter merged into the layer before it to that layer."""

    def __init__(self, model: Any, folder: Path, calls: Calls, folded: Mapping[str, str]) -> None:
        self._folder, self._calls, self._folded = folder, calls, folded
        self._stored = stored_tensors(model.graph)

    def for_slots(
        self, slots: Sequence[Slot], names: Mapping[str, str], epsilons: Mapping[str, float]
    ) -> dict[str, Any]:
        """Arrays by the Cell's keys. `names` gives the ONNX name for some of those keys."""
        slots = [slot for slot in slots if slot.cell_key and slot.fill is None]
        found = {slot: self._find(slot, names.get(str(slot.cell_key)), epsilons) for slot in slots}
        tied = {slot.tie: array for slot, array in reversed(found.items()) if array is not None}
        return {str(slot.cell_key): tied[slot.tie] for slot in slots if slot.tie in tied}

    def _array(self, name: str) -> Any:
        return (
            onnx.numpy_helper.to_array(_copy(self._stored[name]), str(self._folder)) if name in self._stored else None
        )

    def _find(self, slot: Slot, given: str | None, epsilons: Mapping[str, float]) -> Any:
        layer, name = parent_of(str(slot.torch_key)), last_name(str(slot.torch_key))
        if given:
            return self._array(given)
        if layer in self._folded:  # the BatchNorm is left with nothing to do but add the folded bias
            bias = self._by_position(self._folded[layer], "bias") if name == "bias" else None
            neutral = {"weight": 1.0, "running_var": 1 - epsilons[layer]}.get(name, 0.0)
            return np.full(slot.shape or (), neutral) if bias is None else bias
        if layer in self._folded.values():
            return np.zeros(slot.shape or ()) if name == "bias" else self._by_position(layer, name)
        array = self._array(join(layer, name))
        return self._by_position(layer, name) if array is None else array

    def _by_position(self, layer: str, name: str) -> Any:
        """Exporters rename a weight when they transpose it or merge it with an equal one."""
        holders = [layer, *(norm for norm, before in self._folded.items() if before == layer)]
        nodes = [
            node for holder in holders for segment in self._calls.segments.get(holder, [])[:1] for node in segment.nodes
        ]
        main = [node for node in nodes if node.op_type in _OPS]
        if len(main) != 1 or name not in _POSITIONS:
            return None
        node, position = main[0], _POSITIONS[name]
        if node.op_type == "MatMul" and name == "bias":
            added = [item for other in nodes if other.op_type == "Add" for item in other.input if item in self._stored]
            return self._array(added[0]) if len(added) == 1 else None
        array = self._array(node.input[position]) if position < len(node.input) else None
        as_stored = any(item.name == "transB" and item.i for item in node.attribute)
        if array is None and name == "bias" and position >= len(node.input):
            return np.zeros(())  # an optimiser drops a bias of zeros
        is_transposed = name == "weight" and node.op_type in ("MatMul", "Gemm") and not as_stored
        return array.T if is_transposed and array is not None else array


def _copy(tensor: Any) -> Any:
    """Reading external data would load it into the model itself."""
    copy = onnx.TensorProto()
    copy.CopyFrom(tensor)
    return copy


def missing_weights(keys: Sequence[str], source: Path) -> PorterError:
    more = f" and {len(keys) - 1} more" if len(keys) > 1 else ""
    return PorterError(
        f"{source} has nothing to identify as the port's {keys[0]}{more}.",
        "Give the weights with --weights, pair them with --name-map ONNX_NAME=PORTED, or export with optimize=False.",
    )
