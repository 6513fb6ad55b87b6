"""The hooks in the original's process."""

from collections.abc import Callable
from functools import partial
from types import ModuleType

import torch

from porter.replay.patching import argument, wrap
from porter.replay.session import Session
from porter.runtime.tensors import Layer, Nested


def install(session: Session) -> None:
    torch.manual_seed(0)
    around = session.state.patcher.around
    around("torch.nn.Module.__init__", session.weights.build)
    around("torch.nn.Module.__call__", session.call_model)
    around("torch.load", session.weights.loaded.read_file)
    around("torch.nn.Module.load_state_dict", session.weights.loaded.fill_model)
    session.state.patcher.on_import("safetensors.torch", partial(_watch_safetensors, session))
    session.state.patcher.on_import("transformers.modeling_utils", partial(_watch_pretrained, session))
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


def _watch_safetensors(session: Session, module: ModuleType) -> None:
    def save(inner: Callable[..., Nested], /, *args: Nested, **kwargs: Nested) -> Nested:
        session.weights.loaded.has_saved = True
        return inner(*args, **kwargs)

    wrap(module, "load_file", session.weights.loaded.read_file)
    wrap(module, "save_file", save)


def _watch_pretrained(session: Session, module: ModuleType) -> None:
    base = module.PreTrainedModel
    base.from_pretrained = base.from_pretrained.__func__
    wrap(base, "from_pretrained", session.weights.loaded.load_pretrained)
    base.from_pretrained = classmethod(base.from_pretrained)


def _backward(session: Session, inner: Callable[..., Nested], tensors: Nested, *args: Nested, **kwargs: Nested) -> None:
    if torch._C._current_graph_task_id() != -1:  # inside a checkpointed block
        inner(tensors, *args, **kwargs)
        return
    session.before_backward(tensors)
    inner(tensors, *args, **kwargs)
    session.after_backward(sets_grad=True)


def _without_inner_dropout(
    session: Session, inner: Callable[..., Nested], layer: Layer, /, *args: Nested, **kwargs: Nested
) -> Nested:
    rate, layer.dropout = layer.dropout, 0.0
    if layer.training and getattr(layer, "num_layers", 2) > 1:
        session.draws.note_dropout(rate)
    try:
        return inner(layer, *args, **kwargs)
    finally:
        layer.dropout = rate


def _attention(session: Session, inner: Callable[..., Nested], /, *args: Nested, **kwargs: Nested) -> Nested:
    session.draws.note_dropout(argument(args, kwargs, 4, "dropout_p"))
    kwargs.pop("dropout_p", None)
    if len(args) > 4:
        args = (*args[:4], 0.0, *args[5:])
    return inner(*args, **kwargs)
