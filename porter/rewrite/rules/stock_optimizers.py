"""An optimizer and its scheduler are MindSpore's own where those take the very same steps.

That needs a script with one `value_and_grad` step whose forward pass has no branch, no weight decay and nothing frozen,
and that only steps the two. `mappings/settings/stock_optimizers.toml` lists the classes and their options.
"""

import ast

from porter.analysis.names.mentions import Sign
from porter.analysis.training.optimizers import model_of_parameters, stock_builders
from porter.analysis.training.plain_steps import replaces_a_layer, runs_straight, uses_of_object
from porter.analysis.training.process import ProcessFiles
from porter.analysis.training.steps import Step
from porter.analysis.values import kinds
from porter.mapping import settings
from porter.mapping.binding import parse_signature
from porter.mapping.code import marked
from porter.mapping.conditions import decide, parse_condition
from porter.rewrite.arguments import call_arguments
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.training_steps import local_steps

_CHANGING_PRECISION = ("double", "half", "bfloat16", "float64", "float16", "autocast")


@rule(ast.Module, stage=Stage.WRAP, after=["training_steps"])
def port_optimizer(port: Port, tree: ast.Module) -> None:
    steps = local_steps(port)
    if len(steps) != 1 or port.names.project.jit:
        return
    (step,) = steps
    built = _plain_optimizer(port, step)
    schedulers = _schedulers_of(port, step, built) if built else None
    if built is None or schedulers is None or not _trains_the_same_parameters(port, step):
        return
    for call in (built, *schedulers):
        _make_stock(port, call)
    # The stock optimizer takes the gradients alone.
    call_with_loss = port.text(step.update)
    port.replace(step.update, call_with_loss.rpartition(",")[0] + ")")


def _plain_optimizer(port: Port, step: Step) -> ast.Call | None:
    """The call that builds it, from all the parameters of one model of the project's."""
    match stock_builders(port.steps.program, step.optimizer):
        case [(port.module, built)] if _has_stock_class(port, built, "optimizers"):
            model = model_of_parameters(built)
            return built if model and port.kinds(model).surely(kinds.OwnLayer, kinds.StockLayer) else None
    return None


def _has_stock_class(port: Port, call: ast.Call, topic: str) -> bool:
    row = port.row(call.func)
    known = settings("stock_optimizers")[topic].get(row.name) if row else None
    arguments = parse_signature(row.signature or "").bind(call_arguments(port, call)) if row and known else None
    if known is None or arguments is None:
        return False
    has_other_options = any(one.given and name not in known["takes"] for name, one in arguments.items())
    return not has_other_options and bool(decide(parse_condition(known["when"]), arguments))


def _schedulers_of(port: Port, step: Step, built: ast.Call) -> list[ast.Call] | None:
    """None if the program does more with the optimizer, or with one of these, than to step it."""
    schedulers = []
    for use in uses_of_object(port.steps.program, built):
        taker = port.module.call_taking(use)
        if taker and _has_stock_class(port, taker, "schedulers") and _is_only_stepped(port, taker):
            schedulers.append(taker)
        elif port.module.statement(use) not in (step.update, step.zero_grad):
            return None
    return schedulers


def _is_only_stepped(port: Port, scheduler: ast.Call) -> bool:
    for use in uses_of_object(port.steps.program, scheduler):
        match port.module.statement(use):
            case ast.Expr(ast.Call(ast.Attribute(receiver, "step"), [], [])) if receiver is use:
                continue
        return False
    return True


def _trains_the_same_parameters(port: Port, step: Step) -> bool:
    """A parameter that the loss never uses gets zeros, which leave it alone. One that it sometimes uses would not."""
    process = ProcessFiles(port.names, port.module)
    if process.files is None or process.shows(Sign.FREEZING) or process.shows(Sign.SWAPPED_MEMORY):
        return False
    if not port.module.attributes_by_name.keys().isdisjoint(_CHANGING_PRECISION):
        return False
    return runs_straight(port.steps.program, step) and not replaces_a_layer(port.steps.program)


def _make_stock(port: Port, call: ast.Call) -> None:
    row = port.row(call.func)
    assert row is not None
    stock = marked("ms.experimental.") + row.name.removeprefix("torch.")
    port.replace(call, port.text(call).replace(marked(f"ms_compat.{row.helper}"), stock, 1))
