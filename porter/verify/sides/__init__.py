"""The two frameworks behind one interface, so that both sides of a comparison run through the same code."""

from typing import Any

from porter.runtime import framework_of
from porter.verify.sides.base import Side

__all__ = ["Side", "side_of"]


def side_of(model: Any) -> Side:
    """Only the model's own framework is imported; the other may not be installed."""
    if framework_of(model) == "torch":
        from porter.verify.sides.pytorch import TorchSide

        return TorchSide(model)
    from porter.verify.sides.mindspore import MindSporeSide

    return MindSporeSide(model)
