"""Writing whatever a training script keeps: weights, optimizer state, counters, settings, as a MindSpore checkpoint."""

from __future__ import annotations

import base64
from collections import OrderedDict
from typing import Any, BinaryIO

import mindspore as ms
import numpy as np

from .cell_pickles import pickle_cells
from .checkpoint_tensors import element_type_of, write_named_tensor
from .ckpt_files import stock_mindspore_loads, write_ckpt_manifest
from .ckpt_manifests import ManifestEncoder
from .stored_values import TYPE_BY_NAME

_MODEL_KEYS = ("state_dict", "model_state_dict", "model", "net")


def _named_tensors(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    return {key: item for key, item in value.items() if isinstance(key, str) and isinstance(item, ms.Tensor)}


def _is_state_dict(value: Any) -> bool:
    return isinstance(value, dict) and 0 < len(_named_tensors(value)) == len(value)


def _model_weights(obj: Any) -> dict[str, Any]:
    """What stock MindSpore shall see: the state dict under a customary key, or else the largest."""
    if isinstance(obj, ms.nn.Cell):
        return _named_tensors(obj.state_dict())
    if not isinstance(obj, dict):
        return {}
    for key in _MODEL_KEYS:
        if _is_state_dict(obj.get(key)):
            return _named_tensors(obj[key])
    candidates = [_named_tensors(value) for value in (obj, *filter(_is_state_dict, obj.values()))]
    return max(candidates, key=lambda tensors: sum(tensor.size for tensor in tensors.values()))


class CheckpointWriter:
    def __init__(self, obj: Any) -> None:
        weights = _model_weights(obj)
        self._obj = obj
        self._weights = {name: tensor for name, tensor in weights.items() if stock_mindspore_loads(tensor.shape)}
        self._others: list[Any] = []
        self._keys: dict[int, str | int] = {id(tensor): name for name, tensor in self._weights.items()}
        self._encoder = ManifestEncoder(self._encode_other)

    def write(self, file: BinaryIO) -> None:
        is_only_weights = _is_state_dict(self._obj) and len(self._weights) == len(self._obj)
        if not is_only_weights:
            write_ckpt_manifest(file, self._encoder.write(self._obj))
        records: list[tuple[str | int, Any]] = [*self._weights.items(), *enumerate(self._others)]
        for key, tensor in records:
            write_named_tensor(file, key, tensor, element_type_of(tensor.dtype).name_in_ckpt)

    def _key_of(self, tensor: Any) -> str | int:
        """A weight's name, or the number of any other tensor."""
        if id(tensor) not in self._keys:
            self._keys[id(tensor)] = len(self._others)
            self._others.append(tensor)
        return self._keys[id(tensor)]

    def _encode_other(self, value: Any, path: tuple[Any, ...]) -> Any:
        if isinstance(value, ms.Tensor):
            is_weight = bool(path) and self._weights.get(path[-1]) is value  # tied weights have several names
            return ["tensor", path[-1] if is_weight else self._key_of(value)]
        if type(value) is np.ndarray and value.dtype.kind in "biufc" and value.dtype.name in TYPE_BY_NAME:
            return ["ndarray", self._key_of(value)]
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return value.item()
        if isinstance(value, ms.Type) and str(value).lower() in TYPE_BY_NAME:
            return self._encoder.encode(element_type_of(value), path)
        if isinstance(value, OrderedDict) and (_is_state_dict(value) or "mindspore_keys" in vars(value)):
            # What `state_dict` gives is a subclass, and must open without trust.
            return self._encoder.encode(OrderedDict(value.items()), path)
        return ["pickle", base64.b64encode(pickle_cells(value, self._key_of)).decode()]
