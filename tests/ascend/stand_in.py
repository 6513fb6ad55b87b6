"""A stand-in, for tests only, for the kernels that mint has on Ascend and not on the CPU.

mint's own Python, MindSpore's check of the argument types and its shape inference all still run. Only when they end in
"no such kernel" does a function of this file give the result, with the meaning that mint's documentation states.
So it shows that a port calls mint rightly. It shows nothing about the device.

Run as a script, as by `runpy.run_path`, it installs itself for the rest of the process.
"""

import contextlib
import re

import mindspore as ms
import numpy as np
from mindspore import ops
from mindspore.ops import functional_overload
from mindspore.ops.auto_generate import gen_ops_prim, pyboost_inner_prim

from porter.compat import (
    activations,
    adaptive_pooling,
    class_losses,
    convolving,
    embeddings,
    exponentials,
    in_place,
    internals,
    losses,
    normalization,
    ordering,
    padding,
    patches,
    pooling,
    products,
    reductions,
    resizing,
    spreads,
    vector_norms,
)

_NO_KERNEL = re.compile(
    r"kernel \w+ unregistered|Create kernelmod for op|Not found op|Not implement exception|only supports Ascend"
    r"|Select CPU operator"
)

used = set()  # the kernels that it has stood in for


def _random(seed, offset):
    return np.random.default_rng([int(seed) % 2**63, int(offset)])


def _drawn(values, dtype, default=ms.float32):
    return ms.tensor(np.asarray(values)).to(dtype or default)


def _sizes(shape):
    return tuple(int(size) for size in shape)


def _dropout(input, p, training, seed, offset, shape):
    if not training or p == 0:
        return input
    kept = _random(seed, offset).random(shape) >= p
    return input * _drawn(kept / (1 - p) if p < 1 else kept, input.dtype)


def _dropout2d(input, p, training, inplace, seed, offset):
    return _dropout(input, p, training, seed, offset, input.shape[:2] + (1,) * (input.ndim - 2))


def _multinomial(input, count, replacement, seed, offset):
    random, weights = _random(seed, offset), input.numpy().astype("float64").reshape(-1, input.shape[-1])
    rows = [random.choice(len(row), count, replacement, row / row.sum()) for row in weights]
    return ms.tensor(np.reshape(rows, (*input.shape[:-1], count)), ms.int64)


def _filled(size, value, dtype=None):
    return ms.tensor(np.full(_sizes(size), value)).to(dtype or ms.tensor(value).dtype)


def _arange(start, end, step, dtype=None):
    values = np.arange(start, end, step)
    return _drawn(values, dtype, ms.int64 if values.dtype.kind == "i" else ms.float32)


def _batch_norm(input, weight, bias, mean, variance, training, momentum, eps):
    return (normalization.batch_norm(input, mean, variance, weight, bias, training, momentum, eps),)


def _max_pool2d(input, kernel, stride, padding, dilation, ceil_mode, return_indices):
    result = pooling.max_pool2d(input, kernel, stride, padding, dilation, ceil_mode, return_indices)
    return result if return_indices else (result, None)


def _adaptive_avg_pool3d(input, output_size):
    return adaptive_pooling.adaptive_avg_pool3d(input, [None if size == -1 else size for size in output_size])


def _nll_loss(input, target, weight, reduction, ignore_index):
    return (class_losses.nll_loss(input, target, weight, ignore_index=ignore_index, reduction=reduction),)


def _padded(mode):
    return lambda input, amounts: padding.pad(input, _sizes(amounts), mode)


def _resized(mode):
    return lambda input, size, scales, corners=None: resizing.interpolate(input, size, scales, mode, corners)


def _stack(tensors, dim):
    return ops.stack(tensors, dim)


def _conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    return convolving.conv2d(input, weight, bias, stride, padding, dilation, groups)


def _scaled_product(input, first, second, beta, alpha):
    return products.scaled_sum(input, first @ second, beta, alpha)


def _threshold(input, limit, value):
    return ops.where(input > limit, input, ops.full_like(input, value))


def _in_place(function):
    return lambda input, *settings: in_place.assign(input, function(input.copy(), *settings))


def _sliced(input, dim, start, end, step):
    return ops.gather(input, ms.tensor(np.arange(input.shape[dim])[start:end:step]), dim)


def _roll(input, shifts, dims):
    places = np.roll(np.arange(input.numel()).reshape(input.shape), shifts, dims)
    return ops.gather(input.reshape(-1), ms.tensor(places), 0)


# By the name of MindSpore's primitive, each with the arguments of a call of it.
_PRIMITIVES = {
    "Conv1DExt": convolving.conv1d,
    "Conv1DPadding": convolving.conv1d,
    "Conv2DExt": convolving.conv2d,
    "Conv2DPadding": convolving.conv2d,
    "Conv3DExt": convolving.conv3d,
    "Conv3DPadding": convolving.conv3d,
    "ConvTranspose2D": convolving.conv_transpose2d,
    "BatchNormExt": _batch_norm,
    "LayerNormExt": lambda *arguments: (normalization.layer_norm(*arguments),),
    "Embedding": embeddings.embedding,
    "FuncDropoutExt": lambda x, p, training, inplace, *state: _dropout(x, p, training, *state, x.shape),
    "Dropout2dExt": _dropout2d,
    "FuncMaxPool2D": _max_pool2d,
    "AvgPool1D": pooling.avg_pool1d,
    "AvgPool2D": pooling.avg_pool2d,
    "AvgPool3DExt": pooling.avg_pool3d,
    "AdaptiveAvgPool1D": adaptive_pooling.adaptive_avg_pool1d,
    "AdaptiveAvgPool2DExt": adaptive_pooling.adaptive_avg_pool2d,
    "AdaptiveAvgPool3DExt": _adaptive_avg_pool3d,
    "Col2ImExt": patches.fold_patches,
    "ConstantPadND": lambda input, amounts, value: padding.pad(input, _sizes(amounts), "constant", value),
    **{f"ReflectionPad{dims}D": _padded("reflect") for dims in "123"},
    **{f"ReplicationPad{dims}D": _padded("replicate") for dims in "123"},
    "UpsampleLinear1D": _resized("linear"),
    "UpsampleBilinear2D": _resized("bilinear"),
    "UpsampleBicubic2D": _resized("bicubic"),
    "LogSoftmaxExt": lambda input, dim=None, dtype=None: activations.nn_log_softmax(input, dim, dtype=dtype),
    "MSELossExt": lambda input, target, reduction: losses.mse_loss(input, target, reduction=reduction),
    "L1LossExt": lambda input, target, reduction: losses.l1_loss(input, target, reduction=reduction),
    "KLDiv": lambda x, target, reduction, logs: losses.kl_div(x, target, reduction=reduction, log_target=logs),
    "NLLLoss2d": _nll_loss,
    "LeakyReLUExt": activations.leaky_relu,
    "SeLUExt": activations.selu,
    "MishExt": activations.mish,
    "LogSigmoid": lambda input: (exponentials.logsigmoid(input),),
    "SoftplusExt": exponentials.softplus,
    "Hardtanh": lambda input, low, high: ops.hardtanh(input, low, high),
    "Threshold": _threshold,
    "InplaceSiLU": _in_place(ops.silu),
    "InplaceElu": _in_place(activations.elu),
    "InplaceReLU": _in_place(ops.relu),
    "InplaceHardtanh": _in_place(ops.hardtanh),
    "InplaceThreshold": _in_place(_threshold),
    "Arange": _arange,
    "LinSpaceExt": lambda start, end, steps, dtype: _drawn(np.linspace(float(start), float(end), int(steps)), dtype),
    "FillScalar": _filled,
    "FullLike": lambda input, value, dtype: _filled(input.shape, value, dtype),
    "ZerosLikeExt": lambda input, dtype: _filled(input.shape, 0, dtype or input.dtype),
    "OnesLikeExt": lambda input, dtype: _filled(input.shape, 1, dtype or input.dtype),
    "ArgMaxExt": ordering.argmax,
    "ArgMinExt": ordering.argmin,
    "TopkExt": lambda *arguments: tuple(ordering.topk(*arguments)),
    "Var": lambda input, dim, correction, keepdim: spreads.var(input, dim, correction=correction, keepdim=keepdim),
    "Std": lambda input, dim, correction, keepdim: spreads.std(input, dim, correction=correction, keepdim=keepdim),
    "LinalgVectorNorm": lambda x, ord, dim, keepdim, dtype: vector_norms.vector_norm(x, ord, dim, keepdim, dtype=dtype),
    "CumsumExt": reductions.cumsum,
    "LogSumExp": exponentials.logsumexp,
    "LogAddExp": exponentials.logaddexp,
    "AsinExt": ops.asin,
    "AcosExt": ops.acos,
    "AtanExt": ops.atan,
    "Atan2Ext": ops.atan2,
    "AsinhExt": ops.asinh,
    "AcoshExt": ops.acosh,
    "Log2": ops.log2,
    "Log10": ops.log10,
    "BitwiseAndScalar": ops.bitwise_and,
    "BitwiseOrScalar": ops.bitwise_or,
    "BitwiseXorScalar": ops.bitwise_xor,
    "MaskedFill": lambda input, mask, value: ops.where(mask, ms.tensor(value).to(input.dtype), input),
    "TrilExt": ops.tril,
    "IndexSelect": ops.index_select,
    "Mm": ops.matmul,
    "Mv": ops.matmul,
    "Outer": lambda input, other: input.unsqueeze(1) * other,
    "Addmm": _scaled_product,
    "Baddbmm": _scaled_product,
    "SliceExtView": _sliced,
    "Clone": ms.Tensor.copy,
    "NonZeroExt": lambda input: tuple(ms.tensor(places) for places in np.nonzero(input.numpy())),
    "EqualExt": lambda input, other: ms.tensor(np.array_equal(input.numpy(), other.numpy())),
    "RandExt": lambda size, seed, offset, dtype, _: _drawn(_random(seed, offset).random(_sizes(size)), dtype),
    "Randn": lambda size, seed, offset, dtype, _: _drawn(_random(seed, offset).normal(size=_sizes(size)), dtype),
    "RandLikeExt": lambda x, seed, offset, dtype, _: _drawn(_random(seed, offset).random(x.shape), dtype, x.dtype),
    "RandnLike": lambda x, seed, offset, dtype, _: _drawn(_random(seed, offset).normal(size=x.shape), dtype, x.dtype),
    "RandInt": lambda low, high, size, seed, offset, dtype, device: _drawn(
        _random(seed, offset).integers(int(low), int(high), _sizes(size)), dtype, ms.int64
    ),
    "RandpermExt": lambda n, seed, offset, dtype: _drawn(_random(seed, offset).permutation(int(n)), dtype),
    "BernoulliExt": lambda x, seed, offset: _drawn(_random(seed, offset).random(x.shape) < x.numpy(), x.dtype),
    "MultinomialExt": _multinomial,
}

# These have a CPU kernel for the forward pass only.
_WITHOUT_BACKWARD = {"SoftplusExt", "SliceExtView"}

# The primitives that mint calls with their settings as arguments.
_INNER_PRIMITIVES = {
    "StackExt": _stack,
    "Roll": _roll,
    "OneHotExt": lambda input, classes, on, off, axis: embeddings.one_hot(input, classes).to(on.dtype),
    "EluExt": activations.elu,
}

# The functions that choose an overload in C++.
_OVERLOADS = {
    "conv1d": convolving.conv1d,
    "conv2d": _conv2d,
    "conv3d": convolving.conv3d,
    "bitwise_not": lambda input: ~input if input.dtype == ms.bool_ else -1 - input,
    "einsum": lambda equation, operands: products.einsum(equation, *operands),
    "gelu": lambda input, approximate="none": ops.gelu(input, approximate),
}


def _beneath(real, name, stand_in, skipped=0):
    """`skipped` is 1 for a method, whose `self` the stand-in does not take."""

    def call(*args, **kwargs):
        try:
            result = real(*args, **kwargs)
            if name not in _WITHOUT_BACKWARD:
                return result
        except (RuntimeError, TypeError) as error:
            if not _NO_KERNEL.search(str(error)):
                raise
        used.add(name)
        return stand_in(*args[skipped:], **kwargs)

    return call


def _slicing_as_on_ascend(cpu_getitem):
    """MindSpore slices by other code there, which `Tensor._getitem` spells out. The CPU's has no gradient for a step."""

    def getitem(tensor, index):
        parts = index if isinstance(index, tuple) else ()
        is_basic = all(part is None or part is ... or isinstance(part, int | slice) for part in parts)
        has_step = any(isinstance(part, slice) and part.step not in (None, 1) for part in parts)
        if is_basic and has_step and internals.is_tracked(tensor):
            return tensor._getitem(index)
        return cpu_getitem(tensor, index)

    return getitem


def _replacements():
    yield ms.Tensor, "_getitem_origin", _slicing_as_on_ascend(ms.Tensor._getitem_origin)
    for name, stand_in in _PRIMITIVES.items():
        kind = getattr(gen_ops_prim, name)
        yield kind, "__call__", _beneath(kind.__call__, name, stand_in, skipped=1)
    for name, stand_in in _INNER_PRIMITIVES.items():
        kind = getattr(pyboost_inner_prim, f"_Pyboost{name}Prim")
        yield kind, "__call__", _beneath(kind.__call__, name, stand_in, skipped=1)
    for name, stand_in in _OVERLOADS.items():
        instance = f"_{name}_instance"
        yield functional_overload, instance, _beneath(getattr(functional_overload, instance), name, stand_in)


def install():
    """Gives what it replaced."""
    replacements = list(_replacements())
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in replacements]
    for owner, name, replacement in replacements:
        setattr(owner, name, replacement)
    return originals


@contextlib.contextmanager
def installed():
    originals = install()
    try:
        yield
    finally:
        for owner, name, original in originals:
            setattr(owner, name, original)


if __name__ in ("__main__", "<run_path>"):
    install()
