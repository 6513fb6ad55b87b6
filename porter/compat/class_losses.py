"""Losses over classes. MindSpore's own are NaN if any class is ruled out with -inf, and are slow on CPU."""

from __future__ import annotations

import math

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


def _picked(scores: ms.Tensor, classes: ms.Tensor) -> ms.Tensor:
    axis = _class_axis(scores)
    return ops.gather_elements(scores, axis, classes.unsqueeze(axis)).squeeze(axis)


def _at_targets(scores: ms.Tensor, classes: ms.Tensor) -> ms.Tensor:
    axis = _class_axis(scores)
    if is_empty(classes):
        return constant_from(classes.shape, 0, scores.dtype, scores)
    is_outside = ops.logical_or(classes < 0, classes >= scores.shape[axis])
    if is_compiling():  # a graph cannot raise for a value, so the loss is NaN
        return _picked(scores, classes.masked_fill(is_outside, 0)).masked_fill(is_outside, math.nan)
    if is_outside.any():
        raise IndexError("A target is out of bounds for the number of classes")
    return _picked(scores, classes)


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
    classes = target.long().masked_fill(is_ignored, 0)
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
    """Only eagerly, since whether the kernel's result will do depends on the values."""
    is_plain = logits.ndim == 2 and logits.dtype == ms.float32 and runs_on_cpu() and not is_compiling()
    return is_plain and logits.numel() > 0 and target.shape == logits.shape[:1]


def _fused_mean(logits: ms.Tensor, classes: ms.Tensor) -> ms.Tensor:
    mean = _FUSED_KERNEL(logits, classes)
    # The kernel's second derivative is wrong. This term is zero, and makes MindSpore refuse to take one.
    return mean + ops.log_softmax(logits[:1, :1]).sum()


def _fused_mean_of_rows(logits: ms.Tensor, classes: ms.Tensor, is_ignored: ms.Tensor) -> ms.Tensor:
    if not is_ignored.any():
        return _fused_mean(logits, classes)
    rows = ops.nonzero(~is_ignored).reshape(-1)
    return _fused_mean(ops.gather(logits, rows, 0), ops.gather(classes, rows, 0))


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
        is_ignored = classes == ignore_index
        is_class = (classes >= 0) & (classes < input.shape[1])
        if (is_class | is_ignored).all() and not is_ignored.all():
            mean = _fused_mean_of_rows(input, classes, is_ignored)
            if mean.isfinite():  # it overflows where a target's chance is below 1e-38
                return mean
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
