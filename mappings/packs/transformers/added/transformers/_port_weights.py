"""Written by porter: the steps of loading and saving that rest on PyTorch's meta device and default dtype."""

# porter: off
import re
import sys
import warnings
from contextlib import contextmanager, nullcontext
from pathlib import Path

import mindspore as ms
import ms_compat
import numpy as np
from mindspore import nn
from mindspore.common.initializer import initializer
from mindspore.nn.utils import no_init_parameters

_LOADED = "_is_hf_initialized"
_CONSTRUCTOR = re.compile(r"def __init__.*?(?=\n    def |\nclass |\Z)", re.DOTALL)
_BUILDS_ANOTHER_MODEL = re.compile(r"Auto\w+\.from_|load_backbone\(")
_USES_A_WEIGHT = re.compile(
    r"\.data\b|\"weight\"\)|\.\w+\.weight\b|\.embedding_table\b|weight_norm|spectral_norm|timm\."
)


def usable_dtype(dtype):
    if dtype != ms.bfloat16 or ms.get_context("device_target") != "CPU":
        return dtype
    warnings.warn("MindSpore cannot compute in bfloat16 on a CPU, so this model is float32.", stacklevel=1)
    return ms.float32


def without_drawing(model_class):
    """Drawing first values takes longer than loading. But a weight without any cannot be used while it is built."""
    if not model_class.__module__.startswith("transformers.models."):
        return nullcontext()
    file = Path(sys.modules[model_class.__module__].__file__)
    constructors = _constructors_in(file)
    if any(map(_BUILDS_ANOTHER_MODEL.search, constructors)):
        constructors = [text for other in file.parents[1].glob("*/modeling_*.py") for text in _constructors_in(other)]
    return nullcontext() if any(map(_USES_A_WEIGHT.search, constructors)) else no_init_parameters()


def _constructors_in(file):
    return _CONSTRUCTOR.findall(file.read_text("utf-8"))


def _blank(shape):
    """The system gives these zeros no memory until they are written."""
    return ms.Tensor.from_numpy(np.zeros(shape, np.float32))


def give_dtype(model, dtype):
    """MindSpore has no default dtype, so a model is built in float32."""
    for parameter in model.get_parameters():
        if parameter.has_init:
            parameter._first_values, parameter.init_mode = parameter.init_mode, None
            parameter.set_data(_blank(parameter.shape))
        if parameter.dtype == ms.float32 and dtype not in (None, ms.float32):
            parameter.set_dtype(dtype)


def single_device(device_map):
    """A MindSpore process has one device, which holds the whole model."""
    if isinstance(device_map, dict) and len(set(map(str, device_map.values()))) > 1:
        raise NotImplementedError("A device_map that spreads a model over several devices is not ported to MindSpore.")


def without_values(shape, dtype):
    """A tensor that takes no memory, for its shape and dtype."""
    return initializer("zeros", shape, dtype) if all(shape) else ms.ops.zeros(shape, dtype)


def _thaw(layer, name, tensor):
    """From release 5 on, loading makes each parameter anew, and so trains even one that was built frozen."""
    if isinstance(tensor, ms.Parameter):
        tensor.requires_grad = tensor.is_floating_point() and not ms_compat.is_statistic(layer, name)


def _standalone(tensor):
    """An optimizer's writes to a Parameter that is a view are lost. The array shares a plain tensor's memory."""
    return tensor.copy() if tensor.dtype == ms.bfloat16 else ms.Tensor.from_numpy(np.require(tensor.numpy(), None, "C"))


def put_weight(layer, name, value, *, thaw=False):
    """`name` and the axes of `value` are PyTorch's."""
    target = ms_compat.layer_parameter(layer, name)
    wanted = ms_compat.in_cell_layout(layer, name, value)
    if wanted.shape != target.shape:
        raise RuntimeError(
            f"size mismatch for {type(layer).__name__}.{name}: {value.shape} in the checkpoint, {target.shape} in the "
            "model. Pass ignore_mismatched_sizes=True to draw it afresh."
        )
    if not isinstance(target, ms.Parameter):
        setattr(ms_compat.torch_names(layer), name, value)
    elif getattr(target, "_is_from_checkpoint", False):  # under another name, which may have other values
        setattr(ms_compat.torch_names(layer), name, ms.Parameter(value.copy(), requires_grad=target.requires_grad))
    else:
        target.set_dtype(value.dtype)
        target.set_data(_standalone(wanted))
        target._is_from_checkpoint = True
        if thaw:
            _thaw(layer, name, target)
    setattr(ms_compat.layer_parameter(layer, name), _LOADED, True)


def fill_missing(model, keys, *, thaw=False):
    """They get the first values that their layers were built with."""
    for key in keys:
        path, _, name = key.rpartition(".")
        layer = ms_compat.get_submodule(model, path)
        tensor = ms_compat.layer_parameter(layer, name)
        if thaw:
            _thaw(layer, name, tensor)
        if (first_values := getattr(tensor, "_first_values", None)) is not None:
            tensor.set_data(first_values.init_data())
            tensor._first_values = None


def _stand_in(tensor):
    if not isinstance(tensor, ms.Parameter):
        return tensor.copy()
    stand_in = ms.Parameter(ms.tensor(0.0), name=tensor.name)  # a new Parameter would copy its values
    return stand_in.set_data(tensor.copy() if tensor.ndim < 2 else _blank(tensor.shape))


@contextmanager
def loaded_weights_aside(model):
    """`_init_weights` is for new heads. PyTorch's initializers are patched to spare the rest; MindSpore's are not."""
    aside = []
    for _, layer in model.cells_and_names():
        for held in (ms_compat.own_parameters(layer), ms_compat.own_buffers(layer)):
            aside += [(layer, name, tensor) for name, tensor in held.items() if getattr(tensor, _LOADED, False)]
    for layer, name, tensor in aside:
        stand_in = _stand_in(tensor)
        setattr(stand_in, _LOADED, True)
        _hold(layer, name, stand_in)
    try:
        yield
    finally:
        for layer, name, tensor in aside:
            _hold(layer, name, tensor)


def _hold(layer: nn.Cell, name, tensor):
    if isinstance(tensor, ms.Parameter):
        setattr(layer, name, tensor)
    else:
        setattr(ms_compat.torch_names(layer), name, tensor)
