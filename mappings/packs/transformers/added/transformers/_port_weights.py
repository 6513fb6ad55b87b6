"""Written by porter: the steps of loading and saving that rest on PyTorch's meta device and default dtype."""

# porter: off
import warnings
from contextlib import contextmanager

import mindspore as ms
import ms_compat
from mindspore import nn
from mindspore.common.initializer import Initializer, initializer
from mindspore.nn.utils import no_init_parameters

_LOADED = "_is_hf_initialized"


def usable_dtype(dtype):
    if dtype != ms.bfloat16 or ms.get_context("device_target") != "CPU":
        return dtype
    warnings.warn("MindSpore cannot compute in bfloat16 on a CPU, so this model is float32.", stacklevel=1)
    return ms.float32


def give_dtype(model, dtype):
    """MindSpore has no default dtype, so a model is built in float32."""
    if dtype in (None, ms.float32):
        return
    for parameter in model.get_parameters():
        if parameter.dtype == ms.float32:
            parameter.set_dtype(dtype)


def single_device(device_map):
    """A MindSpore process has one device, which holds the whole model."""
    if isinstance(device_map, dict) and len(set(map(str, device_map.values()))) > 1:
        raise NotImplementedError("A device_map that spreads a model over several devices is not ported to MindSpore.")


def put_weight(layer, name, value):
    """`name` and the axes of `value` are PyTorch's."""
    target = ms_compat.layer_parameter(layer, name)
    if not isinstance(target, ms.Parameter):
        setattr(ms_compat.torch_names(layer), name, value)
    elif getattr(target, _LOADED, False):  # under another name, which may have other values
        setattr(ms_compat.torch_names(layer), name, ms.Parameter(value, requires_grad=target.requires_grad))
    else:
        target.set_dtype(value.dtype)
        target.set_data(ms_compat.in_cell_layout(layer, name, value))
        target.init_mode = None
        target.requires_grad = value.is_floating_point() and not ms_compat.is_statistic(layer, name)
    setattr(ms_compat.layer_parameter(layer, name), _LOADED, True)


def fill_missing(model, keys):
    """They get the first values that their layers were built with."""
    for key in keys:
        path, _, name = key.rpartition(".")
        tensor = ms_compat.layer_parameter(ms_compat.get_submodule(model, path), name)
        if isinstance(tensor, ms.Parameter):
            tensor.init_data()


class _CopyOf(Initializer):
    def __init__(self, tensor):
        super().__init__()
        self.tensor = tensor

    def _initialize(self, array):
        array[...] = self.tensor.float().numpy()


def _stand_in(tensor):
    """A copy. That of a parameter takes no memory until it is used."""
    if not isinstance(tensor, ms.Parameter):
        return tensor.copy()
    with no_init_parameters():
        return ms.Parameter(initializer(_CopyOf(tensor), tensor.shape, ms.float32), name=tensor.name)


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
