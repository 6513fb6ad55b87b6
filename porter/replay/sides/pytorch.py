"""The hooks in the original's process."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import torch

from porter.replay.draws import argument
from porter.replay.patching import wrap
from porter.replay.session import Session


class PyTorch:
    name: Literal["torch", "mindspore"] = "torch"

    def layers(self, model: Any) -> list[Any]:
        return list(model.modules())

    def tensors(self, model: Any) -> dict[str, Any]:
        found = model.state_dict(keep_vars=True).items()
        return {key: t for key, t in found if isinstance(t, torch.Tensor) and not torch.nn.parameter.is_lazy(t)}

    def pair(self, model: Any, shapes: Mapping[str, Sequence[int]]) -> tuple[dict[str, str], list[str]]:
        own = self.tensors(model)
        return {key: key for key in shapes if key in own}, []

    def write(self, tensor: Any, array: Any) -> None:
        tensor.data.copy_(torch.from_numpy(np.array(array)).reshape(tensor.shape))

    def is_grad_enabled(self) -> bool:
        return bool(torch.is_grad_enabled())

    def random_state(self) -> bytes:
        return bytes(torch.get_rng_state().numpy().tobytes())


FRAMEWORK = PyTorch()


def install(session: Session) -> None:
    torch.manual_seed(0)
    around = session.patcher.around
    around("torch.nn.Module.__init__", session.weights.build)
    around("torch.nn.Module.__call__", session.call_model)
    around("torch.autograd.backward", partial(_backward, session))
    around("torch.amp.GradScaler.scale", session.scale_loss)
    around("torch.optim.Optimizer.__init__", session.watch_optimizer)
    around("torch.utils.data.DataLoader.__iter__", session.batches.start)
    around("torch.utils.data.dataloader._BaseDataLoaderIter.__next__", session.batches.fetch)
    around("torch.utils.data.RandomSampler.__iter__", session.batches.shuffle)
    around("torch.utils.data.random_split", session.batches.split)
    around("torch.utils.data.dataset.random_split", session.batches.split)
    for kind in {kind for kind in vars(torch.distributions).values() if isinstance(kind, type)}:
        if "sample" in vars(kind):
            wrap(kind, "sample", session.draws.sample)
    for layer in ("RNN", "LSTM", "GRU", "MultiheadAttention"):
        around(f"torch.nn.{layer}.forward", partial(_without_inner_dropout, session))
    around("torch.nn.functional.scaled_dot_product_attention", partial(_attention, session))


def _backward(session: Session, inner: Callable[..., Any], tensors: Any, *args: Any, **kwargs: Any) -> None:
    if torch._C._current_graph_task_id() != -1:  # inside a checkpointed block
        inner(tensors, *args, **kwargs)
        return
    session.before_backward(tensors)
    inner(tensors, *args, **kwargs)
    session.after_backward(sets_grad=True)


def _without_inner_dropout(
    session: Session, inner: Callable[..., Any], layer: Any, /, *args: Any, **kwargs: Any
) -> Any:
    rate, layer.dropout = layer.dropout, 0.0
    if layer.training and getattr(layer, "num_layers", 2) > 1:
        session.draws.note_dropout(rate)
    try:
        return inner(layer, *args, **kwargs)
    finally:
        layer.dropout = rate


def _attention(session: Session, inner: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    session.draws.note_dropout(argument(args, kwargs, 4, "dropout_p"))
    kwargs.pop("dropout_p", None)
    return inner(*args[:4], *([0.0] if len(args) > 4 else []), *args[5:], **kwargs)
