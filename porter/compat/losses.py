"""Loss functions with all of PyTorch's options, and gradients for the target too."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import ops


def reduction_name(size_average: Any, reduce: Any, reduction: str = "mean") -> str:
    """The deprecated flags win over `reduction`."""
    if size_average is None and reduce is None:
        return "mean" if reduction == "elementwise_mean" else reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def reduced(loss: ms.Tensor, size_average: Any, reduce: Any, reduction: str, count: Any = None) -> ms.Tensor:
    name = reduction_name(size_average, reduce, reduction)
    if name not in ("none", "mean", "sum"):
        raise ValueError(f"{name} is not a valid value for reduction")
    if name == "none":
        return loss
    total = loss.sum() if loss.numel() else ops.zeros((), loss.dtype)  # MindSpore's sum of nothing is garbage
    return total if name == "sum" else total / (loss.numel() if count is None else count)


def _weighted(loss: ms.Tensor, weight: Any) -> ms.Tensor:
    return loss if weight is None else loss * weight


def _check_same_shape(input: ms.Tensor, target: ms.Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(f"Target size {target.shape} must be the same as input size {input.shape}")


def l1_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    weight: Any = None,
) -> ms.Tensor:
    count = None if weight is None else weight.sum()
    return reduced(_weighted((input - target).abs(), weight), size_average, reduce, reduction, count)


def mse_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    weight: Any = None,
) -> ms.Tensor:
    count = None if weight is None else weight.sum()
    return reduced(_weighted((input - target).square(), weight), size_average, reduce, reduction, count)


def smooth_l1_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> ms.Tensor:
    gap = (input - target).abs()
    loss = ops.where(gap < beta, 0.5 * gap.square() / beta, gap - 0.5 * beta) if beta else gap
    return reduced(loss, size_average, reduce, reduction)


def huber_loss(
    input: ms.Tensor, target: ms.Tensor, reduction: str = "mean", delta: float = 1.0, weight: Any = None
) -> ms.Tensor:
    return reduced(
        _weighted(delta * smooth_l1_loss(input, target, reduction="none", beta=delta), weight), None, None, reduction
    )


def _floored_log(values: ms.Tensor) -> ms.Tensor:
    is_zero = values == 0
    return ops.log(values.masked_fill(is_zero, 1.0)).masked_fill(is_zero, -100.0)


def binary_cross_entropy(
    input: ms.Tensor,
    target: ms.Tensor,
    weight: Any = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> ms.Tensor:
    _check_same_shape(input, target)
    if ((input < 0) | (input > 1)).any():
        raise ValueError("all elements of input should be between 0 and 1")
    fixed = ops.stop_gradient(input)
    loss = -(target * _floored_log(fixed) + (1 - target) * _floored_log(1 - fixed))
    slope = (fixed - ops.stop_gradient(target)) / (fixed * (1 - fixed)).clamp(min=1e-12)  # finite at 0 and 1
    return reduced(_weighted(loss + (input - fixed) * slope, weight), size_average, reduce, reduction)


def binary_cross_entropy_with_logits(
    input: ms.Tensor,
    target: ms.Tensor,
    weight: Any = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    pos_weight: Any = None,
) -> ms.Tensor:
    _check_same_shape(input, target)
    loss = _weighted(target * ops.softplus(-input), pos_weight) + (1 - target) * ops.softplus(input)
    return reduced(_weighted(loss, weight), size_average, reduce, reduction)


def kl_div(
    input: ms.Tensor,
    target: ms.Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> ms.Tensor:
    if log_target:
        loss = target.exp() * (target - input)
    else:
        loss = target * (ops.log(target.masked_fill(target == 0, 1.0)) - input)
    if reduction_name(size_average, reduce, reduction) == "batchmean":
        return loss.sum() / (input.shape[0] if input.ndim else 1)
    return reduced(loss, size_average, reduce, reduction)


def _class_losses(
    log_probabilities: ms.Tensor, target: ms.Tensor, weight: Any, ignore_index: int
) -> tuple[Any, Any, Any]:
    """The loss at each position, its weight, and whether it is ignored."""
    axis, shape = min(log_probabilities.ndim - 1, 1), log_probabilities.shape
    if axis == 0:
        target = target.reshape(())
    if target.shape != shape[:axis] + shape[axis + 1 :]:
        raise ValueError(f"A target of shape {target.shape} does not fit an input of shape {shape}")
    is_ignored = target.long() == int(ignore_index)
    classes = target.long().masked_fill(is_ignored, 0)
    if ((classes < 0) | (classes >= shape[axis])).any():
        raise IndexError(f"A target is out of bounds for {shape[axis]} classes")
    picked = ops.gather_elements(log_probabilities, axis, classes.unsqueeze(axis)).squeeze(axis)
    shares = (ops.ones_like(picked) if weight is None else ops.gather(weight, classes, 0)).masked_fill(is_ignored, 0.0)
    return -picked.masked_fill(is_ignored, 0.0) * shares, shares, is_ignored


def nll_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    weight: Any = None,
    size_average: Any = None,
    ignore_index: int = -100,
    reduce: Any = None,
    reduction: str = "mean",
) -> ms.Tensor:
    loss, shares, _ = _class_losses(input, target, weight, ignore_index)
    return reduced(loss, size_average, reduce, reduction, shares.sum())


def cross_entropy(
    input: ms.Tensor,
    target: ms.Tensor,
    weight: Any = None,
    size_average: Any = None,
    ignore_index: int = -100,
    reduce: Any = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> ms.Tensor:
    axis = min(input.ndim - 1, 1)
    scores, spread = ops.log_softmax(input, axis), label_smoothing / input.shape[axis]
    by_class = None if weight is None else weight.reshape((-1,) + (1,) * (input.ndim - 1 - axis))
    if target.is_floating_point():
        _check_same_shape(input, target)
        loss = -(_weighted(scores, by_class) * (target * (1 - label_smoothing) + spread)).sum(axis)
        return reduced(loss, size_average, reduce, reduction)
    loss, shares, is_ignored = _class_losses(scores, target, weight, ignore_index)
    if label_smoothing:
        loss = (1 - label_smoothing) * loss - spread * _weighted(scores, by_class).sum(axis).masked_fill(
            is_ignored, 0.0
        )
    return reduced(loss, size_average, reduce, reduction, shares.sum())


def soft_margin_loss(
    input: ms.Tensor, target: ms.Tensor, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
) -> ms.Tensor:
    return reduced(ops.softplus(-input * target), size_average, reduce, reduction)


def multilabel_soft_margin_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    weight: Any = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> ms.Tensor:
    loss = target * ops.softplus(-input) + (1 - target) * ops.softplus(input)
    return reduced(_weighted(loss, weight).mean(-1), size_average, reduce, reduction)


def poisson_nll_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: Any = None,
    eps: float = 1e-8,
    reduce: Any = None,
    reduction: str = "mean",
) -> ms.Tensor:
    loss = input.exp() - target * input if log_input else input - target * ops.log(input + eps)
    if full:
        count = target.clamp(min=1.0)
        loss = loss + (count * count.log() - count + 0.5 * ops.log(2 * math.pi * count)).masked_fill(target <= 1, 0.0)
    return reduced(loss, size_average, reduce, reduction)


def gaussian_nll_loss(
    input: ms.Tensor, target: ms.Tensor, var: Any, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> ms.Tensor:
    var = var if isinstance(var, ms.Tensor) else ops.ones_like(input) * var
    if (var < 0).any():
        raise ValueError("var has negative entry/entries")
    var = var.unsqueeze(-1) if var.shape == input.shape[:-1] else var
    var = ops.stop_gradient(var.clamp(min=eps)) + (var - ops.stop_gradient(var))
    loss = 0.5 * (var.log() + (input - target).square() / var + full * math.log(2 * math.pi))
    return reduced(loss, None, None, reduction)


def ctc_loss(
    log_probs: ms.Tensor,
    targets: ms.Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> ms.Tensor:
    steps, lengths = (ms.tensor(one).long().reshape(-1) for one in (input_lengths, target_lengths))
    scores = log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)
    if targets.ndim == 1:  # all sequences, end to end
        positions = (lengths.cumsum(0) - lengths).unsqueeze(1) + ops.arange(max(int(lengths.max()), 1))
        targets = ops.gather(targets, positions.clamp(max=targets.shape[0] - 1), 0)
    loss = ops.ctc_loss(scores, targets.long(), steps, lengths, int(blank), "none", bool(zero_infinity))[0]
    loss = loss / lengths.clamp(min=1).to(loss.dtype) if reduction == "mean" else loss
    return reduced(loss if log_probs.ndim == 3 else loss.squeeze(0), None, None, reduction)
