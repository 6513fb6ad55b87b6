"""Running a training script and its port step by step. Each runs in a process of its own, with one framework."""

from porter.replay.api import replay_training
from porter.replay.result import Difference, ReplayResult, StepResult

__all__ = ["Difference", "ReplayResult", "StepResult", "replay_training"]
