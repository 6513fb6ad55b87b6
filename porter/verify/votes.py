"""Deciding from several inputs whether a call's gradient is wrong.

Where a gradient has no one value, at a tie or a kink, two correct programs differ; but not on several independent
inputs. So each input on which the gradient is off casts a vote, and votes that add up to one convict.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from porter.mapping import settings
from porter.runtime.differences import Difference
from porter.verify.faults import Fault
from porter.verify.records import CallRecord, Probe
from porter.verify.witnesses import Outcome

# A call is tried on four inputs at most: real and unit-scale values, in each of two modes.
_CERTAIN = 1.0  # convicts alone
_LIKELY = 0.6  # any two inputs convict; so does one if it was the only one, since it is over a half
_AT_A_TIE = 0.4  # real values tie in both modes alike, so those two together must fall short
_AT_A_KINK = 0.2  # rounding can flip a few kinks on every input, so all four together must fall short

# Relative L2 errors of a gradient.
_FEW_KINKS = 0.005  # what a few of a million values give that round to the other side of a kink
_LARGE = 0.05  # ten times that: no rounding explains it


def vote(
    call: CallRecord, probe: Probe, outcome: Outcome, failing: list[Difference], functions: Collection[str]
) -> float:
    """How much the wrong gradients on one input count. `functions` are those that the layer's own code calls."""
    if any(difference.problem for difference in failing):
        return _CERTAIN
    if call.tied and probe == "real":
        return _AT_A_TIE
    size = max(difference.relative_l2 for difference in failing)
    has_kinks = any(name in functions for name in settings("verify")["kinks"])
    if size < _FEW_KINKS and has_kinks and _rounds_differently(outcome):
        return _AT_A_KINK
    return _CERTAIN if size > _LARGE else _LIKELY


def _rounds_differently(outcome: Outcome) -> bool:
    forward = [seen.difference for seen in outcome.observations if seen.kind != "gradient"]
    return any(difference and difference.maximum for difference in forward)


@dataclass
class Ballot:
    """The votes on one call."""

    inputs_tried: int = 0
    total: float = 0.0
    faults: list[Fault] = field(default_factory=list)

    def cast(self, fault: Fault, weight: float) -> None:
        self.faults.append(fault)
        self.total += weight

    @property
    def convicts(self) -> bool:
        needed = _LIKELY if self.inputs_tried == 1 else _CERTAIN
        return self.total >= needed
