"""Checkpoint conversion, either way, streamed. Importing this package imports neither framework."""

from porter.checkpoint.account import CheckpointResult
from porter.checkpoint.convert import convert_checkpoint

__all__ = ["CheckpointResult", "convert_checkpoint"]
