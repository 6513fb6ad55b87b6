"""Scaled float8 weights. Their values mean something only when multiplied by the scale that is stored beside them."""

import json
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from porter.checkpoint.tensors import Shape, StoredTensor
from porter.checkpoint.tree import Unread
from porter.compat.byte_sources import CHUNK_BYTES, ByteChunk
from porter.compat.stored_values import TYPE_BY_NAME
from porter.errors import PorterError
from porter.mapping import settings

_FLOAT32 = TYPE_BY_NAME["float32"]
_REMEDY = "Dequantize the model with the library that quantized it, and convert that."


@dataclass
class Dequantized:
    tensors: dict[str, StoredTensor]
    scale_of: dict[str, str] = field(default_factory=dict)  # for each weight that is now multiplied by its scale


def dequantized(state: Mapping[str, StoredTensor | Unread], kept_scales: Collection[str]) -> Dequantized:
    """The tensors with each scale applied and left out. `kept_scales` are those that the model applies itself."""
    result = Dequantized({key: value for key, value in state.items() if isinstance(value, StoredTensor)})
    for key, weight in state.items():
        if not isinstance(weight, StoredTensor) or not weight.dtype.is_float8:
            continue
        scale_key = _scale_key(key, state)
        if scale_key is None or scale_key in kept_scales:
            continue
        scale = state[scale_key]
        if not isinstance(scale, StoredTensor) or not scale.dtype.is_float:
            raise PorterError(f"{key} is scaled by {scale_key}, whose type porter cannot apply.", _REMEDY)
        result.tensors[key] = StoredTensor.over(_ScaledBytes(key, weight, scale), _FLOAT32, weight.shape)
        result.tensors.pop(scale_key, None)
        result.scale_of[key] = scale_key
    return result


def _scale_key(key: str, keys: Collection[str]) -> str | None:
    known = settings("checkpoints")["float8"]
    path, dot, name = key.rpartition(".")
    layer = path + dot
    for pattern in known["scales"]:
        if (candidate := layer + pattern.format(name=name)) in keys and candidate != key:
            return str(candidate)
    siblings = [other.removeprefix(layer) for other in keys if other.rpartition(".")[0] == path and other != key]
    for sibling in siblings:
        is_of_another_weight = any(sibling.startswith(f"{other}_") for other in siblings)
        if "scale" in sibling and sibling not in known["activation_scales"] and not is_of_another_weight:
            raise PorterError(f"{key} is float8, and porter does not know how {layer}{sibling} scales it.", _REMEDY)
    return None


def _configured_block(weight: StoredTensor) -> list[int]:
    """From the config.json that Hugging Face models have beside their weights."""
    try:
        config = json.loads(Path(weight.storage.name).with_name("config.json").read_bytes())
        return [int(size) for size in config["quantization_config"]["weight_block_size"]]
    except (OSError, ValueError, LookupError, TypeError):
        return []


def _block_shape(weight: Shape, scale: Shape, configured: list[int]) -> Shape | None:
    """How many values along each axis share a scale. An axis's last block may be shorter."""
    if len(weight) != len(scale) or 0 in scale:
        return None
    usual = settings("checkpoints")["float8"]["usual_block"]
    even = tuple(size // blocks for size, blocks in zip(weight, scale, strict=True))
    guesses = [configured] if configured else []
    guesses += [[usual, usual], [1, usual]]
    for last_axes in guesses:
        block = (*even[: len(even) - len(last_axes)], *last_axes)
        if len(block) == len(weight) and min(block) > 0 and _blocks_in(weight, block) == scale:
            return block
    divides_evenly = all(size % blocks == 0 for size, blocks in zip(weight, scale, strict=True))
    return even if divides_evenly else None


def _blocks_in(weight: Shape, block: Shape) -> Shape:
    return tuple(math.ceil(size / length) for size, length in zip(weight, block, strict=True))


def _scale_shape(weight: Shape, scale: Shape) -> Shape:
    """With the weight's rank. A scale of lower rank goes with the leading axes: one for each output channel."""
    if math.prod(scale) == 1:
        return (1,) * len(weight)
    return scale + (1,) * (len(weight) - len(scale))


class _ScaledBytes:
    """The float32 values of a scaled weight, worked out a few rows at a time."""

    def __init__(self, key: str, weight: StoredTensor, scale: StoredTensor) -> None:
        self._weight = weight if weight.shape else weight.with_axis(0)
        self._scale = scale
        self._scale_shape = _scale_shape(self._weight.shape, scale.shape)
        block = _block_shape(self._weight.shape, self._scale_shape, _configured_block(weight))
        if block is None:
            raise PorterError(
                f"{key} has shape {weight.shape} and a scale of shape {scale.shape}, so its block size is unknown.",
                "Put the model's config.json, with quantization_config.weight_block_size, beside the weights.",
            )
        self._block = block
        self.name = weight.storage.name
        self.size = weight.count * _FLOAT32.size

    def stream(self, start: int, length: int) -> Iterator[ByteChunk]:
        row_bytes = self.size // self._weight.shape[0]
        rows_at_once = max(1, CHUNK_BYTES // row_bytes)
        end = start + length
        end_row = math.ceil(end / row_bytes)
        for first in range(start // row_bytes, end_row, rows_at_once):
            content = self._rows(first, min(first + rows_at_once, end_row))
            offset = first * row_bytes
            yield content[max(0, start - offset) : end - offset]

    def _rows(self, first: int, end: int) -> memoryview:
        import torch

        values = self._weight.rows(first, end).to_torch().float()
        scale = self._scale.to_torch().float().reshape(self._scale_shape)
        for axis, length in enumerate(self._block):
            positions = torch.arange(first, end) if axis == 0 else torch.arange(values.shape[axis])
            scale = scale.index_select(axis, positions // length)
        return memoryview((values * scale).reshape(-1).view(torch.uint8).numpy())
