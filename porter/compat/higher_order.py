"""Gradients that are differentiated again. For many operations MindSpore's lose a part of their own gradient, with
no error, under a nested `ms.grad` too. Views, sums and means are mended here; any other unchecked one raises.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms
from mindspore import ops

from .internals import AutogradFunction, is_tracked, node_result_shapes
from .leaves import graph_nodes

# By the names of MindSpore's backward nodes.
_RIGHT = frozenset(
    """
    Abs Add AddExt AddScalar Atan Atan2 AtanGrad BatchMatMul BatchNorm BiasAdd BroadcastTo Cast ClampScalar Concat
    Contiguous Conv2D Conv2DBackpropInput Conv2DTranspose Cos Cosh CumSum Div Divs Dropout DropoutGrad Erf Exp
    ExpandDims Expm1 Flatten Gather GatherNd Log Log1p MaskedFill MatMul Max MaxDim Maximum Minimum Mish Mul Muls
    Neg OnesLike PadV3 Pow ReLU RealDiv Reciprocal ReluGrad Reshape ReverseV2 Rsqrt RsqrtGrad ScatterNd Select
    SelectView SiLU SiLUGrad Sigmoid SigmoidGrad Sign Sin Sinh Softplus SoftplusGrad Split SplitWithSize Sqrt
    SqrtGrad Square Squeeze Stack StridedSlice StridedSliceGrad Sub SubExt SubScalar Tan Tanh TanhGrad TopK
    Transpose TransposeExtView Tril UnsortedSegmentSum View ZerosLikeExt _Pick _Spread _WithHistory
    """.split()  # noqa: SIM905
)
_REDUCING = frozenset(["MeanExt", "ReduceMean", "ReduceSum", "SumExt"])


class _Pick(AutogradFunction):
    """`values[positions]`. It and `_Spread` are each other's gradient, to any order."""

    @staticmethod
    def forward(ctx: Any, values: ms.Tensor, positions: ms.Tensor) -> ms.Tensor:
        ctx.positions, ctx.count = positions, values.numel()
        return ops.gather(values, positions, 0)

    @staticmethod
    def backward(ctx: Any, gradient: ms.Tensor) -> Any:
        return _Spread.apply(gradient, ctx.positions, ctx.count), None


class _Spread(AutogradFunction):
    @staticmethod
    def forward(ctx: Any, values: ms.Tensor, positions: ms.Tensor, count: int) -> ms.Tensor:
        ctx.positions = positions
        return ops.unsorted_segment_sum(values, positions, count)

    @staticmethod
    def backward(ctx: Any, gradient: ms.Tensor) -> Any:
        return _Pick.apply(gradient, ctx.positions), None, None


def _mend_reduction(node: Any) -> list[Any]:
    """Each input element gets the gradient of one output element. Send positions through the node to learn which,
    and then pick the real gradient by an operation that MindSpore records."""
    is_mean = "Mean" in node.name()
    real: list[ms.Tensor] = []
    # A float32 counts exactly up to 2**24. A mean divides the positions and multiplies them again, which costs 3 bits.
    most_positions = 2**21 if is_mean else 2**24

    def before(gradients: Sequence[ms.Tensor]) -> Any:
        gradient = gradients[0]
        if gradient is None or not is_tracked(gradient):
            return None
        if gradient.numel() >= most_positions or gradient.itemsize < 4:
            raise NotImplementedError("create_graph=True is not ported for a sum or mean of this size or dtype")
        real.append(gradient)
        return (ops.arange(gradient.numel()).to(gradient.dtype).reshape(gradient.shape),)

    def after(results: Sequence[ms.Tensor], _: Any) -> Any:
        if not real:
            return None
        gradient, probe = real.pop(), results[0]
        count = probe.numel() // gradient.numel() if is_mean else 1
        picked = _Pick.apply(gradient.reshape(-1) / count, (probe * count).round().long().reshape(-1))
        return (picked.reshape(probe.shape) * 1, *results[1:])

    return [node.register_prehook(before), node.register_hook(after)]


def _without_views(results: Sequence[ms.Tensor | None], _: Any) -> Any:
    """The next node would forget where a view came from."""
    return tuple(one * 1 if one is not None and is_tracked(one) else one for one in results)


def _note(names: set[str], name: str, _: Any) -> None:
    names.add(name)


def _is_right(node: Any) -> bool:
    if node.name() not in ("Dense", "MatMulExt"):
        return node.name() in _RIGHT
    sources = [(source, place) for source, place in node.next_functions[:2] if source is not None]
    operands = [node_result_shapes(source)[place] for source, place in sources]
    are_matrices = all(len(shape) == 2 for shape in [*node_result_shapes(node), *operands])
    return are_matrices and (node.name() == "Dense" or len(operands) == 1)


@contextlib.contextmanager
def differentiable_gradients(results: Sequence[ms.Tensor]) -> Iterator[None]:
    """Around a backward pass with `create_graph`."""
    hooks = []
    unchecked: set[str] = set()
    for node in graph_nodes(results).values():
        if node.name() in _REDUCING:
            hooks += _mend_reduction(node)
        elif _is_right(node):
            hooks.append(node.register_hook(_without_views))
        elif not node.is_leaf():  # only a node that the pass runs counts
            hooks.append(node.register_prehook(functools.partial(_note, unchecked, node.name())))
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
    if unchecked:
        raise NotImplementedError(
            f"create_graph=True is not ported through {', '.join(sorted(unchecked))}: MindSpore's second derivative "
            "there is wrong, missing or unchecked. Use elementwise operations, convolutions and 2-D Linear layers."
        )
