"""Looking into ONNX models and TensorFlow GraphDefs, and editing them. Needs the `graphs` extra."""

from porter.graph.api import expose_tensors, insert_node, remove_nodes, replace_node, run_graph, show_graph
from porter.graph.records import GraphEdit, GraphView

__all__ = [
    "GraphEdit",
    "GraphView",
    "expose_tensors",
    "insert_node",
    "remove_nodes",
    "replace_node",
    "run_graph",
    "show_graph",
]
