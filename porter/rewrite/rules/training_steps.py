"""`loss.backward()` … `optimizer.step()`: `value_and_grad` where the step is proven local, else the tape."""

import ast
import re
from typing import NamedTuple

from porter.analysis.names.regions import block_of, walk
from porter.analysis.training.history import Level
from porter.analysis.training.steps import Step
from porter.analysis.values.import_graph import has_global_tensor, import_facts, imported_paths
from porter.analysis.values.kinds import tags
from porter.findings import Loop
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.port import Port, comments_in

_LOCAL = "the forward pass, the backward pass and the step share one block, and nothing else sees the gradients"
_NEAREST_IMPORTS = 20  # files searched for a forward pass at import time; a package's root imports hundreds


class _Names(NamedTuple):
    forward: str
    gradient: str
    grads: str
    loss: str


def _steps(port: Port) -> list[Step]:
    """The steps to rewrite: all of the file's, or none."""
    if "backward" not in port.module.attributes_by_name:
        return []
    steps = [plan for plan in port.steps.plans.values() if isinstance(plan, Step)]
    return [] if _layout_obstacle(port, steps) else steps


def _layout_obstacle(port: Port, steps: list[Step]) -> str | None:
    if steps and port.skipped.statements:
        return "the file has code that porter is told to skip"
    for step in steps:
        for statement in block_of(port.module, step.step):
            if statement.col_offset != len(port.source.indent(statement.lineno)):
                return f"line {statement.lineno} holds several statements"
        texts = (node for node in walk(step.forward.statements) if isinstance(node, ast.Constant | ast.JoinedStr))
        if not step.loop and (text := next((node for node in texts if node.lineno != node.end_lineno), None)):
            return f"the string at line {text.lineno} cannot be indented"
    return None


def _names(port: Port, step: Step) -> _Names:
    neighbours = [other for other in _steps(port) if other.forward.scope is step.forward.scope]
    suffix = f"_{neighbours.index(step) + 1}" if len(neighbours) > 1 else ""
    taken = port.bound_names | {name.id for name in walk([port.module.tree]) if isinstance(name, ast.Name)}

    def free(name: str) -> str:
        return free(f"{name}_") if name in taken else name

    loss = step.loss.id if isinstance(step.loss, ast.Name) else free("loss")
    return _Names(free(f"forward_fn{suffix}"), free(f"grad_fn{suffix}"), free("grads"), loss)


def hold_back(port: Port, call: ast.Call) -> None:
    """Keep the table away from the calls that a step's rewrite replaces."""
    if not isinstance(port.parents[call], ast.Expr):
        return
    for step in (step for step in _steps(port) if call in step.calls):
        if call in step.clips:
            row, grads = port.row(call.func), _names(port, step).grads
            assert row is not None
            rest = [port.text(argument) for argument in [*call.args[1:], *call.keywords]]
            clipped = port.helper(settings("training")["clipping"][row.name], grads, *rest)
            port.replace(port.parents[call], f"{grads} = {clipped}")
        elif call is step.backward.value:
            port.count(call, "torch.Tensor.backward")
        port.settled.add(call)


def _remove(port: Port, statement: ast.stmt) -> None:
    """Its comment stays."""
    start, end = port.source.line_starts[statement.lineno - 1], port.source.line_starts[statement.end_lineno or 0]
    comment = port.source.text[port.source.span(statement)[1] : end].lstrip(" \t;")
    port.insert_above(statement, *comments_in(port.source.segment(statement)).elements())
    port.edits.replace(start, end, port.source.indent(statement.lineno) + comment if comment.strip() else "")


def _indented(text: str, more: str) -> str:
    return re.sub(r"(?:\A|(?<=[\r\n]))(?=[ \t]*\S)", more, text)


def _further_results(port: Port, step: Step, loss: str) -> list[str]:
    """`has_aux` raises unless there is a tensor or a container among them, so others go into a list."""
    others = [name for name in step.forward.outputs if name != loss]

    def is_accepted(name: str) -> bool:
        bindings = step.forward.scope.bindings.get(name, ())
        found = tags(frozenset(kind for one in bindings for kind in port.inference.binding(port.module, one)))
        return bool(found) and found <= {"tensor", "list", "tuple", "dict"}

    return others if not others or any(map(is_accepted, others)) else [f"[{', '.join(others)}]"]


def _rewrite(port: Port, step: Step) -> None:
    source, newline, names = port.source, port.source.newline, _names(port, step)
    first, last = step.forward.statements[0], step.forward.statements[-1]
    indent = source.indent(first.lineno)
    outer = source.indent(port.first_line(port.parents[first]))
    optimizer = port.atom(step.optimizer)

    _remove(port, step.zero_grad)
    port.replace(step.step, f"{optimizer}({names.grads}, {names.loss})")
    if last is step.backward:
        port.replace(last, f"{names.loss} = {port.text(step.loss)}")
    else:
        _remove(port, step.backward)
    start, end = source.line_starts[first.lineno - 1], source.line_starts[last.end_lineno or 0]
    results = [names.loss, *_further_results(port, step, names.loss)]
    arguments = ", ".join(step.arguments)
    body = port.edits.cut(start, end) + f"{indent}return {', '.join(results)}{newline}"
    options = f"None, {optimizer}.parameters" + ", has_aux=True" * (len(results) > 1)
    head = f"def {names.forward}({arguments}):{newline}"
    tail = f"{names.gradient} = {marked('ms.')}value_and_grad({names.forward}, {options}){newline}"
    values = f"({', '.join(results)})" if len(results) > 1 else names.loss
    call = f"{indent}{values}, {names.grads} = {names.gradient}({arguments}){newline}"

    above = step.loop or first
    gap = newline if source.line(above.lineno - 1).strip()[-1:] not in ("", ":") else ""
    gap = "" if source.line(above.lineno - 1).lstrip().startswith("#") else gap
    if step.loop:
        port.edits.insert(
            source.line_starts[above.lineno - 1], f"{gap}{outer}{head}{body}{newline}{outer}{tail}", first=True
        )
    else:
        deeper = _indented(body, indent.removeprefix(outer) or "    ")
        call = f"{gap}{indent}{head}{deeper}{newline}{indent}{tail}{call}"
    port.edits.replace(start, end, call)


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _computes_on_import(port: Port, statements: list[ast.stmt]) -> bool:
    """Does one of the project's files that these import run a forward pass at once?"""
    imports = [statement for statement in statements if isinstance(statement, ast.Import | ast.ImportFrom)]
    nearest = imported_paths(port.names, port.module, imports)[:_NEAREST_IMPORTS]
    paths = [path for path in nearest if has_global_tensor(port.names, path)]
    return any(
        any(kind.tag == "tensor" for kind in port.inference.binding(file, binding))
        and port.steps.history.of(file, binding.node) is Level.HISTORY
        for file in filter(None, map(port.names.load, paths))
        for bindings in file.scopes.top.bindings.values()
        for binding in bindings
        if isinstance(binding.node, ast.expr)
    )


def _start_tape(port: Port) -> None:
    """Below the imports that open the file, and so before anything that it computes."""
    body = port.module.tree.body
    preamble = int(ast.get_docstring(port.module.tree) is not None)
    preamble += sum(isinstance(statement, ast.ImportFrom) and statement.module == "__future__" for statement in body)
    # A script may have to set its path or the environment before it imports a framework.
    framework = next((s for s in body if _is_import(s) and re.search(r"\btorch", port.source.segment(s))), None)
    at = body.index(framework) if framework else preamble
    while _is_import(body[at]):
        at += 1
    if _computes_on_import(port, body[:at]):
        at = next(i for i in range(at) if _computes_on_import(port, body[i : i + 1]))
    line = (body[at - 1].end_lineno or 0) + 1 if at else port.first_line(body[0])
    call = port.helper("record_gradients") + "  # for the backward passes"
    port.insert_lines(min(line, port.first_line(body[at])), "", ("", call) if at else (call,))


def _imports_tape_late(port: Port) -> bool:
    """A file that is imported after a forward pass would start the tape too late for it."""
    opening = port.module.tree.body
    defining = ast.FunctionDef | ast.ClassDef
    first = next((s for s in opening if not _is_import(s) and not isinstance(s, defining) and _calls(s)), None)
    late = [
        statement
        for statement in port.module.scopes.imports
        if port.module.function(statement) or (first and statement.lineno > first.lineno)
    ]
    files = (import_facts(port.names, path) for path in imported_paths(port.names, port.module, late))
    return any(file.differentiates for file in files)


def _calls(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Call) for node in ast.walk(statement))


def _looks_at_graph(port: Port) -> bool:
    """Off the tape, no result has a `grad_fn` or requires a gradient."""
    used = {use.api for use in port.uses}
    if not used.isdisjoint(settings("training")["sees_tape"]):
        return True
    return "torch.Tensor.requires_grad" in used and any(
        keyword.arg == "requires_grad" and getattr(keyword.value, "value", None) is True
        for call in port.module.scopes.calls
        if not port.inference.classes.around(port.module, call)
        for keyword in call.keywords
    )


def finish_file(port: Port, tree: ast.Module) -> None:
    path, steps = str(port.module.path), _steps(port)
    for step in steps:
        _rewrite(port, step)
        port.loops.append(Loop(path, step.backward.lineno, "value_and_grad", _LOCAL))
    rewritten = {step.backward.lineno for step in steps}
    taped = [use for use in port.uses if use.api in settings("training")["needs_tape"] and use.line not in rewritten]
    if taped:
        plans = port.steps.plans
        obstacle = _layout_obstacle(port, [plan for plan in plans.values() if isinstance(plan, Step)])
        reasons = {call.lineno: plan if isinstance(plan, str) else obstacle for call, plan in plans.items()}
        for line, api in sorted({(use.line, use.api) for use in taped}):
            port.loops.append(Loop(path, line, "tape", reasons.get(line) or f"{api} is handed a finished result"))
    if taped or _looks_at_graph(port) or (port.uses_torch and _imports_tape_late(port)):
        _start_tape(port)


RULES = {ast.Call: hold_back, ast.Module: finish_file}
