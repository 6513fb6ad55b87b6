"""State dicts with PyTorch's keys and layouts. A Cell's own have MindSpore's, and loading takes either."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import mindspore as ms
from mindspore import mint, nn, ops

from .cell_contents import child_members, modules, tensor_members
from .layer_classes import overrides
from .layer_names import PORTABLE_NAMES, in_cell_layout, in_torch_layout, is_mint_layer, is_placeholder, is_statistic
from .shared_memory import memory_address, overwrite

_BATCH_COUNT = "num_batches_tracked"


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not (self.missing_keys or self.unexpected_keys):
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


class StateDict(OrderedDict[str, Any]):
    """Lists PyTorch's keys, and also finds a tensor by MindSpore's."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.mindspore_keys: dict[str, str] = {}
        self._torch_keys: dict[str, str] = {}
        super().__init__(*args, **kwargs)

    def add(self, torch_key: str, mindspore_key: str, value: object) -> None:
        self[torch_key] = value
        self.mindspore_keys[torch_key] = mindspore_key
        self._torch_keys[mindspore_key] = torch_key

    def _listed(self, key: Any) -> Any:
        return self._torch_keys.get(key, key)

    def __contains__(self, key: object) -> bool:
        return super().__contains__(self._listed(key))

    def __getitem__(self, key: str) -> Any:
        return super().__getitem__(self._listed(key))

    def __setitem__(self, key: str, value: object) -> None:
        super().__setitem__(self._listed(key), value)

    def get(self, key: str, default: object = None) -> Any:
        return super().get(self._listed(key), default)


class _Entry(NamedTuple):
    layer: nn.Cell
    name: str  # PyTorch's, within the layer
    torch_key: str
    mindspore_key: str


def _lacks_batch_count(layer: nn.Cell) -> bool:
    return is_statistic(layer, "running_var") and not is_mint_layer(layer)


def _entries(layer: nn.Cell, torch_prefix: str, mindspore_prefix: str) -> Iterator[_Entry]:
    """Every tensor that a state dict may have, in PyTorch's order."""
    for name, path, _ in tensor_members(layer):
        yield _Entry(layer, name, torch_prefix + name, mindspore_prefix + path)
        if name == "running_var" and _lacks_batch_count(layer) and not is_placeholder(layer, name):
            yield _Entry(layer, _BATCH_COUNT, torch_prefix + _BATCH_COUNT, mindspore_prefix + _BATCH_COUNT)
    for name, path, child in child_members(layer):
        yield from _entries(child, f"{torch_prefix}{name}.", f"{mindspore_prefix}{path}.")


def _without_history(tensor: Any) -> Any:
    """A buffer as another tensor in the same memory, so that writing to it does not put the buffer in a graph."""
    is_buffer = isinstance(tensor, ms.Tensor) and not isinstance(tensor, ms.Parameter)
    return ops.stop_gradient(tensor) if is_buffer else tensor


def state_dict(cell: Any, *args: Any, **options: Any) -> Any:
    """The live tensors of a Cell. Anything else, such as an optimizer, gives its own state dict."""
    own = cell.state_dict(*args, **options)
    if not isinstance(cell, nn.Cell) or not isinstance(own, Mapping) or args or options.get("destination") is not None:
        return own  # with a destination, this is one step of a parent's `state_dict`
    prefix = options.get("prefix", "")
    rest = dict(own)
    state = StateDict()
    for layer, name, torch_key, mindspore_key in _entries(cell, prefix, prefix):
        tensor = rest.pop(mindspore_key, None)
        if tensor is not None and not is_placeholder(layer, name):
            state.add(torch_key, mindspore_key, in_torch_layout(layer, name, _without_history(tensor)))
        elif name == _BATCH_COUNT and torch_key.replace(_BATCH_COUNT, "running_var") in state:
            state.add(torch_key, mindspore_key, ms.tensor(int(getattr(layer, _BATCH_COUNT, 0))))
    if not state:  # the author's own `state_dict` made something else of it
        return own
    state.update(rest)
    return state


def _rename_children(layer: nn.Cell, state: dict[str, Any], prefix: str) -> None:
    for name, path, _ in child_members(layer):
        if name == path:
            continue
        start = f"{prefix}{name}."
        for key in [key for key in state if key.startswith(start)]:
            state[f"{prefix}{path}.{key[len(start) :]}"] = state.pop(key)


def _take_portable_keys(layer: nn.Cell, state: dict[str, Any], prefix: str) -> None:
    """A file from a port made without `--target ascend` has the names and layouts of `nn`'s layers."""
    own = {member.path: member.value for member in tensor_members(layer)}
    for portable, name in PORTABLE_NAMES.items():
        for key in (prefix + portable, f"{prefix}bn2d.{portable}"):
            if key not in state or portable in own:
                continue
            tensor = state.pop(key)
            if name in own:  # or else it was the constant that stands for PyTorch's None
                state[prefix + name] = tensor
    weight = state.get(prefix + "weight")
    if isinstance(layer, mint.nn.Conv1d) and isinstance(weight, ms.Tensor) and weight.ndim == 4:
        state[prefix + "weight"] = weight.squeeze(2)
    if _BATCH_COUNT in own:
        state.setdefault(prefix + _BATCH_COUNT, own[_BATCH_COUNT])


def _translate_keys(layer: nn.Cell, state: dict[str, Any], prefix: str, *_: object, assign: bool) -> None:
    """Runs just before each layer takes its tensors, so that the author's own hooks see the keys as they were given."""
    _rename_children(layer, state, prefix)
    if is_mint_layer(layer):
        _take_portable_keys(layer, state, prefix)
    for name, path, tensor in tensor_members(layer):
        key = prefix + path
        if prefix + name in state:
            state[key] = state.pop(prefix + name)
        if name == "running_var" and _lacks_batch_count(layer):
            state.pop(prefix + _BATCH_COUNT, None)
        if is_placeholder(layer, name) or 0 in tensor.shape:  # a file has neither
            state.setdefault(key, tensor)
        if not isinstance(state.get(key), ms.Tensor):
            continue
        state[key] = in_cell_layout(layer, name, state[key])
        if assign and state[key].dtype != tensor.dtype:
            tensor.set_dtype(state[key].dtype)


class _KeptMemory:
    """A Cell loads each tensor into new memory, which would leave `p.data` and views with the old values."""

    def __init__(self) -> None:
        self._tensors: list[tuple[ms.Tensor, ms.Tensor]] = []

    def note(self, layer: nn.Cell, *_: object) -> None:
        """Runs before each layer is loaded, so that only one layer at a time exists twice."""
        self.restore()
        tensors = [member.value for member in tensor_members(layer) if memory_address(member.value)]
        self._tensors = [(tensor, ops.stop_gradient(tensor)) for tensor in tensors]

    def restore(self) -> None:
        for tensor, old in self._tensors:
            fits = (tensor.shape, tensor.dtype) == (old.shape, old.dtype)
            if fits and memory_address(tensor) != memory_address(old):
                overwrite(old, tensor)
                tensor.data = old
        self._tensors = []


def load_state_dict(cell: Any, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
    """Takes keys with MindSpore's parameter names or PyTorch's, and reports as PyTorch does."""
    if overrides(cell, "load_state_dict"):  # the author's method comes back here by `super()`
        return cell.load_state_dict(state_dict) if strict else cell.load_state_dict(state_dict, strict=False)
    model = getattr(cell, "__self__", cell)  # which is the Cell behind a `super()`
    memory = _KeptMemory()
    with ExitStack() as hooks:
        hooks.callback(memory.restore)
        for layer in modules(model):
            handle = layer.register_load_state_dict_pre_hook(partial(_translate_keys, assign=assign))
            hooks.callback(handle.remove)
            if not assign:
                hooks.callback(layer.register_load_state_dict_pre_hook(memory.note).remove)
        missing, unexpected = cell.load_state_dict(state_dict, strict=False)
    torch_keys = {entry.mindspore_key: entry.torch_key for entry in _entries(model, "", "")}
    absent = set(missing)
    missing = [torch_key for key, torch_key in torch_keys.items() if key in absent]
    missing += sorted(absent - torch_keys.keys())
    problems = [
        f"{title} key(s) in state_dict: {', '.join(map(repr, keys))}."
        for title, keys in (("Missing", missing), ("Unexpected", unexpected))
        if keys
    ]
    if strict and problems:
        raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(model).__name__}:", *problems]))
    return IncompatibleKeys(missing, unexpected)
