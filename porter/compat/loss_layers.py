"""Loss layers with PyTorch's arguments; their weights are buffers, as there."""

from __future__ import annotations

from collections.abc import Sequence

import mindspore as ms
from mindspore import nn

from .class_losses import cross_entropy, nll_loss
from .distances import (
    Distance,
    cosine_embedding_loss,
    hinge_embedding_loss,
    margin_ranking_loss,
    multi_margin_loss,
    multilabel_margin_loss,
    triplet_margin_loss,
    triplet_margin_with_distance_loss,
)
from .internals import own_buffers
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    ctc_loss,
    gaussian_nll_loss,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    multilabel_soft_margin_loss,
    poisson_nll_loss,
    reduction_name,
    smooth_l1_loss,
    soft_margin_loss,
)


class Loss(nn.LossBase):
    """PyTorch's `_Loss`. Each layer below also derives from the stock layer that it stands in for."""

    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean") -> None:
        nn.Cell.__init__(self)
        self.reduction = reduction_name(size_average, reduce, reduction)

    def __setattr__(self, name: str, value: object) -> None:
        """A Cell refuses assignment to a buffer, such as `self.weight = ...` in a subclass."""
        if name in own_buffers(self) and not isinstance(value, ms.Parameter):
            self.register_buffer(name, value)
        else:
            super().__setattr__(name, value)


class WeightedLoss(Loss):
    def __init__(
        self,
        weight: ms.Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)


class L1Loss(Loss, nn.L1Loss):
    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return l1_loss(input, target, reduction=self.reduction)


class MSELoss(Loss, nn.MSELoss):
    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return mse_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(Loss, nn.SmoothL1Loss):
    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean", beta: float = 1.0
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.beta = beta

    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return smooth_l1_loss(input, target, beta=self.beta, reduction=self.reduction)


class HuberLoss(Loss, nn.HuberLoss):
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return huber_loss(input, target, delta=self.delta, reduction=self.reduction)


class CrossEntropyLoss(WeightedLoss, nn.CrossEntropyLoss):
    def __init__(
        self,
        weight: ms.Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index
        self.label_smoothing = label_smoothing

    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return cross_entropy(
            input,
            target,
            weight=self.weight,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
            reduction=self.reduction,
        )


class NLLLoss(WeightedLoss, nn.NLLLoss):
    def __init__(
        self,
        weight: ms.Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index

    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return nll_loss(input, target, weight=self.weight, ignore_index=self.ignore_index, reduction=self.reduction)


class BCELoss(WeightedLoss, nn.BCELoss):
    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return binary_cross_entropy(input, target, weight=self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(WeightedLoss, nn.BCEWithLogitsLoss):
    def __init__(
        self,
        weight: ms.Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: ms.Tensor | None = None,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.register_buffer("pos_weight", pos_weight)

    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return binary_cross_entropy_with_logits(
            input, target, weight=self.weight, pos_weight=self.pos_weight, reduction=self.reduction
        )


class KLDivLoss(Loss, nn.KLDivLoss):
    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        log_target: bool = False,
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.log_target = log_target

    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return kl_div(input, target, log_target=self.log_target, reduction=self.reduction)


class SoftMarginLoss(Loss, nn.SoftMarginLoss):
    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return soft_margin_loss(input, target, reduction=self.reduction)


class MultiLabelSoftMarginLoss(WeightedLoss, nn.MultiLabelSoftMarginLoss):
    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return multilabel_soft_margin_loss(input, target, weight=self.weight, reduction=self.reduction)


class PoissonNLLLoss(Loss, nn.PoissonNLLLoss):
    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        size_average: bool | None = None,
        eps: float = 1e-8,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.log_input = log_input
        self.full = full
        self.eps = eps

    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return poisson_nll_loss(
            input, target, log_input=self.log_input, full=self.full, eps=self.eps, reduction=self.reduction
        )


class GaussianNLLLoss(Loss, nn.GaussianNLLLoss):
    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.full = full
        self.eps = eps

    def construct(self, input: ms.Tensor, target: ms.Tensor, var: ms.Tensor | float) -> ms.Tensor:
        return gaussian_nll_loss(input, target, var, full=self.full, eps=self.eps, reduction=self.reduction)


class CTCLoss(Loss, nn.CTCLoss):
    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__(reduction=reduction)
        self.blank = blank
        self.zero_infinity = zero_infinity

    def construct(
        self,
        log_probs: ms.Tensor,
        targets: ms.Tensor,
        input_lengths: ms.Tensor | Sequence[int],
        target_lengths: ms.Tensor | Sequence[int],
    ) -> ms.Tensor:
        return ctc_loss(
            log_probs,
            targets,
            input_lengths,
            target_lengths,
            blank=self.blank,
            zero_infinity=self.zero_infinity,
            reduction=self.reduction,
        )


class MarginRankingLoss(Loss, nn.MarginRankingLoss):
    def __init__(
        self, margin: float = 0.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin = margin

    def construct(self, input1: ms.Tensor, input2: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return margin_ranking_loss(input1, input2, target, margin=self.margin, reduction=self.reduction)


class HingeEmbeddingLoss(Loss, nn.HingeEmbeddingLoss):
    def __init__(
        self, margin: float = 1.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin = margin

    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return hinge_embedding_loss(input, target, margin=self.margin, reduction=self.reduction)


class CosineEmbeddingLoss(Loss, nn.CosineEmbeddingLoss):
    def __init__(
        self, margin: float = 0.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin = margin

    def construct(self, input1: ms.Tensor, input2: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return cosine_embedding_loss(input1, input2, target, margin=self.margin, reduction=self.reduction)


class TripletMarginLoss(Loss, nn.TripletMarginLoss):
    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin = margin
        self.p = p
        self.eps = eps
        self.swap = swap

    def construct(self, anchor: ms.Tensor, positive: ms.Tensor, negative: ms.Tensor) -> ms.Tensor:
        return triplet_margin_loss(
            anchor,
            positive,
            negative,
            margin=self.margin,
            p=self.p,
            eps=self.eps,
            swap=self.swap,
            reduction=self.reduction,
        )


class TripletMarginWithDistanceLoss(Loss, nn.TripletMarginWithDistanceLoss):
    def __init__(
        self,
        *,
        distance_function: Distance | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        self.distance_function = distance_function
        self.margin = margin
        self.swap = swap

    def construct(self, anchor: ms.Tensor, positive: ms.Tensor, negative: ms.Tensor) -> ms.Tensor:
        return triplet_margin_with_distance_loss(
            anchor,
            positive,
            negative,
            distance_function=self.distance_function,
            margin=self.margin,
            swap=self.swap,
            reduction=self.reduction,
        )


class MultiMarginLoss(WeightedLoss, nn.MultiMarginLoss):
    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: ms.Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.p = p
        self.margin = margin

    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return multi_margin_loss(
            input, target, p=self.p, margin=self.margin, weight=self.weight, reduction=self.reduction
        )


class MultiLabelMarginLoss(Loss, nn.MultilabelMarginLoss):
    def construct(self, input: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        return multilabel_margin_loss(input, target, reduction=self.reduction)
