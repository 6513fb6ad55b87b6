"""PyTorch's autocast lists, by the names of the MindSpore operators that `ops`, `nn` and `mint` run."""

from __future__ import annotations

import mindspore as ms
from mindspore import ops

# These take their inputs in half precision. BiasAdd is the second half of a stock linear layer or convolution.
HALF_OPERATORS = """
    Addbmm Addmm Addmv Baddbmm BatchMatMul BatchMatMulExt BiasAdd Conv1DExt Conv1DPadding Conv2D Conv2DBackpropInput
    Conv2DExt Conv2DPadding Conv2DTranspose Conv3D Conv3DExt Conv3DPadding Conv3DTranspose ConvTranspose2D Convolution
    ConvolutionStr Dense Einsum MatMul MatMulExt Mm Mv PReLU
"""

# These take their inputs in float32, on every device. Square stands for the squared error.
FLOAT32_OPERATORS = """
    BCEWithLogitsLoss BinaryCrossEntropy CTCLossV2 Cdist Identity KLDiv KLDivLoss L1LossExt MSELossExt MultiMarginLoss
    MultilabelMarginLoss NLLLoss NLLLoss2d ProdExt ReduceProd SmoothL1Loss SoftMarginLoss Square TripletMarginLoss
"""

# GroupNorm and LSTM are not on PyTorch's list, but here they take only inputs of their weights' dtype.
FLOAT32_OPERATORS_ON_CPU = """
    AdaptiveAvgPool3D Cholesky FFTWithSize GridSampler2D GridSampler3D GroupNorm LSTM MatrixInverse MatrixSolve Polar
    Trace
"""

FLOAT32_OPERATORS_ON_ACCELERATORS = """
    ACos AcosExt Asin AsinExt Cosh CumProd CumSum CumsumExt Erfinv Exp Expm1 GroupNorm LayerNorm LayerNormExt Log Log10
    Log1p Log2 LogSoftmax LogSoftmaxExt LogSumExp LpNorm LpNormV2 Norm Pdist Pow PowScalarTensor PowTensorScalar
    Reciprocal ReduceSum Renorm RmsNorm Rsqrt Sinh Softmax Softplus SoftplusExt SumExt Tan
"""

_IDENTITY = ops.Identity()


def widened_by_autocast(tensor: ms.Tensor) -> ms.Tensor:
    """For a helper whose PyTorch function is on the float32 list. Outside `autocast` this changes nothing."""
    return _IDENTITY(tensor) if tensor.dtype in (ms.float16, ms.bfloat16) else tensor
