"""With `--jit`, each call of a whole model in a loop or a function goes through `ms_compat.jit`.

A call that cannot become a graph is marked with the line that prevents it; see [jit](../jit.md).
"""

import ast
from dataclasses import replace

from porter.analysis.training.graphs import GraphCalls
from porter.findings import Loop, Reason
from porter.rewrite.compiling import compiles_forward, wants_graphs
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.training_steps import local_steps


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: not seen.external)
def compile_model_call(port: Port, call: ast.Call) -> None:
    if not wants_graphs(port):
        return
    graphs = GraphCalls(port.steps.program)
    if not graphs.is_model_call(port.module, call) or _is_in_compiled_step(port, call):
        return
    if obstacle := graphs.obstacle_of_call(port.module, call):
        port.mark(call, Reason.STAYS_EAGER, f"`{ast.unparse(call.func)}` stays eager: {obstacle}")
    else:
        port.replace(call.func, port.helper("jit", port.text(call.func)))


def _is_in_compiled_step(port: Port, node: ast.AST) -> bool:
    return any(node in step.forward.nodes and compiles_forward(port, step) for step in local_steps(port))


@rule(ast.Module, stage=Stage.WRAP, after=["training_steps"])
def account_for_steps(port: Port, tree: ast.Module) -> None:
    if wants_graphs(port):
        port.loops[:] = [_with_outcome(port, loop) for loop in port.loops]


def _with_outcome(port: Port, loop: Loop) -> Loop:
    if any(step.backward.lineno == loop.line and compiles_forward(port, step) for step in local_steps(port)):
        return replace(loop, compiled=True)
    graphs = GraphCalls(port.steps.program)
    backward = [call for call in port.module.scopes.calls if call.lineno == loop.line]
    obstacles = [graphs.obstacle_of_call(file, call) for file, call in graphs.feeds(backward)]
    if not obstacles:
        obstacles.append("porter finds no call of a model that leads to this loss; wrap that in `ms_compat.jit`")
        port.mark(backward[0], Reason.STAYS_EAGER, f"this step stays eager: {obstacles[0]}")
    return replace(loop, compiled=not all(obstacles), why_eager=next(filter(None, obstacles), ""))
