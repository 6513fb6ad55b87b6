"""Changing a tensor so that all its names and views see it. MindSpore's own in-place methods change nothing on CPU."""

from __future__ import annotations

import operator
from typing import Any, Callable

import mindspore as ms
import numpy as np
from mindspore import ops

from .axes import in_layout_of
from .compiled_layers import is_compiling, refuse_in_graph
from .empty_tensors import with_zero_gradient
from .indices import chosen_positions, gives_view, index_parts
from .internals import grad_mode, grad_node, indexed_parent, is_graph_leaf, is_tracked, set_tracked
from .python_numbers import number_for
from .shared_memory import (
    memory_address,
    memory_positions,
    memory_size,
    move_to_new_memory,
    other_users,
    overwrite,
    owns_its_memory,
    views_among,
    with_history,
)
from .tensor_reads import indexable

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+=": operator.iadd,
    "-=": operator.isub,
    "*=": operator.imul,
    "/=": operator.itruediv,
    "//=": operator.ifloordiv,
    "%=": operator.imod,
    "**=": operator.ipow,
    "&=": operator.iand,
    "|=": operator.ior,
    "^=": operator.ixor,
}
# How the names of the backward nodes of views begin.
_VIEW_NODES = (
    "BroadcastTo", "Chunk", "Diagonal", "ExpandDims", "Flatten", "Narrow", "Reshape", "SelectView", "Slice", "Split",
    "Squeeze", "StridedSlice", "TExt", "Transpose", "Unstack", "View",
)  # fmt: skip


def _fitted(value: Any, shape: tuple[int, ...], dtype: Any) -> ms.Tensor:
    """Cast and broadcast. As in PyTorch, leading axes of size 1 are dropped."""
    if not isinstance(value, ms.Tensor):
        value = ms.Tensor(np.array(value))
    if value.dtype != dtype:
        value = value.to(dtype)
    if value.ndim > len(shape):
        value = value.reshape(value.shape[value.ndim - len(shape) :])
    if value.shape == shape:
        return value
    return value.reshape((1,) * (len(shape) - value.ndim) + value.shape).broadcast_to(shape)


def _is_trainable(tensor: ms.Tensor) -> bool:
    """Such a tensor stays a leaf, in its own memory, whatever is written to it."""
    return isinstance(tensor, ms.Parameter) or (is_tracked(tensor) and is_graph_leaf(tensor))


def _has_history(tensor: ms.Tensor) -> bool:
    return is_tracked(tensor) and not _is_trainable(tensor)


def _joins_graph(tensor: ms.Tensor, value: Any) -> bool:
    """Is writing the value an operation that gradients pass through?"""
    if not grad_mode() or _is_trainable(tensor) or not (tensor.is_floating_point() or tensor.is_complex()):
        return False
    return is_tracked(tensor) or (isinstance(value, ms.Tensor) and is_tracked(value))


def _merged(tensor: ms.Tensor, value: ms.Tensor, choices: np.ndarray) -> ms.Tensor:
    """For each element, the one of the flat `value` that `choices` names, or its own where that is -1."""
    choices = choices.reshape(-1)
    sources = np.where(choices < 0, np.arange(choices.size), choices.size + choices)
    both = ops.cat([tensor.reshape(-1), value.reshape(-1)])
    return ops.gather(both, ms.Tensor(sources), 0).reshape(tensor.shape)


def _choices(count: int, positions: np.ndarray) -> np.ndarray:
    choices = np.full(count, -1)
    choices[positions.reshape(-1)] = np.arange(positions.size)
    return choices


def _is_view_of_leaf(tensor: ms.Tensor) -> bool:
    """Told from its history, since the parameter may be too deep in a model for `other_users` to find."""
    node = grad_node(tensor)
    while node is not None and node.name().startswith(_VIEW_NODES):
        node = node.next_functions[0][0]
    return node is not None and node.is_leaf()


def _stays_in_its_memory(tensor: ms.Tensor) -> bool:
    """A parameter's memory is no operation's result, nor is memory that was written before."""
    return _is_trainable(tensor) or getattr(tensor, "was_written", False) or _is_view_of_leaf(tensor)


def _spare_saved_values(users: list[ms.Tensor]) -> None:
    """MindSpore keeps the results of more operations for the backward pass than PyTorch does."""
    if not any(map(_stays_in_its_memory, users)):
        move_to_new_memory(users)


def _family(tensor: ms.Tensor) -> int | None:
    parent = indexed_parent(tensor)[0]
    if hasattr(tensor, "view_family") or parent is None:
        return getattr(tensor, "view_family", None)
    return _family(parent)


def _views_with_history(tensor: ms.Tensor, others: list[ms.Tensor]) -> list[ms.Tensor]:
    """Those of `others` whose gradient a write to the tensor concerns: not its `.data`, nor what it is that of."""
    if not is_tracked(tensor):
        views = views_among(tensor, [other for other in others if not _is_trainable(other)])
        # From now on both sides may have a history, so a tag must tell them apart.
        related = {id(user) for user in (tensor, *views)}
        for user in (tensor, *others):
            user.view_family = id(tensor) if id(user) in related else getattr(user, "view_family", 0)
        return views
    family = _family(tensor)
    tracked = [other for other in others if _has_history(other)]
    return [other for other in tracked if family is None or _family(other) in (None, family)]


def _new_history(tensor: ms.Tensor, value: ms.Tensor) -> ms.Tensor:
    if is_tracked(value):
        return ms.Tensor.copy(value)
    return _merged(tensor, value, np.arange(tensor.numel()))  # what the old values came from gets zeros as gradient


def _write_with_history(tensor: ms.Tensor, value: ms.Tensor) -> None:
    """The tensor, its base and their other views all get the new values, and gradients that lead to `value`."""
    others = other_users(tensor)
    history = _new_history(tensor, value)
    if is_tracked(tensor) and not others and not _stays_in_its_memory(tensor):
        tensor.assign_value(history)
        return
    views = _views_with_history(tensor, others)
    choices = _choices(memory_size(tensor), memory_positions(tensor))
    histories = [_merged(view, history, choices[memory_positions(view)]) for view in views]
    if is_tracked(tensor):
        _spare_saved_values([tensor, *others])
    overwrite(tensor, history)
    for user, source in zip([tensor, *views], [history, *histories]):
        user.assign_value(with_history(user, source))
        user.was_written = True


def _write_values(tensor: ms.Tensor, value: ms.Tensor) -> None:
    if _has_history(tensor) and not grad_mode():
        _spare_saved_values([tensor, *other_users(tensor)])
    overwrite(tensor, value)


def _pass_on_to_parents(tensor: ms.Tensor) -> None:
    """An index tensor without axes gives a view in PyTorch, and a copy in MindSpore."""
    parent, index = indexed_parent(tensor)
    while parent is not None:
        parts = index if isinstance(index, tuple) else (index,)
        tensors = [part for part in parts if isinstance(part, (ms.Tensor, list))]
        if any(isinstance(part, list) or part.ndim or part.dtype == ms.bool_ for part in tensors):
            return
        if tensors and memory_address(parent) != memory_address(tensor):
            writable(parent)[index] = tensor
            return
        tensor = parent
        parent, index = indexed_parent(tensor)


def _assign_in_graph(tensor: ms.Tensor, value: Any) -> ms.Tensor:
    """There `copy_` reaches all the names of a tensor, and their gradients."""
    if ops.isconstant(tensor):
        raise RuntimeError("A compiled graph cannot change a constant tensor in place. Compute a new tensor")
    tensor.copy_(_fitted(value, tensor.shape, tensor.dtype))
    return tensor


def assign(tensor: ms.Tensor, value: Any) -> ms.Tensor:
    """`tensor.copy_(value)`: write `value` into `tensor`, cast and broadcast."""
    if is_compiling():
        return _assign_in_graph(tensor, value)
    if not tensor.numel():
        return tensor
    if isinstance(value, ms.Tensor):
        value = in_layout_of(tensor, value)
    value = _fitted(value, tensor.shape, tensor.dtype)
    if _joins_graph(tensor, value):
        _write_with_history(tensor, value)
    else:
        _write_values(tensor, value)
    _pass_on_to_parents(tensor)
    return tensor


class _Writable:
    def __init__(self, tensor: ms.Tensor) -> None:
        self.tensor = tensor

    def __getitem__(self, index: Any) -> ms.Tensor:
        """For `writable(x)[i] *= y`, whose backward pass needs the values that it overwrites."""
        return ms.Tensor.copy(indexable(self.tensor)[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        tensor, parts = self.tensor, index_parts(index)
        if not tensor.numel():
            return
        if gives_view(parts) and not (_joins_graph(tensor, value) or _has_history(tensor)):
            view = ops.stop_gradient(tensor)[tuple(parts)]
            assign(view, ops.stop_gradient(value) if isinstance(value, ms.Tensor) else value)
            _pass_on_to_parents(tensor)
            return
        positions = chosen_positions(tensor.shape, parts)
        if positions.size:
            value = _fitted(value, positions.shape, tensor.dtype)
            assign(tensor, _merged(tensor, value, _choices(tensor.numel(), positions)))
        elif isinstance(value, ms.Tensor) and is_tracked(value) and _joins_graph(tensor, value):
            assign(tensor, with_zero_gradient(ms.Tensor.copy(tensor), value))  # as for an expert that got no token


def writable(value: Any) -> Any:
    """Assign to an index of this. MindSpore's own assignment cuts a tensor off from its views, changes the tensor
    that it was selected from, and raises for an empty tensor or a value with leading axes of size 1."""
    refuse_in_graph("assign to items through `writable`. Assign to the plain tensor, or use ops.where or ops.cat")
    return _Writable(value) if isinstance(value, ms.Tensor) else value


def _combined(left: Any, symbol: str, right: Any) -> Any:
    """Written out, since the compiler takes no function of `operator` from a table."""
    if symbol in ("+=", "-="):
        return left + right if symbol == "+=" else left - right
    if symbol in ("*=", "/="):
        return left * right if symbol == "*=" else left / right
    if symbol in ("//=", "%="):
        return left // right if symbol == "//=" else left % right
    if symbol in ("&=", "|="):
        return left & right if symbol == "&=" else left | right
    return left**right if symbol == "**=" else left ^ right


def _update_in_graph(target: Any, symbol: str, operand: Any) -> Any:
    if isinstance(target, ms.Tensor):
        return assign(target, _combined(target.copy(), symbol, number_for(target, operand)))
    if isinstance(target, (list, dict)):
        refuse_in_graph("change a list or a dict that has other names")
    return _combined(target, symbol, operand)


def update(target: Any, symbol: str, operand: Any) -> Any:
    """`target += operand` and its like; a tensor is changed, not replaced."""
    if is_compiling():
        return _update_in_graph(target, symbol, operand)
    if not isinstance(target, ms.Tensor):
        return _OPERATORS[symbol](target, operand)
    if not target.numel():
        return target
    if isinstance(operand, (np.ndarray, np.generic)):
        operand = ms.Tensor(np.array(operand))
    operand = in_layout_of(target, operand)
    old = ms.Tensor.copy(target)  # the backward pass may need these values
    if isinstance(operand, ms.Tensor) and memory_address(operand) == memory_address(target):
        operand = ms.Tensor.copy(operand)
    return assign(target, _OPERATORS[symbol](old, number_for(old, operand)))


def in_place_operator(symbol: str) -> Callable[[Any, Any], Any]:
    """`operator.iadd` and its like."""
    return lambda target, operand: update(target, symbol, operand)


def update_item(container: Any, key: Any, symbol: str, operand: Any) -> None:
    """`container[key] += operand` and its like, for a list, a dict or a tensor."""
    container = writable(container)
    container[key] = update(container[key], symbol, operand)


def _announce_layout(parameter: ms.Parameter, value: ms.Tensor) -> None:
    """Operators remember a Parameter's shape and dtype. Only a change of its dtype makes them look again."""
    parameter.data = ops.zeros(value.shape, ms.float16 if value.dtype == ms.float32 else ms.float32)
    parameter.set_dtype(value.dtype)


def set_data(tensor: Any, value: Any) -> None:
    """`tensor.data = value`: the tensor keeps its history, and shares the memory of `value`."""
    refuse_in_graph("give a tensor other memory, as `tensor.data = value` does")
    if isinstance(tensor, ms.Tensor):
        value = ops.stop_gradient(in_layout_of(tensor, value))
        if isinstance(tensor, ms.Parameter) and not owns_its_memory(value):
            value = value.copy()  # MindSpore's optimizers cannot write to a view
        if isinstance(tensor, ms.Parameter) and (value.shape, value.dtype) != (tensor.shape, tensor.dtype):
            _announce_layout(tensor, value)
    tensor.data = value


def in_memory_of(parameter: ms.Parameter, tensor: ms.Tensor) -> ms.Parameter:
    """PyTorch's `nn.Parameter(tensor)` shares the tensor's memory, and MindSpore's copies it."""
    if owns_its_memory(tensor):
        set_data(parameter, tensor)
    return parameter


def detach_(tensor: ms.Tensor) -> ms.Tensor:
    refuse_in_graph("detach a tensor in place. Use ops.stop_gradient")
    if isinstance(tensor, ms.Parameter):
        tensor.requires_grad = False
    elif is_graph_leaf(tensor):
        set_tracked(tensor, False)
    else:
        tensor.assign_value(ops.stop_gradient(tensor))
    return tensor


def write_out(value: Any, out: Any) -> Any:
    """PyTorch's `out=`, which resizes its tensor to fit."""
    if out is None:
        return value
    if isinstance(out, (tuple, list)):
        return tuple(write_out(item, target) for item, target in zip(value, out))
    if out.shape == value.shape:
        return assign(out, value)
    refuse_in_graph("resize the tensor given as `out`")
    out.assign_value(value.to(out.dtype).copy())
    return out


def in_place_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """An activation called with `inplace=True` on a tensor that is read again."""
    names = function.__code__.co_varnames[1 : function.__code__.co_argcount]

    def call(tensor: ms.Tensor, *args: Any, **kwargs: Any) -> ms.Tensor:
        options = {**dict(zip(names, args)), **kwargs}
        if not options.get("inplace"):
            return function(tensor, *args, **kwargs)
        return assign(tensor, function(ms.Tensor.copy(tensor), *args, **kwargs))

    return call


def _write_back(layer: Any, inputs: Any, output: ms.Tensor) -> ms.Tensor:
    # Computed again from a copy, since the backward pass may need the values that this overwrites.
    return assign(inputs[0], layer.construct(ms.Tensor.copy(inputs[0])))


def in_place_layer(layer: Any, inplace: bool = True) -> Any:
    """An activation layer with `inplace=True`, whose input is read again."""
    if inplace:
        layer.register_forward_hook(_write_back)
    return layer
