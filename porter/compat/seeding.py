"""Seeds and generators.

PyTorch has one stream. MindSpore has one for `ops`, one for `mint` and one in each Dropout, and takes the seeds of new
weights from NumPy's global stream, which scripts use for ends of their own.
"""

from __future__ import annotations

import gc
import json
import random
import secrets
import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, SupportsInt

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.dataset.dataloader import get_worker_info

from .compiled_layers import refuse_in_graph
from .dropouts import Dropout
from .internals import KERNEL_SEEDS, draw_initializer_seeds_from, next_operator_seeds

_STATE_VERSION = 2  # version 1 also held the state of NumPy's global stream, from which new weights were drawn
_STATE_BYTES = 5056  # as in PyTorch; processes broadcast one state into another

_FIRST_SEED = 67280421310721  # of a new generator in PyTorch too


def _packed(state: dict[str, Any]) -> ms.Tensor:
    text = json.dumps({"schema_version": _STATE_VERSION, **state})
    padded = text + " " * (-len(text) % _STATE_BYTES)
    return ms.Tensor(np.frombuffer(padded.encode(), np.uint8))


def _unpacked(tensor: ms.Tensor) -> dict[str, Any] | int:
    """The state, or a seed made of it if PyTorch wrote it."""
    content = tensor.asnumpy().tobytes()
    if not content.startswith(b'{"schema_version"'):
        warnings.warn("MindSpore cannot continue PyTorch's random stream; its state serves as a seed.", stacklevel=3)
        return zlib.crc32(content)
    state = json.loads(content)
    if state["schema_version"] > _STATE_VERSION:
        raise ValueError(f"This random state has version {state['schema_version']}: it needs a newer ms_compat.")
    return state


class Generator(np.random.Generator):
    """A NumPy generator, which is what MindSpore's data loader takes, that can be seeded again."""

    def __init__(self, device: object = "cpu") -> None:
        super().__init__(np.random.PCG64(_FIRST_SEED))
        self.device = device
        self._seed = _FIRST_SEED

    def manual_seed(self, seed: SupportsInt) -> Generator:
        self._seed = int(seed) % 2**64
        self.bit_generator.state = np.random.PCG64(self._seed).state
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(63))._seed

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> ms.Tensor:
        return _packed({"seed": self._seed, "bits": self.bit_generator.state})

    def set_state(self, new_state: ms.Tensor) -> Generator:
        state = _unpacked(new_state)
        if isinstance(state, int):
            return self.manual_seed(state)
        self._seed = state["seed"]
        self.bit_generator.state = state["bits"]
        return self

    def __reduce__(self) -> Any:
        return type(self), (self.device,), (self._seed, self.bit_generator.state)

    def __setstate__(self, state: Any) -> None:
        self._seed, self.bit_generator.state = state


_default = Generator().manual_seed(secrets.randbits(63))  # for the helpers that draw with NumPy
_worker_seeds: set[int] = set()  # that of this process, once it has been used
_references_when_none = 0  # to the class nn.Dropout, while it has no instance


def numpy_generator(generator: np.random.Generator | None = None) -> np.random.Generator:
    """The given generator, or the one that `manual_seed` seeds."""
    refuse_in_graph("draw with NumPy, since it would keep the first draw. Use ops.rand or ops.randn")
    if generator is not None:
        return generator
    worker = get_worker_info()
    if worker and worker.seed not in _worker_seeds:  # else each worker would repeat the same draws in every epoch
        _worker_seeds.add(worker.seed)
        _default.manual_seed(worker.seed)
    return _default


def _replace_stock_dropouts() -> None:
    """They keep a stream of their own. The search is slow, so a needless one is skipped."""
    global _references_when_none
    # Each instance holds a reference to its class, and a search leaves no instance behind.
    if sys.getrefcount(nn.Dropout) != _references_when_none:
        for layer in gc.get_referrers(nn.Dropout):
            if type(layer) is nn.Dropout and layer.p is not None:
                layer.inplace = False
                layer.__class__ = Dropout
        _references_when_none = sys.getrefcount(nn.Dropout)


def _next_weight_seed() -> int:
    """From the stream that ms.set_seed starts."""
    return int(np.random.default_rng(next_operator_seeds("initializer")).integers(1, 2**63))


def _seed_ops(seed: int) -> None:
    """ms.set_seed alone would also seed Python and NumPy, and would leave the existing Dropouts as they are."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    ms.set_seed(seed)
    random.setstate(python_state)
    np.random.set_state(numpy_state)
    draw_initializer_seeds_from(_next_weight_seed)
    _replace_stock_dropouts()


def manual_seed(seed: SupportsInt) -> Generator:
    _seed_ops(int(seed) % 2**32)
    ms.manual_seed(int(seed) % 2**63)
    numpy_generator()  # in a worker, so that its own seed cannot come later
    return _default.manual_seed(seed)


def fresh_seed() -> int:
    seed = secrets.randbits(63)
    manual_seed(seed)
    return seed


def seed_accelerator(seed: SupportsInt) -> None:
    """Like PyTorch, this leaves the CPU's streams alone."""
    if ms.get_current_device().device_target != "CPU":
        ms.manual_seed(int(seed) % 2**63)


class StreamPositions(NamedTuple):
    """How far the helpers and each random operator of `ops` have drawn."""

    helpers: Any
    ops: dict[Any, int]


def stream_positions() -> StreamPositions:
    if ms.get_seed() is None:  # without a seed, MindSpore's streams have no state to go back to
        _seed_ops(secrets.randbits(32))
    _replace_stock_dropouts()
    return StreamPositions(_default.bit_generator.state, dict(KERNEL_SEEDS))


def _go_to(positions: StreamPositions) -> None:
    _default.bit_generator.state = positions.helpers
    KERNEL_SEEDS.clear()
    KERNEL_SEEDS.update(positions.ops)


@contextmanager
def drawing_again_from(positions: StreamPositions) -> Iterator[None]:
    now = stream_positions()
    _go_to(positions)
    try:
        yield
    finally:
        _go_to(now)


def get_rng_state(device: object = None) -> ms.Tensor:
    positions = stream_positions()
    return _packed(
        {
            "helpers": positions.helpers,
            "seed": ms.get_seed(),
            "ops": [[*key, value] for key, value in positions.ops.items()],
            "mint": ms.get_rng_state().asnumpy().tolist(),
        }
    )


def set_rng_state(new_state: ms.Tensor, device: object = None) -> None:
    state = _unpacked(new_state)
    if isinstance(state, int):
        manual_seed(state)
        return
    if state["seed"] is not None:
        _seed_ops(state["seed"])
    _go_to(StreamPositions(state["helpers"], {(kernel, seed): value for kernel, seed, value in state["ops"]}))
    if "numpy" in state:
        np.random.set_state(tuple(state["numpy"]))
    ms.set_rng_state(ms.Tensor(state["mint"], ms.uint8))


@contextmanager
def fork_rng(devices: object = None, enabled: bool = True, *_args: object, **_options: object) -> Iterator[None]:
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
