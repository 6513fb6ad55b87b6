"""The hooks in the port's process. They cover what porter writes, and MindSpore's own optimizers in a hand port."""

from collections.abc import Callable
from functools import partial
from types import ModuleType

import mindspore as ms
import mindspore.dataset.dataloader
import mindspore.experimental.optim

from porter.mapping import settings
from porter.replay.hooks.graphs import GraphHooks
from porter.replay.patching import Hooked, argument, wrap
from porter.replay.session import Session
from porter.runtime.tensors import Layer, Nested

_OPTIMIZERS = ms.nn.Optimizer, ms.experimental.optim.Optimizer


def _is_scaffolding(cell: Layer) -> bool:
    """TrainOneStepCell and its like hold a model and are none."""
    return isinstance(cell, _OPTIMIZERS) or type(cell).__module__.startswith("mindspore.nn.wrap")


def install(session: Session) -> None:
    session.state.adapter.raise_errors_at_once()
    session.state.adapter.keep_full_precision()
    around = session.state.patcher.around
    around("mindspore.nn.Cell.__init__", partial(_build_cell, session))
    around("mindspore.nn.Cell.__call__", partial(_call_cell, session))
    for name in ("value_and_grad", "grad", "ops.value_and_grad", "ops.grad"):
        around(f"mindspore.{name}", partial(_differentiated, session))
    for kind in _OPTIMIZERS:
        wrap(kind, "__init__", partial(_build_stock_optimizer, session))
    around("ms_compat.autograd_backward", partial(_backward, session))
    around("ms_compat.GradScaler.scale", session.scale_loss)
    around("ms_compat.Optimizer.__init__", session.watch_optimizer)
    around("ms_compat.random_split", session.batches.split)
    around("mindspore.dataset.dataloader.DataLoader.__iter__", session.batches.start)
    around("mindspore.dataset.dataloader.dataloader._Iterator.__next__", session.batches.fetch)
    around("mindspore.dataset.dataloader.RandomSampler.__iter__", session.batches.shuffle)
    session.state.patcher.on_helper_file(partial(_share_samples, session))
    for name in settings("replay")["dropout"]["cells"]:
        around(f"{name}.construct", partial(_skip_dropout, session))
    if session.state.order.compiled:
        GraphHooks(session).install()


def _build_cell(session: Session, inner: Callable[..., None], cell: Layer, /, *args: Nested, **kwargs: Nested) -> None:
    if _is_scaffolding(cell):
        inner(cell, *args, **kwargs)
    else:
        session.weights.build(inner, cell, *args, **kwargs)


def _call_cell(
    session: Session, inner: Callable[..., Nested], cell: Layer, /, *args: Nested, **kwargs: Nested
) -> Nested:
    if isinstance(cell, _OPTIMIZERS):
        gradients = args[0] if args else next(iter(kwargs.values()))
        return session.optimize(cell, _groups(cell), lambda _: inner(cell, *args, **kwargs), None, gradients)
    return inner(cell, *args, **kwargs) if _is_scaffolding(cell) else session.call_model(inner, cell, *args, **kwargs)


def _groups(optimizer: Hooked) -> list[dict[str, Nested]]:
    if not isinstance(optimizer, ms.nn.Optimizer):
        return list(optimizer.param_groups)
    rates = optimizer.learning_rate if optimizer.is_group_lr else [optimizer.learning_rate] * len(optimizer.parameters)
    return [
        {"params": [parameter], "lr": rate(optimizer.global_step) if isinstance(rate, ms.nn.Cell) else rate}
        for parameter, rate in zip(optimizer.parameters, rates, strict=True)
    ]


def _build_stock_optimizer(
    session: Session, inner: Callable[..., None], cell: Layer, /, *args: Nested, **kwargs: Nested
) -> None:
    inner(cell, *args, **kwargs)
    session.build_optimizer(list(cell.parameters))


def _backward(session: Session, inner: Callable[..., Nested], tensors: Nested, *args: Nested, **kwargs: Nested) -> None:
    session.before_backward(tensors)
    inner(tensors, *args, **kwargs)
    session.after_backward(sets_grad=True)


def _differentiated(
    session: Session, inner: Callable[..., Nested], fn: Nested, *args: Nested, **kwargs: Nested
) -> Nested:
    if argument(args, kwargs, 1, "weights") is None:  # of inputs only, as torch.autograd.grad is
        return inner(fn, *args, **kwargs)

    def forward(*inputs: Nested, **named: Nested) -> Nested:
        outputs = fn(*inputs, **named)
        session.before_backward(outputs[0] if argument(args, kwargs, 2, "has_aux") else outputs)
        return outputs

    def run(*inputs: Nested, **named: Nested) -> Nested:
        result = differentiate(*inputs, **named)
        session.after_backward(sets_grad=False)
        return result

    differentiate = inner(forward, *args, **kwargs)
    return run


def _share_samples(session: Session, module: ModuleType) -> None:
    for kind in vars(module).values():
        if isinstance(kind, type) and kind.__module__ == module.__name__ and "sample" in vars(kind):
            wrap(kind, "sample", session.draws.sample)


def _skip_dropout(
    session: Session, inner: Callable[..., Nested], cell: Layer, /, *args: Nested, **kwargs: Nested
) -> Nested:
    if cell.training:
        session.draws.note_dropout(1 - cell.keep_prob if cell.p is None else cell.p)
    return [*args, *kwargs.values()][0]
