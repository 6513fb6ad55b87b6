"""What the processes of one replay hand each other."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from porter.mapping import Table
from porter.replay.result import StepCheck
from porter.replay.stage import ScriptStage
from porter.runtime.tensors import Array

RunRole = Literal["original", "port", "noise"]
Tally = Literal["batches", "checked batches", "unshared objects", "draws", "own draws", "unused draws", "graphs"]
Sketches = dict[str, Array]  # by the original's names
GroupSettings = dict[str, tuple[float, ...]]  # the numbers of an optimizer's group, "lr" among them

_SKETCH_WIDTH = 4093  # a prime, so that the rows do not line up with a tensor's own


@dataclass(frozen=True)
class Script:
    """One side of a replay."""

    title: str
    path: Path
    python: str
    cwd: Path
    module: str = ""  # it runs as `python -m` would run this
    environment: dict[str, str] = field(default_factory=dict)
    stage: ScriptStage | None = None  # which then holds `path` and `cwd`


@dataclass(frozen=True)
class RunOrder:
    """What one process is to do."""

    role: RunRole
    script: Script
    arguments: list[str]
    steps: int
    shared: Path  # the original's weights, draws and batches
    folder: Path  # this run's own results
    table: Table | None  # only the port pairs weights
    keep_weights: bool
    lockstep: bool
    seed: int  # of a noise run
    loudness: int  # of a noise run: a factor on how far it moves each weight
    inference_calls: int = 0  # if not 0, a script that does not train is one step, of at most so many calls of a model
    compiled: bool = False  # the port's graphs run, and each step must have one


class StepFault(NamedTuple):
    """A difference that the port's own process has seen."""

    kind: StepCheck
    tensor: str | None
    message: str


@dataclass
class StepRecord:
    loss: float | None = None
    optimizer: str = ""
    gradients: Sketches | None = None  # None where they cannot be seen
    weights: Sketches = field(default_factory=dict)
    first_weights: Sketches = field(default_factory=dict)  # of the models that this step used first
    settings: dict[str, GroupSettings] = field(default_factory=dict)  # for each tensor
    dropout_rates: set[float] = field(default_factory=set)
    modes: set[bool] = field(default_factory=set)  # `training`, in each call of a model
    faults: list[StepFault] = field(default_factory=list)
    counts: Counter[Tally] = field(default_factory=Counter)
    lines: dict[StepCheck, str] = field(default_factory=dict)  # the last to produce each, as `file:line: code`


def sketch(array: Array, width: int = _SKETCH_WIDTH) -> Array:
    """A tensor folded into a few thousand sums with random signs. Every entry counts, and distances keep their size."""
    flat = np.asarray(array).reshape(-1)
    if flat.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    if flat.size <= width:
        return flat.astype(np.float64)
    rows, rest = divmod(flat.size, width)
    signs = np.random.RandomState(0).randint(2, size=rows) * 2.0 - 1
    folded = np.einsum("r,rc->c", signs, flat[: flat.size - rest].reshape(rows, -1), dtype=np.float64)
    folded[:rest] += flat[flat.size - rest :]
    return folded
