"""Running a training script and its port step by step. Each runs in a process of its own, with one framework."""

from porter.replay.api import replay_training
from porter.replay.result import ReplayResult, StepDifference, StepResult

__all__ = ["ReplayResult", "StepDifference", "StepResult", "replay_training"]
