"""Every private name of MindSpore that the helpers need. After an upgrade of MindSpore, this is the file to mend."""

from __future__ import annotations

import pkgutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Callable, TypeVar

import mindspore as ms
from mindspore import nn

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _private(name: str, owner: object = None) -> Any:
    """The version check: an attribute of `owner`, or else a dotted name, or an error that says what to install."""
    try:
        return pkgutil.resolve_name(name) if owner is None else getattr(owner, name)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"ms_compat needs the private name {name}, which MindSpore {ms.__version__} lacks. "
            "Install MindSpore 2.10, or adapt ms_compat/internals.py."
        ) from error


def _needs(name: str, owner: object) -> Callable[[_Function], _Function]:
    """Checks once, on import, and leaves the function as it is, so that ms.jit can still compile it."""
    _private(name, owner)
    return lambda function: function


_EXECUTOR = _private("mindspore.ops.composite.base._pynative_executor")


AutogradFunction = _private("mindspore._Function")


StockConv = _private("mindspore.nn.layer.conv._Conv")


StockBatchNorm = _private("mindspore.nn.layer.normalization._BatchNorm")


# How often each random operator has drawn, by its name and seed.
KERNEL_SEEDS = _private("mindspore.common.seed._KERNEL_SEED")


stock_collate = _private("mindspore.dataset.dataloader._utils.collate:collate")


STOCK_COLLATE_FUNCTIONS = _private("mindspore.dataset.dataloader._utils.collate:default_collate_fn_map")


# Where pickles find MindSpore's dtypes.
DTYPE_MODULE = "mindspore._c_expression.typing"


@_needs("sync", _EXECUTOR)
def wait_for_kernels() -> None:
    """Raises the error of any kernel that has failed. The public ms.runtime.synchronize only logs it."""
    _EXECUTOR.sync()


@_needs("enable_grad", _EXECUTOR)
def grad_mode() -> bool:
    """False inside `no_grad`."""
    return bool(_EXECUTOR.enable_grad())


@_needs("set_enable_grad", _EXECUTOR)
def set_grad_mode(enabled: bool) -> None:
    _EXECUTOR.set_enable_grad(enabled)


@_needs("grad_flag", _EXECUTOR)
def tape_is_on() -> bool:
    return bool(_EXECUTOR.grad_flag())


@_needs("set_grad_flag", _EXECUTOR)
def switch_tape_on() -> None:
    """For this thread only."""
    _EXECUTOR.set_grad_flag(True)


@_needs("new_empty_graph", _EXECUTOR)
def open_outer_graph() -> None:
    """Without an outer graph, the end of any ms.value_and_grad call switches the tape off."""
    _EXECUTOR.new_empty_graph()


@_needs("run_backward", _private("mindspore._c_expression"))
def run_backward(
    results: Sequence[ms.Tensor], seeds: Any, inputs: Sequence[ms.Tensor], keep_graph: bool, create_graph: bool
) -> Sequence[Any]:
    """The gradient of each input, or None for an unused one."""
    # MindSpore's own accumulation needs a kernel that the CPU lacks.
    return ms._c_expression.run_backward(
        tuple(results), seeds, keep_graph, create_graph, tuple(inputs), accumulate_grad=False
    )


@_needs("_requires_grad", ms.Tensor)
def is_tracked(tensor: ms.Tensor) -> bool:
    """PyTorch's `tensor.requires_grad`."""
    return tensor._requires_grad


@_needs("_requires_grad", ms.Tensor)
def set_tracked(tensor: ms.Tensor, tracked: bool) -> None:
    tensor._requires_grad = tracked


@_needs("_is_leaf", ms.Tensor)
def is_graph_leaf(tensor: ms.Tensor) -> bool:
    return tensor._is_leaf


@_needs("_grad_node", ms.Tensor)
def grad_node(tensor: ms.Tensor) -> Any:
    """The node of the backward graph that takes this tensor's gradient, or None."""
    return tensor._grad_node


def node_id(node: Any) -> int:
    """A node's address, which a later node may get again."""
    return int(node._unique_id())


def node_result_shapes(node: Any) -> list[Sequence[int]]:
    """The shapes of what the node's operation gave in the forward pass."""
    return [result.shape for result in node._input_metadata]


def indexed_parent(tensor: ms.Tensor) -> tuple[ms.Tensor | None, Any]:
    """The tensor and the index that this one was read from. MindSpore passes each item assignment on to it."""
    return tensor.parent_tensor_, tensor.index_of_parent_


@_needs("_version", ms.Tensor)
def write_count(tensor: ms.Tensor) -> int:
    """Rises with each `copy_`. A tensor shares it with its views, but not with its `.data`."""
    return tensor._version


# Writes into the memory behind any view. `copy_` on a view changes nothing, and raises no error.
copy_into_view = _private("mindspore.ops.composite.multitype_ops._compile_utils:copy_with_slice")


# Takes a tensor, a shape, strides and an offset, and gives that view of the tensor's whole memory.
strided_view = _private("mindspore.ops.auto_generate.as_strided")


@_needs("_cells", nn.Cell())
def own_cells(cell: nn.Cell) -> dict[str, Any]:
    """The live dict of a Cell's children. Unlike `name_cells()`, it has a shared child under each of its names."""
    return cell._cells


@_needs("_params", nn.Cell())
def own_parameters(cell: nn.Cell) -> dict[str, Any]:
    """The live dict of the parameters that are attributes of this very Cell."""
    return cell._params


@_needs("_buffers", nn.Cell())
def own_buffers(cell: nn.Cell) -> dict[str, Any]:
    """The live dict of this very Cell's buffers; an empty one before `Cell.__init__` has run."""
    return vars(cell).get("_buffers", {})


@_needs("_non_persistent_buffers_set", nn.Cell())
def unsaved_buffer_names(cell: nn.Cell) -> set[str]:
    return cell._non_persistent_buffers_set


@_needs("_forward_pre_hook", nn.Cell())
def forward_pre_hooks(cell: nn.Cell) -> dict[int, Any]:
    return cell._forward_pre_hook


@_needs("_forward_hook", nn.Cell())
def forward_hooks(cell: nn.Cell) -> dict[int, Any]:
    return cell._forward_hook


@_needs("_backward_hook", nn.Cell())
def has_backward_hooks(cell: nn.Cell) -> bool:
    return bool(cell._backward_hook or cell._backward_pre_hook)


@_needs("_is_dynamic_name", nn.SequentialCell())
def numbered_child_flags(container: nn.SequentialCell) -> list[bool]:
    """The live list that says of each child whether its name is just its position."""
    return container._is_dynamic_name


@_needs("_load_from_state_dict", nn.Cell)
def load_own_state(
    cell: nn.Cell, state: Any, prefix: str, missing: list[str], unexpected: list[str], errors: list[str]
) -> None:
    """Loads the tensors of this very Cell, and adds what went wrong to the three lists."""
    cell._load_from_state_dict(state, prefix, {}, True, missing, unexpected, errors)


@_needs("_load_state_dict_post_hooks", nn.Cell())
def load_post_hooks(cell: nn.Cell) -> dict[int, Any]:
    return cell._load_state_dict_post_hooks


@_needs("total_instance_count", nn.Cell)
def cells_built() -> int:
    return nn.Cell.total_instance_count


# Which operators `autocast` is casting, or None.
amp_strategy = _private("mindspore._c_expression.amp:get_curr_amp_strategy")


def graph_executor(function: Callable[..., Any], inputs: Sequence[ms.Tensor]) -> Callable[..., Any]:
    """`ms.jit(function, fullgraph=True)`, compiled now. A failure in ms.jit ends the recording of gradients."""
    config = ms.JitConfig(jit_level="O0", jit_syntax_level="STRICT")
    executor = _private("mindspore.graph.api:_JitExecutor")(function, time.time_ns(), jit_config=config)
    executor.compile(function.__name__, *inputs)
    return executor


@contextmanager
def restoring_syntax_level() -> Iterator[None]:
    """After a failure, ms.export leaves the whole process in strict mode."""
    context = _private("mindspore.context:_context")()
    level = _private("mindspore._c_expression:ms_ctx_param").jit_syntax_level
    before = context.get_param(level)
    try:
        yield
    finally:
        context.set_param(level, before)


@contextmanager
def rebinding_augmented_assignments() -> Iterator[None]:
    """`x += y` in a graph makes a new tensor, as it does eagerly. The ONNX exporter has no in-place operators."""
    in_place = _private("mindspore.graph._parse.resources:parse_augassign_object_map")
    plain = _private("mindspore.graph._parse.resources:parse_object_map")
    before = dict(in_place)
    in_place.update({operator: plain[operator] for operator in before})
    try:
        yield
    finally:
        in_place.update(before)


def next_operator_seeds(kernel: str) -> tuple[int, int]:
    """The global seed, and the next seed of this random operator."""
    return _private("mindspore.common.seed:_get_graph_seed")(0, kernel)


def draw_initializer_seeds_from(source: Callable[[], int]) -> None:
    """MindSpore's initializers otherwise take their seeds from np.random."""
    module = _private("mindspore.common.initializer:")
    _private("_numpy_seed", module)
    module._numpy_seed = source


_AMP = _private("mindspore.train.amp:")
_AmpDecorator = _private("AmpDecorator", _AMP)
_AmpLevel = _private("AmpLevel", _AMP)


def casting_operators(dtype: ms.Type | None, lowered: Sequence[str], widened: Sequence[str]) -> Any:
    """A context in which these operators cast their inputs to `dtype`, and those to float32. With None, none casts."""
    if dtype is None:
        return _AmpDecorator(_AmpLevel.AmpO0, ms.float16, [], [])
    all_inputs: list[int] = []
    return _AmpDecorator(
        _AmpLevel.AmpAuto, dtype, [(name, all_inputs) for name in lowered], [(name, all_inputs) for name in widened]
    )


@_needs("get_ascend_soc_version", _private("mindspore._c_expression:MSContext"))
def ascend_chip() -> str:
    """Such as "ascend910b"."""
    return ms._c_expression.MSContext.get_instance().get_ascend_soc_version()
