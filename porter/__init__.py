"""Port PyTorch projects to native MindSpore. Only the names in `__all__` are public; docs/api.md describes them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from porter.errors import PorterError
from porter.version import VERSION

if TYPE_CHECKING:
    from porter.checkpoint import convert_checkpoint
    from porter.doctor.api import run_doctor
    from porter.explanation.api import explain
    from porter.exporting import export_model
    from porter.graph import expose_tensors, insert_node, remove_nodes, replace_node, run_graph, show_graph
    from porter.measure import BenchOptions, benchmark, compare_operations, count_operations
    from porter.migration import migrate
    from porter.project.convert import convert
    from porter.project.scan import scan
    from porter.replay.api import replay_training
    from porter.verify import assert_parity, record_original, verify_onnx, verify_port

__version__ = VERSION
__all__ = [
    "BenchOptions",
    "PorterError",
    "assert_parity",
    "benchmark",
    "compare_operations",
    "convert",
    "convert_checkpoint",
    "count_operations",
    "explain",
    "export_model",
    "expose_tensors",
    "insert_node",
    "migrate",
    "record_original",
    "remove_nodes",
    "replace_node",
    "replay_training",
    "run_doctor",
    "run_graph",
    "scan",
    "show_graph",
    "verify_onnx",
    "verify_port",
]

# Loaded on first use, so that converting code never pays for importing a framework.
_HOMES = {
    "checkpoint": ("convert_checkpoint",),
    "graph": ("expose_tensors", "insert_node", "remove_nodes", "replace_node", "run_graph", "show_graph"),
    "measure": ("BenchOptions", "benchmark", "compare_operations", "count_operations"),
    "project.convert": ("convert",),
    "doctor.api": ("run_doctor",),
    "exporting": ("export_model",),
    "migration": ("migrate",),
    "project.scan": ("scan",),
    "replay.api": ("replay_training",),
    "explanation.api": ("explain",),
    "verify": ("assert_parity", "record_original", "verify_onnx", "verify_port"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"porter.{home}"), name)
    raise AttributeError(f"module 'porter' has no attribute {name!r}")
