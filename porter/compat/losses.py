"""Loss functions with all of PyTorch's options, and gradients for the target too."""

from __future__ import annotations

import math
from collections.abc import Sequence

import mindspore as ms
from mindspore import ops

from .autocast_lists import widened_by_autocast
from .empty_tensors import mean_of, sum_of
from .exponentials import logsigmoid
from .python_numbers import number_for


def reduction_name(size_average: bool | None, reduce: bool | None, reduction: str = "mean") -> str:
    """The deprecated flags win over `reduction`."""
    if size_average is None and reduce is None:
        return "mean" if reduction == "elementwise_mean" else reduction
    if reduce is not None and not reduce:
        return "none"
    if size_average is not None and not size_average:
        return "sum"
    return "mean"


def reduced(loss: ms.Tensor, reduction: str, total_weight: ms.Tensor | None = None) -> ms.Tensor:
    """A mean divides by `total_weight`, if there is one."""
    loss = widened_by_autocast(loss)
    if reduction == "none":
        return loss
    if reduction == "sum":
        return sum_of(loss)
    if reduction != "mean":
        raise ValueError(f"{reduction} is not a valid value for reduction")
    if total_weight is None:
        return mean_of(loss)
    return sum_of(loss) / total_weight


def weighted(loss: ms.Tensor, weight: ms.Tensor | None) -> ms.Tensor:
    return loss if weight is None else loss * weight


def check_same_shape(input: ms.Tensor, target: ms.Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(f"Target size {target.shape} must be the same as input size {input.shape}")


def _weighted_average(loss: ms.Tensor, weight: ms.Tensor | None, reduction: str) -> ms.Tensor:
    if weight is None:
        return reduced(loss, reduction)
    return reduced(loss * weight, reduction, sum_of(weight))


def l1_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: ms.Tensor | None = None,
) -> ms.Tensor:
    return _weighted_average((input - target).abs(), weight, reduction_name(size_average, reduce, reduction))


def mse_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: ms.Tensor | None = None,
) -> ms.Tensor:
    return _weighted_average((input - target).square(), weight, reduction_name(size_average, reduce, reduction))


def smooth_l1_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> ms.Tensor:
    loss = (input - target).abs()
    if beta:
        bend = number_for(loss, float(beta))
        loss = ops.where(loss < bend, 0.5 * loss.square() / bend, loss - 0.5 * bend)
    return reduced(loss, reduction_name(size_average, reduce, reduction))


def huber_loss(
    input: ms.Tensor, target: ms.Tensor, reduction: str = "mean", delta: float = 1.0, weight: ms.Tensor | None = None
) -> ms.Tensor:
    loss = smooth_l1_loss(input, target, reduction="none", beta=delta) * number_for(input, float(delta))
    return reduced(weighted(loss, weight), reduction)


def _floored_log(values: ms.Tensor) -> ms.Tensor:
    """PyTorch takes -100 for the logarithm of 0."""
    is_zero = values == 0
    return ops.log(values.masked_fill(is_zero, 1.0)).masked_fill(is_zero, -100.0)


def binary_cross_entropy(
    input: ms.Tensor,
    target: ms.Tensor,
    weight: ms.Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    check_same_shape(input, target)
    if input.numel() and ((input < 0) | (input > 1)).any():
        raise ValueError("all elements of input should be between 0 and 1")
    chance = ops.stop_gradient(input)
    loss = -(target * _floored_log(chance) + (1 - target) * _floored_log(1 - chance))
    # PyTorch's gradient for the input stays finite at 0 and 1. A term that is zero carries it.
    slope = (chance - ops.stop_gradient(target)) / (chance * (1 - chance)).clamp(min=1e-12)
    loss = loss + (input - chance) * slope
    return reduced(weighted(loss, weight), reduction_name(size_average, reduce, reduction))


def _minus_log_sigmoid(logits: ms.Tensor) -> ms.Tensor:
    """ops.softplus is the faster, and what it drops is too small to show in a float32 loss."""
    return -logsigmoid(logits) if logits.dtype == ms.float64 else ops.softplus(-logits)


def binary_cross_entropy_with_logits(
    input: ms.Tensor,
    target: ms.Tensor,
    weight: ms.Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: ms.Tensor | None = None,
) -> ms.Tensor:
    check_same_shape(input, target)
    if_positive = weighted(target * _minus_log_sigmoid(input), pos_weight)
    if_negative = (1 - target) * _minus_log_sigmoid(-input)
    loss = weighted(if_positive + if_negative, weight)
    return reduced(loss, reduction_name(size_average, reduce, reduction))


def kl_div(
    input: ms.Tensor,
    target: ms.Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> ms.Tensor:
    if log_target:
        loss = target.exp() * (target - input)
    else:
        loss = target * (ops.log(target.masked_fill(target == 0, 1.0)) - input)
    reduction = reduction_name(size_average, reduce, reduction)
    if reduction != "batchmean":
        return reduced(loss, reduction)
    batch = input.shape[0] if input.ndim else 1
    return sum_of(loss) / batch


def soft_margin_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    return reduced(_minus_log_sigmoid(input * target), reduction_name(size_average, reduce, reduction))


def multilabel_soft_margin_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    weight: ms.Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    by_class = target * _minus_log_sigmoid(input) + (1 - target) * _minus_log_sigmoid(-input)
    loss = mean_of(weighted(by_class, weight), -1)
    return reduced(loss, reduction_name(size_average, reduce, reduction))


def poisson_nll_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    loss = input.exp() - target * input if log_input else input - target * ops.log(input + eps)
    if full:  # Stirling's approximation of log(target!)
        count = target.clamp(min=1.0)
        stirling = count * count.log() - count + 0.5 * ops.log(count * number_for(count, math.tau))
        loss = loss + stirling.masked_fill(target <= 1, 0.0)
    return reduced(loss, reduction_name(size_average, reduce, reduction))


def gaussian_nll_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    var: ms.Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> ms.Tensor:
    variance = var if isinstance(var, ms.Tensor) else ops.ones_like(input) * number_for(input, var)
    if variance.numel() and (variance < 0).any():
        raise ValueError("var has negative entry/entries")
    if variance.shape == input.shape[:-1]:
        variance = variance.unsqueeze(-1)
    # PyTorch clamps the value, and leaves the gradient alone.
    fixed = ops.stop_gradient(variance)
    variance = fixed.clamp(min=number_for(fixed, eps)) + (variance - fixed)
    loss = 0.5 * (variance.log() + (input - target).square() / variance)
    if full:
        loss = loss + number_for(loss, 0.5 * math.log(math.tau))
    return reduced(loss, reduction)


def _one_target_a_row(targets: ms.Tensor, lengths: ms.Tensor) -> ms.Tensor:
    """From all the sequences, end to end."""
    starts = lengths.cumsum(0) - lengths
    positions = starts.unsqueeze(1) + ops.arange(max(int(lengths.max()), 1))
    return ops.gather(targets, positions.clamp(max=targets.shape[0] - 1), 0)


def ctc_loss(
    log_probs: ms.Tensor,
    targets: ms.Tensor,
    input_lengths: ms.Tensor | Sequence[int],
    target_lengths: ms.Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> ms.Tensor:
    is_batched = log_probs.ndim == 3
    scores = log_probs if is_batched else log_probs.unsqueeze(1)
    steps = ms.tensor(input_lengths).long().reshape(-1)
    lengths = ms.tensor(target_lengths).long().reshape(-1)
    if targets.ndim == 1:
        targets = _one_target_a_row(targets, lengths)
    loss, _ = ops.ctc_loss(scores, targets.long(), steps, lengths, int(blank), "none", bool(zero_infinity))
    if reduction == "mean":
        loss = loss / lengths.clamp(min=1).to(loss.dtype)
    return reduced(loss if is_batched else loss.squeeze(0), reduction)
