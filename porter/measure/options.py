"""The settings of a benchmark."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from porter.errors import PorterError

EVENTS = ("cycle", "cache", "stall")
InputShapes = Sequence[Sequence[int]] | Mapping[str, Sequence[int]]  # in the inputs' order, or by their names


@dataclass(frozen=True, kw_only=True)
class BenchOptions:
    """The options of `porter bench`. With golden data, the model is timed only if `loops` is given."""

    input_files: Sequence[str | Path] = ()
    input_shapes: InputShapes = ()
    seed: int = 0
    weights: str | Path | None = None
    mappings: Sequence[str | Path] = ()
    loops: int | None = None
    warmup: int = 3
    threads: int = 2
    cores: Sequence[int] = ()
    half: bool = False
    device: str = "cpu"
    jit: bool = False
    train: bool = False
    launch_blocking: bool = False
    profile: bool = False
    counters: str | None = None
    golden: str | Path | None = None
    threshold: float = 0.5
    min_cosine: float | None = None
    write_golden: str | Path | None = None
    output_names: Sequence[str] = ()
    dump: str | Path | None = None
    lite_python: str | Path | None = None
    force: bool = False

    def __post_init__(self) -> None:
        for name, least in (("loops", 1), ("threads", 1), ("warmup", 0), ("seed", 0), ("threshold", 0)):
            if (value := getattr(self, name)) is not None and not least <= value < math.inf:
                raise PorterError(f"--{name} cannot be {value}.", f"Give {least} or more.")
        if self.counters not in (None, *EVENTS):
            raise PorterError(f"There are no {self.counters!r} counters.", f"Choose from {', '.join(EVENTS)}.")
        if self.min_cosine is not None and not self.golden:
            raise PorterError("--min-cosine needs golden data.", "Give --golden.")
        if self.output_names and not self.write_golden:
            raise PorterError("--output-name names the outputs in a new golden file.", "Give --write-golden.")

    @property
    def is_timed(self) -> bool:
        return self.loops is not None or not (self.golden or self.write_golden)

    @property
    def loop_count(self) -> int:
        return self.loops or 10
