"""`loss.backward()` on MindSpore's own tape, for steps that do not fit into one `value_and_grad` call.

The tape is private to MindSpore, so its first use checks that it works.
"""

from __future__ import annotations

import enum
import functools
import sys
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import mindspore as ms
from mindspore import ops

from .grad_mode import enable_grad, no_grad, set_grad_enabled
from .gradients import add_to_gradients, own_gradient
from .higher_order import differentiable_gradients
from .internals import is_graph_leaf, is_tracked, open_outer_graph, run_backward, switch_tape_on, tape_is_on
from .kept_views import mending_kept_views
from .leaves import graph_nodes, leaves_behind


class Pass(enum.Enum):
    SETTING_GRAD = "backward"
    RETURNING = "autograd.grad"


running_passes: list[Pass] = []  # for hooks; under ms.value_and_grad it is empty
after_backward: list[Any] = []  # what hooks want called, once, when the running pass has set every `.grad`
# The names of backward nodes. `Tensor.copy` divides by 1.
_COPYING = ("Div", "Divs", "RealDiv", "Concat", "Stack")
_FLATTENING = ("Flatten", "Reshape", "View", "Cast")
_UNSUPPORTED = (
    f"MindSpore {ms.__version__} has no tape that ms_compat can use (MindSpore 2.10 has). "
    "Install that version, or write this step with ms.value_and_grad."
)


@enable_grad()
def _is_recording() -> bool:
    return tape_is_on()


@functools.cache
def _record_in_new_threads() -> None:
    profiler = getattr(threading, "_profile_hook", None)

    def start(*event: Any) -> None:
        sys.setprofile(profiler)
        switch_tape_on()

    threading.setprofile(start)


def record_gradients() -> None:
    """From here on, record each forward pass outside `no_grad`, so that `backward` can follow it."""
    if not _is_recording():
        open_outer_graph()
        switch_tape_on()
    _record_in_new_threads()


def resume_recording() -> None:
    """After a caught error, which may have switched the tape off. Does nothing in a program that never used it."""
    if _record_in_new_threads.cache_info().currsize:
        record_gradients()


@functools.cache
@enable_grad()
def _check_tape() -> None:
    used, unused = ms.Parameter(ms.tensor([3.0])), ms.Parameter(ms.tensor([1.0]))
    try:
        result = used * used
        leaves = leaves_behind([result])
        found = run_backward([result], None, [used, unused], keep_graph=False, create_graph=False)
        works = [id(leaf) for leaf in leaves] == [id(used)] and float(found[0]) == 6 and found[1] is None
    except (AttributeError, TypeError, RuntimeError) as error:
        raise RuntimeError(_UNSUPPORTED) from error
    if not works:
        raise RuntimeError(_UNSUPPORTED)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, dict):
        return tuple(value.values())
    return (value,) if isinstance(value, ms.Tensor) else tuple(value)


def _seed(result: ms.Tensor, given: ms.Tensor | None) -> ms.Tensor:
    if not is_tracked(result):
        raise RuntimeError("This tensor does not require grad: it was computed from no trainable parameter")
    if given is None:
        if result.numel() != 1:
            raise RuntimeError("grad can be implicitly created only for scalar outputs")
        return ops.ones_like(result)
    if given.shape != result.shape:
        raise RuntimeError(f"Mismatch in shape: the gradient has {given.shape}, the output {result.shape}")
    return given.to(result.dtype)


def _seeds(results: Sequence[ms.Tensor], given: Any) -> tuple[ms.Tensor, ...]:
    """Where each result's gradient starts. Raises unless the tape has seen the whole forward pass."""
    if not _is_recording():
        raise RuntimeError(
            "The forward pass was not recorded, so its gradients would be missing. "
            "Call ms_compat.record_gradients() before it, in the same thread."
        )
    _check_tape()
    given = (None,) * len(results) if given is None else _as_tuple(given)
    if len(given) != len(results):
        raise RuntimeError(f"got {len(results)} tensors and {len(given)} gradients")
    return tuple(map(_seed, results, given))


def _leads_only_to_leaves(node: Any) -> bool:
    sources = [source for source, _ in node.next_functions if source is not None]
    return all(
        source.is_leaf() or (source.name() in _FLATTENING and _leads_only_to_leaves(source)) for source in sources
    )


def _has_snapshot(nodes: Iterable[Any]) -> bool:
    """PyTorch lets each step's backward pass go through the same `p.clone()`. MindSpore needs to be told."""
    return any(node.name() in _COPYING and _leads_only_to_leaves(node) for node in nodes)


def _differentiate(
    kind: Pass,
    results: Sequence[ms.Tensor],
    seeds: Any,
    inputs: Sequence[ms.Tensor],
    retain_graph: bool | None,
    create_graph: bool,
) -> list[ms.Tensor | None]:
    if not all(is_tracked(tensor) for tensor in inputs):
        raise RuntimeError("One of the differentiated Tensors does not require grad")
    unique = {id(tensor): tensor for tensor in inputs}
    nodes = graph_nodes(results).values()
    keep_graph = bool(create_graph if retain_graph is None else retain_graph) or _has_snapshot(nodes)
    running_passes.append(kind)
    try:
        twice_differentiable = differentiable_gradients(results if create_graph else ())
        with enable_grad(), twice_differentiable, mending_kept_views(results, nodes):
            found = run_backward(results, seeds, list(unique.values()), keep_graph, bool(create_graph))
    finally:
        running_passes.pop()
    by_tensor = dict(zip(unique, found))
    return [by_tensor[id(tensor)] for tensor in inputs]


def autograd_backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Any = None,
    inputs: Any = None,
) -> None:
    results = _as_tuple(tensors)
    seeds = _seeds(results, grad_variables if grad_tensors is None else grad_tensors)
    leaves = leaves_behind(results) if inputs is None else list({id(t): t for t in _as_tuple(inputs)}.values())
    if not leaves:
        raise RuntimeError("This backward pass reaches no parameter or input that the program still holds")
    gradients = _differentiate(Pass.SETTING_GRAD, results, seeds, leaves, retain_graph, create_graph)
    taken = {seed.untyped_storage().data_ptr() for seed in seeds}
    accumulating, additions = [], []
    with set_grad_enabled(create_graph):
        for leaf, gradient in zip(leaves, gradients):
            if gradient is None and inputs is not None:
                continue
            gradient = ops.zeros_like(leaf) if gradient is None else own_gradient(leaf, gradient, taken)
            if getattr(leaf, "grad", None) is None:
                leaf.grad = gradient
            else:
                accumulating.append(leaf)
                additions.append(gradient)
        if accumulating:
            add_to_gradients(accumulating, additions)
    while after_backward:
        after_backward.pop(0)()


def backward(
    tensor: ms.Tensor,
    gradient: ms.Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
) -> None:
    """`tensor.backward()`: add its gradient to the `.grad` of each parameter that it was computed from."""
    if not isinstance(tensor, ms.Tensor):
        raise TypeError(f"backward() was called on a {type(tensor).__name__}, which porter took for a tensor")
    autograd_backward([tensor], [gradient], retain_graph, create_graph, inputs=inputs)


def autograd_grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    if is_grads_batched:
        raise NotImplementedError("is_grads_batched is not ported; loop over the batch with retain_graph=True")
    results, tensors = _as_tuple(outputs), _as_tuple(inputs)
    seeds = _seeds(results, grad_outputs)
    found = _differentiate(Pass.RETURNING, results, seeds, tensors, retain_graph, create_graph)
    taken = {seed.untyped_storage().data_ptr() for seed in seeds}
    for index, (tensor, gradient) in enumerate(zip(tensors, found)):
        if gradient is not None:
            with set_grad_enabled(create_graph):
                found[index] = own_gradient(tensor, gradient, taken)
        elif materialize_grads:
            found[index] = ops.zeros_like(tensor)
        elif not allow_unused:
            raise RuntimeError(f"The differentiated Tensor at index {index} was not used; set allow_unused=True")
    return dict(zip(inputs, found)) if isinstance(inputs, dict) else tuple(found)


def retain_grad(tensor: ms.Tensor) -> None:
    if not is_tracked(tensor):
        raise RuntimeError("can't retain_grad on Tensor that has requires_grad=False")
    if is_graph_leaf(tensor) or getattr(tensor, "retains_grad", False):
        return
    tensor.retains_grad = True
    reference = weakref.ref(tensor)  # the hook must not keep its tensor alive

    @no_grad()
    def keep(gradient: ms.Tensor) -> None:
        if (holder := reference()) is not None:
            earlier = getattr(holder, "grad", None)
            holder.grad = gradient * 1 if earlier is None else earlier + gradient

    tensor.register_hook(keep)
