"""What the rules that compile share."""

from porter.analysis.training.graphs import GraphCalls
from porter.analysis.training.steps import Step
from porter.rewrite.port import Port


def wants_graphs(port: Port) -> bool:
    """A library that is ported along is compiled from the project's calls."""
    project = port.names.project
    return project.jit and port.uses_torch and port.module.path.parts[0] not in project.ported_along


def compiles_forward(port: Port, step: Step) -> bool:
    """Is the step's whole forward function, with the loss, one graph?"""
    return wants_graphs(port) and not GraphCalls(port.steps.program).obstacle_in(port.module, step.forward.statements)
