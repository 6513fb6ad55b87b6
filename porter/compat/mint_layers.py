"""mint's layers that hold tensors, with all of PyTorch's arguments and the methods that subclasses expect."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import mint, nn, ops

from .compiled_layers import weight_for_call
from .convolution import ConvOptions, TransposedOptions
from .in_place import assign
from .initializers import init_normal, reset_to
from .padding import pad
from .sizes import AnyWidth, Sizes, filled_parameter, int_tuple, shape_tuple


class _MintConvOptions(ConvOptions):
    def _conv_forward(self, input: ms.Tensor, weight: ms.Tensor, bias: ms.Tensor | None) -> ms.Tensor:
        if 0 in input.shape or 0 in weight.shape:  # mint has no gradient for an empty tensor
            return super()._conv_forward(input, weight, bias)
        if self.padding_mode == "zeros":
            return self._convolve(input, weight, bias, self.padding)
        return self._convolve(pad(input, self._reversed_padding_repeated_twice, self.padding_mode), weight, bias, 0)

    def _convolve(self, input: ms.Tensor, weight: ms.Tensor, bias: ms.Tensor | None, padding: Any) -> ms.Tensor:
        settings = (self.stride, padding, self.dilation, self.group)
        if self._dims == 1:
            return mint.nn.functional.conv1d(input, weight, bias, *settings)
        if self._dims == 2:
            return mint.nn.functional.conv2d(input, weight, bias, *settings)
        return mint.nn.functional.conv3d(input, weight, bias, *settings)


class MintConv1d(_MintConvOptions, mint.nn.Conv1d):
    _dims = 1


class MintConv2d(_MintConvOptions, mint.nn.Conv2d):
    _dims = 2


class MintConv3d(_MintConvOptions, mint.nn.Conv3d):
    _dims = 3


class MintConvTranspose2d(TransposedOptions, mint.nn.ConvTranspose2d):
    _dims = 2

    def construct(self, input: ms.Tensor, output_size: Any = None) -> ms.Tensor:
        if 0 in input.shape or 0 in self.weight.shape:
            return super().construct(input, output_size)
        padding = int_tuple(self.padding, self._dims)
        extra = self._output_padding(input, output_size, self.stride, padding, self.kernel_size, 2, self.dilation)
        weight = weight_for_call(self, input)
        return mint.nn.functional.conv_transpose2d(
            input, weight, self.bias, self.stride, padding, extra, self.group, self.dilation
        )


class _MintBatchNormOptions(AnyWidth):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: object = None,
        dtype: ms.Type = None,
        *,
        bias: bool = True,
    ) -> None:
        momentum = None if momentum is None else float(momentum)
        super().__init__(int(num_features), float(eps), momentum, affine, track_running_stats, dtype)
        self.training = True  # as a new Module is
        if not bias:
            self.bias = None


class MintBatchNorm1d(_MintBatchNormOptions, mint.nn.BatchNorm1d):
    pass


class MintBatchNorm2d(_MintBatchNormOptions, mint.nn.BatchNorm2d):
    pass


class MintBatchNorm3d(_MintBatchNormOptions, mint.nn.BatchNorm3d):
    pass


class MintLayerNorm(AnyWidth, mint.nn.LayerNorm):
    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        super().__init__(shape_tuple(normalized_shape), float(eps), elementwise_affine, bias, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            reset_to(self.weight, 1)
        if self.bias is not None:
            reset_to(self.bias, 0)


class MintGroupNorm(mint.nn.GroupNorm):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: object = None,
        dtype: ms.Type = None,
        *,
        bias: bool = True,
    ) -> None:
        if affine and not bias:
            raise NotImplementedError("GroupNorm with a weight and no bias is not ported")
        super().__init__(int(num_groups), int(num_channels), float(eps), bool(affine), dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_to(self.weight, 1)
        reset_to(self.bias, 0)


class MintPReLU(mint.nn.PReLU):
    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: object = None, dtype: ms.Type = None
    ) -> None:
        super().__init__(int(num_parameters), init, dtype)
        self.num_parameters = int(num_parameters)
        self.init = init
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_to(self.weight, self.init)


class MintEmbedding(mint.nn.Embedding):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: ms.Tensor | None = None,
        _freeze: bool = False,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        shape = (int(num_embeddings), int(embedding_dim))
        if padding_idx is not None and not -shape[0] <= padding_idx < shape[0]:
            raise ValueError("padding_idx must be within num_embeddings")
        if _weight is not None and _weight.shape != shape:
            raise ValueError("Shape of weight does not match num_embeddings and embedding_dim")
        nn.Cell.__init__(self)  # mint's constructor refuses sparse=True and a size of 0
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = None if padding_idx is None else int(padding_idx) % shape[0]
        self.max_norm = None if max_norm is None else float(max_norm)
        self.norm_type = float(norm_type)
        self.scale_grad_by_freq = bool(scale_grad_by_freq)
        self.sparse = sparse
        if _weight is None:
            self.weight = filled_parameter("weight", shape, 0, dtype)
            self.reset_parameters()
        else:
            self.weight = ms.Parameter(ops.stop_gradient(_weight), "weight")
        self.weight.requires_grad = not _freeze

    @classmethod
    def from_pretrained(
        cls,
        embeddings: ms.Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> MintEmbedding:
        rows, columns = embeddings.shape
        return cls(rows, columns, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, embeddings, freeze)

    def reset_parameters(self) -> None:
        init_normal(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            is_padding = (ops.arange(self.num_embeddings) == self.padding_idx).unsqueeze(1)
            assign(self.weight, self.weight.masked_fill(is_padding, 0.0))

    def extend_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, padding_idx={self.padding_idx}"


def mint_embedding_from_pretrained(embeddings: ms.Tensor, *args: Any, **kwargs: Any) -> MintEmbedding:
    return MintEmbedding.from_pretrained(embeddings, *args, **kwargs)
