"""`loss.backward()` … `optimizer.step()` becomes `ms.value_and_grad` where the step is proven local.

The forward pass moves into a function above the outermost loop. Any other step keeps its shape and runs on the tape.
The report says which form each step got, and why; see [training](../training.md).
"""

import ast
import re
from typing import NamedTuple

from porter.analysis.names.bindings import EACH
from porter.analysis.names.regions import block_of, walk
from porter.analysis.numbers.flow import is_loader
from porter.analysis.storage.variables import bindings_at
from porter.analysis.training.knowledge import knowledge
from porter.analysis.training.steps import Step
from porter.analysis.values import kinds
from porter.findings import Loop
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.compiling import compiles_forward
from porter.rewrite.fitting import comments_in
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.targets import is_for_ascend

_LOCAL = "the forward pass, the backward pass and the step share one block, and nothing else sees the gradients"
_STEP_METHODS = ("zero_grad", "backward", "step")
_KEEPS_LINE_BREAKS = re.compile(r"'''|\"\"\"|\\[\r\n]")


class _StepNames(NamedTuple):
    forward: str
    gradient: str
    grads: str
    loss: str


@rule(
    ast.Call,
    stage=Stage.SPECIAL,
    when=lambda seen: seen.is_api or seen.name in _STEP_METHODS,
    before=["cell_methods", "in_place"],
)
def hold_back(port: Port, call: ast.Call) -> bool:
    """Keep the table away from the calls that a step's rewrite replaces."""
    if not isinstance(port.parents[call], ast.Expr):
        return False
    step = next((step for step in local_steps(port) if call in step.calls), None)
    if step is None:
        return False
    if call in step.clips:
        _clip_gradients(port, call, _names(port, step).grads)
    elif call is step.backward.value:
        port.count(call, "torch.Tensor.backward")
    return True


@rule(ast.Module, stage=Stage.WRAP)
def rewrite_steps(port: Port, tree: ast.Module) -> None:
    path = str(port.module.path)
    steps = local_steps(port)
    for step in steps:
        _rewrite(port, step)
        port.loops.append(Loop(path, step.backward.lineno, "value_and_grad", _LOCAL))
    rewritten = {step.backward.lineno for step in steps}
    backward_passes = {(use.line, use.api) for use in port.uses if use.api in knowledge().needs_tape}
    for line, api in sorted(backward_passes):
        if line not in rewritten:
            port.loops.append(Loop(path, line, "tape", _why_taped(port, line) or f"{api} is handed a finished result"))


def _planned_steps(port: Port) -> list[Step]:
    return [plan for plan in port.steps.plans.values() if isinstance(plan, Step)]


def local_steps(port: Port) -> list[Step]:
    """The steps to rewrite: all of the file's, or none."""
    steps = _planned_steps(port)
    return [] if not steps or _layout_obstacle(port, steps) else steps


def _why_taped(port: Port, line: int) -> str | None:
    for call, plan in port.steps.plans.items():
        if call.lineno == line:
            return plan if isinstance(plan, str) else _layout_obstacle(port, _planned_steps(port))
    return None


def _layout_obstacle(port: Port, steps: list[Step]) -> str | None:
    if port.skipped.statements:
        return "the file has code that porter is told to skip"
    for step in steps:
        for statement in block_of(port.module, step.update):
            if statement.col_offset != len(port.source.indent(statement.lineno)):
                return f"line {statement.lineno} holds several statements"
        changes_depth = _body_indent(port, step) != port.source.indent(step.update.lineno)
        if changes_depth and (string := _string_over_lines(port, step)):
            return f"the string at line {string.lineno} cannot be indented"
    return None


def _string_over_lines(port: Port, step: Step) -> ast.expr | None:
    for node in walk(step.forward.statements):
        if isinstance(node, ast.Constant | ast.JoinedStr) and node.lineno != node.end_lineno:
            if _KEEPS_LINE_BREAKS.search(port.source.segment(node)):
                return node
    return None


def _names(port: Port, step: Step) -> _StepNames:
    neighbours = [other for other in _planned_steps(port) if other.forward.scope is step.forward.scope]
    suffix = f"_{neighbours.index(step) + 1}" if len(neighbours) > 1 else ""
    taken = port.bound_names | {node.id for node in ast.walk(port.module.tree) if isinstance(node, ast.Name)}

    def free(name: str) -> str:
        while name in taken:
            name += "_"
        return name

    loss = step.loss.id if isinstance(step.loss, ast.Name) else free("loss")
    return _StepNames(free(f"forward_fn{suffix}"), free(f"grad_fn{suffix}"), free("grads"), loss)


def _clip_gradients(port: Port, call: ast.Call, grads: str) -> None:
    row = port.row(call.func)
    assert row is not None
    limits = [port.text(argument) for argument in [*call.args[1:], *call.keywords]]
    clipped = port.helper(knowledge().clipping[row.name], grads, *limits)
    port.replace(port.parents[call], f"{grads} = {clipped}")


def _rewrite(port: Port, step: Step) -> None:
    names = _names(port, step)
    first, last = step.forward.statements[0], step.forward.statements[-1]
    optimizer = port.atom(step.optimizer)
    _remove(port, step.zero_grad)
    port.replace(step.update, f"{optimizer}({names.grads}, {names.loss})")
    if last is step.backward:
        port.replace(last, f"{names.loss} = {port.text(step.loss)}")
    else:
        _remove(port, step.backward)

    start, end = port.source.line_starts[first.lineno - 1], port.source.line_starts[last.end_lineno or 0]
    results = [names.loss, *_further_results(port, step, names.loss)]
    has_aux = ", has_aux=True" if len(results) > 1 else ""
    targets = f"({', '.join(results)})" if has_aux else names.loss
    gradient = f"{marked('ms.')}value_and_grad({names.forward}, None, {optimizer}.parameters{has_aux})"

    # The three pieces, by the statement that each stands above. Several may share one.
    pieces = {step.forward_above: "", step.gradient_above: "", first: ""}
    pieces[step.forward_above] += _forward_function(port, step, names.forward, port.edits.cut(start, end), results)
    pieces[step.gradient_above] += _line_beside(port, step.gradient_above, f"{names.gradient} = {gradient}")
    arguments = [port.helper("as_inputs", name) if _holds_batch(port, step, name) else name for name in step.arguments]
    call = f"{names.gradient}({', '.join(arguments)})"
    pieces[first] += _line_beside(port, first, f"{targets}, {names.grads} = {call}")
    port.edits.replace(start, end, pieces.pop(first))
    for loop, text in pieces.items():
        port.edits.insert(port.source.line_starts[loop.lineno - 1], text, first=True)


def _holds_batch(port: Port, step: Step, name: str) -> bool:
    """Is it a loader's whole batch? `value_and_grad` takes the tensors inside a container for constants."""
    uses = [node for node in walk(step.forward.statements) if isinstance(node, ast.Name) and node.id == name]
    bindings = [binding for use in uses for binding in bindings_at(port.module, use)]
    if is_for_ascend(port) or not any(EACH in binding.path and is_loader(binding.node) for binding in bindings):
        return False
    return any(_takes_apart(port.parents[use], use) for use in uses)


def _takes_apart(user: ast.AST, batch: ast.Name) -> bool:
    match user:
        case ast.Subscript(whole, ast.Constant()):
            return whole is batch
        case ast.Attribute(_, name):
            return name not in settings("tensor")["members"] and name not in ("shape", "data", "device", "dtype")
        case ast.Assign([ast.Tuple()]) | ast.Starred() | ast.keyword(arg=None):
            return True
    return False


def _line_beside(port: Port, statement: ast.stmt, code: str) -> str:
    return port.source.indent(statement.lineno) + code + port.source.newline


def _forward_function(port: Port, step: Step, name: str, statements: str, results: list[str]) -> str:
    newline = port.source.newline
    old_indent, new_indent = port.source.indent(step.update.lineno), _body_indent(port, step)
    head = _line_beside(port, step.forward_above, f"def {name}({', '.join(step.arguments)}):")
    if compiles_forward(port, step):
        head = _line_beside(port, step.forward_above, f"@{marked('ms_compat.')}jit") + head
    body = re.sub(rf"(?:\A|(?<=[\r\n])){old_indent}(?=[ \t]*\S)", new_indent, statements)
    ending = f"{new_indent}return {', '.join(results)}{newline}"
    line_above = port.source.line(step.forward_above.lineno - 1).strip()
    follows_code = line_above and not line_above.endswith(":") and not line_above.startswith("#")
    return (newline if follows_code else "") + head + body + ending + newline


def _body_indent(port: Port, step: Step) -> str:
    """One level below the forward function's `def`, by as much as the file indents there."""
    source, above = port.source, step.forward_above
    if isinstance(above, ast.For | ast.While):
        return source.indent(above.body[0].lineno)
    indent = source.indent(above.lineno)
    level = indent.removeprefix(source.indent(port.first_line(port.parents[above])))
    return indent + (level or "    ")


def _remove(port: Port, statement: ast.stmt) -> None:
    """Its comments stay."""
    source = port.source
    start, end = source.line_starts[statement.lineno - 1], source.line_starts[statement.end_lineno or 0]
    comment = source.text[source.span(statement)[1] : end].lstrip(" \t;")
    port.insert_above(statement, *comments_in(source.segment(statement)).elements())
    port.edits.replace(start, end, source.indent(statement.lineno) + comment if comment.strip() else "")


def _further_results(port: Port, step: Step, loss: str) -> list[str]:
    """`has_aux` raises unless there is a tensor or a container among them, so others go into a list."""
    others = [name for name in step.forward.outputs if name != loss]
    for name in others:
        bindings = step.forward.scope.bindings.get(name, ())
        value = kinds.union(port.inference.binding(port.module, binding) for binding in bindings)
        if value.surely(kinds.Tensor, kinds.Sequence, kinds.Dict):
            return others
    return [f"[{', '.join(others)}]"] if others else []
