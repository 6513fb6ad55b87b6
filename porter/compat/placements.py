"""How a DTensor is laid out. Libraries build these at import; spreading a tensor by them is not ported."""

from __future__ import annotations

from typing import NamedTuple


class Shard(NamedTuple):
    dim: int


class Partial(NamedTuple):
    reduce_op: str = "sum"


class Replicate:
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Replicate)

    def __hash__(self) -> int:
        return 0
