"""Losses over classes. MindSpore's own are NaN if any class is ruled out with -inf, and are slow on CPU."""

from __future__ import annotations

import mindspore as ms
from mindspore import ops

from .compiled_layers import is_compiling, is_empty, runs_on_cpu
from .empty_tensors import constant_from, sum_of
from .exponentials import log_softmax
from .losses import check_same_shape, reduced, reduction_name, weighted
from .python_numbers import number_for

_FUSED_KERNEL = ops.SparseSoftmaxCrossEntropyWithLogits()


def _class_axis(scores: ms.Tensor) -> int:
    return 0 if scores.ndim == 1 else 1


def _at_targets(scores: ms.Tensor, classes: ms.Tensor) -> ms.Tensor:
    """The kernel raises only for a class that is too large. A test in Python would wait for the device."""
    axis = _class_axis(scores)
    if is_empty(classes):
        return constant_from(classes.shape, 0, scores.dtype, scores)
    index = ops.where(classes < 0, scores.shape[axis], classes).unsqueeze(axis)
    return ops.gather_elements(scores, axis, index).squeeze(axis)


def _class_losses(
    log_chances: ms.Tensor, target: ms.Tensor, weight: ms.Tensor | None, ignore_index: int
) -> tuple[ms.Tensor, ms.Tensor]:
    """The loss at each position, and the total weight of those that count."""
    if log_chances.ndim == 1:
        target = target.reshape(())
    axis = _class_axis(log_chances)
    if target.shape != log_chances.shape[:axis] + log_chances.shape[axis + 1 :]:
        raise ValueError(f"A target of shape {target.shape} does not fit an input of shape {log_chances.shape}")
    is_ignored = target.long() == int(ignore_index)
    classes = ops.where(is_ignored, 0, target.long())  # masked_fill takes 40 times as long on integers
    picked = _at_targets(log_chances, classes).masked_fill(is_ignored, 0.0)
    shares = ops.ones_like(picked) if weight is None else ops.gather(weight, classes, 0)
    shares = shares.masked_fill(is_ignored, 0.0)
    return -picked * shares, sum_of(shares)


def nll_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    weight: ms.Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    loss, total_weight = _class_losses(input, target, weight, ignore_index)
    return reduced(loss, reduction_name(size_average, reduce, reduction), total_weight)


def _fits_fused_kernel(logits: ms.Tensor, target: ms.Tensor) -> bool:
    """It cannot ignore a row. Leaving those out needs their number, which is free only eagerly and on CPU."""
    is_plain = logits.ndim == 2 and logits.dtype == ms.float32 and runs_on_cpu() and not is_compiling()
    return is_plain and logits.numel() > 0 and target.shape == logits.shape[:1]


def _fused_mean(logits: ms.Tensor, classes: ms.Tensor) -> ms.Tensor:
    """The kernel overflows where a class's chance is below 1e-38, so it is asked for the likeliest class's loss."""
    likeliest = logits.max(dim=1)[1]
    gaps = _at_targets(logits, likeliest) - _at_targets(logits, classes)
    # The kernel's second derivative is wrong. MindSpore refuses to take one, since `_at_targets` has none.
    return _FUSED_KERNEL(logits, likeliest) + gaps.mean()


def cross_entropy(
    input: ms.Tensor,
    target: ms.Tensor,
    weight: ms.Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> ms.Tensor:
    reduction = reduction_name(size_average, reduce, reduction)
    if target.is_floating_point():
        return reduced(_against_chances(input, target, weight, label_smoothing), reduction)
    classes = target.long()
    ignore_index = int(ignore_index)
    if reduction == "mean" and weight is None and not label_smoothing and _fits_fused_kernel(input, classes):
        rows = ops.nonzero(classes != ignore_index).reshape(-1)
        if rows.shape == classes.shape:
            return _fused_mean(input, classes)
        if rows.numel():
            return _fused_mean(ops.gather(input, rows, 0), ops.gather(classes, rows, 0))
    return _against_classes(input, classes, weight, ignore_index, reduction, label_smoothing)


def _by_class(log_chances: ms.Tensor, weight: ms.Tensor | None) -> ms.Tensor:
    if weight is None:
        return log_chances
    later_axes = log_chances.ndim - 1 - _class_axis(log_chances)
    return weighted(log_chances, weight.reshape((-1,) + (1,) * later_axes))


def _against_chances(logits: ms.Tensor, chances: ms.Tensor, weight: ms.Tensor | None, smoothing: float) -> ms.Tensor:
    check_same_shape(logits, chances)
    axis = _class_axis(logits)
    if smoothing:
        chances = chances * number_for(chances, 1 - smoothing) + number_for(chances, smoothing / logits.shape[axis])
    return -sum_of(_by_class(log_softmax(logits, axis), weight) * chances, axis)


def _against_classes(
    logits: ms.Tensor, classes: ms.Tensor, weight: ms.Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> ms.Tensor:
    axis = _class_axis(logits)
    log_chances = log_softmax(logits, axis)
    loss, total_weight = _class_losses(log_chances, classes, weight, ignore_index)
    if smoothing:
        of_all_classes = -sum_of(_by_class(log_chances, weight), axis)
        of_all_classes = of_all_classes.masked_fill(classes.reshape(loss.shape) == ignore_index, 0.0)
        spread = smoothing / logits.shape[axis]
        loss = loss * number_for(loss, 1 - smoothing) + of_all_classes * number_for(loss, spread)
    return reduced(loss, reduction, total_weight)
