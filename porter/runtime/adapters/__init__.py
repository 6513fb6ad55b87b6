"""The two frameworks behind one interface. Each is imported only when asked for, as the other may not be installed."""

from porter.compat.processor import avoid_slow_convolutions
from porter.runtime.adapters.base import Adapter, OwnTensor, Role
from porter.runtime.tensors import Framework, Layer, framework_of

__all__ = ["Adapter", "OwnTensor", "Role", "adapter_named", "adapter_of"]


def adapter_named(framework: Framework) -> Adapter:
    if framework == "torch":
        from porter.runtime.adapters.pytorch import TorchAdapter

        return TorchAdapter()
    avoid_slow_convolutions()
    from porter.runtime.adapters.mindspore import MindSporeAdapter

    return MindSporeAdapter()


def adapter_of(model: Layer) -> Adapter:
    return adapter_named(framework_of(model))
