"""What all the hooks in one replayed process share."""

from dataclasses import dataclass, field

from porter.replay.patching import Patcher
from porter.replay.records import RunOrder, StepFault, StepRecord
from porter.replay.result import StepCheck
from porter.runtime.adapters import Adapter


@dataclass
class RunState:
    order: RunOrder
    adapter: Adapter
    patcher: Patcher
    step: StepRecord = field(default_factory=StepRecord)  # the one in progress
    number: int = 1

    @property
    def leads(self) -> bool:
        """Whether this run writes down what the others are given."""
        return self.order.role == "original"

    def report(self, kind: StepCheck, tensor: str, message: str) -> None:
        self.step.faults.append(StepFault(kind, tensor, message))
