"""Seeds and generators. MindSpore draws new weights from NumPy, and has one stream for `ops` and one for `mint`."""

from __future__ import annotations

import json
import random
import secrets
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mindspore as ms
import numpy as np
from mindspore.common.seed import _KERNEL_SEED

_STATE_VERSION = 1
_FIRST_SEED = 67280421310721  # of a new generator in PyTorch too


def _packed(state: dict[str, Any]) -> ms.Tensor:
    return ms.Tensor(np.frombuffer(json.dumps({"schema_version": _STATE_VERSION, **state}).encode(), np.uint8))


def _unpacked(tensor: ms.Tensor) -> dict[str, Any] | int:
    """The state, or a seed made of it if PyTorch wrote it."""
    content = tensor.asnumpy().tobytes()
    if not content.startswith(b'{"schema_version"'):
        warnings.warn("MindSpore cannot continue PyTorch's random stream; its state serves as a seed.", stacklevel=3)
        return zlib.crc32(content)
    state = json.loads(content)
    if state["schema_version"] != _STATE_VERSION:
        raise ValueError(f"This random state has version {state['schema_version']}: it needs a newer ms_compat.")
    return state


class Generator(np.random.Generator):
    """A NumPy generator, which is what MindSpore's data loader takes, that can be seeded again."""

    def __init__(self, device: Any = "cpu") -> None:
        super().__init__(np.random.PCG64(_FIRST_SEED))
        self.device, self._seed = device, _FIRST_SEED

    def manual_seed(self, seed: Any) -> Generator:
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
        self._seed, self.bit_generator.state = state["seed"], state["bits"]
        return self

    def __reduce__(self) -> Any:
        return type(self), (self.device,), (self._seed, self.bit_generator.state)

    def __setstate__(self, state: Any) -> None:
        self._seed, self.bit_generator.state = state


# Apart from NumPy's global stream, which scripts seed for ends of their own.
_default = Generator().manual_seed(secrets.randbits(63))


def numpy_generator(generator: Any = None) -> Any:
    """The given generator, or the one that `manual_seed` seeds."""
    return _default if generator is None else generator


def _seed_ops(seed: int) -> None:
    pythons_own = random.getstate()  # which ms.set_seed would seed too
    ms.set_seed(seed)
    random.setstate(pythons_own)


def manual_seed(seed: Any) -> Generator:
    _seed_ops(int(seed) % 2**32)
    ms.manual_seed(int(seed) % 2**63)
    return _default.manual_seed(seed)


def fresh_seed() -> int:
    manual_seed(seed := secrets.randbits(63))
    return seed


def seed_accelerator(seed: Any) -> None:
    """Like PyTorch, this leaves the CPU's streams alone."""
    if ms.get_context("device_target") != "CPU":
        ms.manual_seed(int(seed) % 2**63)


def get_rng_state(device: Any = None) -> ms.Tensor:
    kind, keys, *rest = np.random.get_state()
    return _packed(
        {
            "numpy": [kind, keys.tolist(), *rest],
            "helpers": _default.bit_generator.state,
            "seed": ms.get_seed(),
            "ops": [[*key, value] for key, value in _KERNEL_SEED.items()],
            "mint": ms.get_rng_state().asnumpy().tolist(),
        }
    )


def set_rng_state(new_state: ms.Tensor, device: Any = None) -> None:
    state = _unpacked(new_state)
    if isinstance(state, int):
        manual_seed(state)
        return
    if state["seed"] is not None:
        _seed_ops(state["seed"])
    _default.bit_generator.state = state["helpers"]
    _KERNEL_SEED.clear()
    _KERNEL_SEED.update({(kernel, seed): value for kernel, seed, value in state["ops"]})
    np.random.set_state(tuple(state["numpy"]))
    ms.set_rng_state(ms.Tensor(state["mint"], ms.uint8))


@contextmanager
def fork_rng(devices: Any = None, enabled: bool = True, *_args: Any, **_options: Any) -> Iterator[None]:
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
