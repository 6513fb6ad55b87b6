"""Counting a model's operations, and timing it. A framework is imported only for a model that needs it."""

from porter.measure.bench import benchmark
from porter.measure.options import BenchOptions
from porter.measure.results import BenchResult
from porter.measure.stats import StatsComparison, compare_operations, count_operations
from porter.measure.tally import ModelStats

__all__ = [
    "BenchOptions",
    "BenchResult",
    "ModelStats",
    "StatsComparison",
    "benchmark",
    "compare_operations",
    "count_operations",
]
