"""Which training steps can be written with `value_and_grad`. Whatever is not proven here stays on the tape."""

import ast
from dataclasses import dataclass
from functools import cached_property

from porter.analysis.names.modules import Module
from porter.analysis.names.regions import Region, block_of, walk
from porter.analysis.source.syntax import last_name
from porter.analysis.training.forward import ForwardPasses, NotLocal
from porter.analysis.training.history import History
from porter.analysis.training.knowledge import knowledge
from porter.analysis.training.observers import observers
from porter.analysis.training.optimizers import may_be_optimizer, model_of_parameters, optimizes_whole, stock_builders
from porter.analysis.training.placement import LoopNode, blocks_around, loop_with_one_optimizer, loops_around
from porter.analysis.training.program import ImportedFiles
from porter.analysis.values.receivers import Receiver, Receivers

_EXITS = (ast.Return, ast.Break, ast.Continue, ast.Yield, ast.YieldFrom)


@dataclass
class Step:
    forward: Region  # it ends with `backward` itself where the loss has no name
    arguments: list[str]
    loss: ast.expr
    optimizer: ast.expr
    zero_grad: ast.Expr
    backward: ast.Expr
    clips: list[ast.Call]
    update: ast.Expr  # `optimizer.step()`
    forward_above: ast.stmt  # the statement above which the forward function is defined
    gradient_above: ast.stmt  # and `value_and_grad` is called

    @property
    def calls(self) -> list[ast.expr]:
        return [self.zero_grad.value, self.backward.value, *self.clips, self.update.value]


def _receiver(statement: ast.AST, method: str) -> ast.expr | None:
    """The `x` of a statement that is just `x.method()`."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(receiver, name), [], keywords)) if name == method:
            if all(ast.unparse(keyword) == "set_to_none=True" for keyword in keywords):  # which is the default
                return receiver
    return None


def runs_a_step(module: Module) -> bool:
    """A file need not import torch to call `loss.backward()`."""
    calls = map(module.call_of, module.attributes_by_name.get("backward", ()))
    plain_calls = [call for call in calls if call and not call.args]
    if not plain_calls or any("backward" in scope.bindings for scope in module.scopes.of.values()):
        return False
    return "zero_grad" in module.attributes_by_name or any("loss" in ast.unparse(call).lower() for call in plain_calls)


class Steps:
    def __init__(self, receivers: Receivers) -> None:
        self._receivers = receivers
        self.names = receivers.inference.names
        self.module = receivers.module

    @cached_property
    def program(self) -> ImportedFiles:
        return ImportedFiles(self._receivers.inference, self.module)

    @cached_property
    def history(self) -> History:
        return History(self.program)

    @cached_property
    def _backward_calls(self) -> list[ast.Call]:
        found = []
        for node in self.module.attributes_by_name.get("backward", ()):
            call = self.module.call_of(node)
            if call and not self.names.api(self.module, node):
                if self._receivers.of(node) in (Receiver.TENSOR, Receiver.EITHER):
                    found.append(call)
        return sorted(found, key=lambda call: call.lineno)

    @cached_property
    def plans(self) -> dict[ast.Call, Step | str]:
        """For each `backward` call its step, or why it stays on the tape.

        A file's steps all get the same form, since the tape leaves gradients behind that another step may count on.
        """
        plans = {call: self._plan_or_reason(call) for call in self._backward_calls}
        local = {call: plan for call, plan in plans.items() if isinstance(plan, Step)}
        if not local:
            return plans
        if taped := [call for call in plans if call not in local]:
            return plans | dict.fromkeys(local, f"the step at line {taped[0].lineno} needs the tape")
        planned = {call for step in local.values() for call in step.calls}
        if observer := next(observers(self.program, planned), None):
            return dict.fromkeys(plans, observer)
        return plans

    def _plan_or_reason(self, call: ast.Call) -> Step | str:
        try:
            return self._plan(call)
        except NotLocal as reason:
            return str(reason)
        except RecursionError:
            return "its values depend on too long a chain of others"

    def _plan(self, call: ast.Call) -> Step:
        backward = self.module.parents[call]
        loss = _receiver(backward, "backward")
        if loss is None or not isinstance(backward, ast.Expr):
            raise NotLocal("`backward` has arguments, or is no statement of its own")
        block = block_of(self.module, backward)
        after_backward = block.index(backward) + 1
        update, optimizer = self._find_update(block[after_backward:])
        clips = self._find_clips(block[after_backward : block.index(update)], optimizer)
        zero_grad = self._find_zero_grad(block[:after_backward], block[block.index(update) :], optimizer)
        self._check_surroundings(backward)
        end_of_step = max(block.index(update), block.index(zero_grad))
        _check_uninterrupted(block[after_backward:end_of_step], update, [loss, optimizer])

        passes = ForwardPasses(self.program, self.history)
        forward = passes.region(block[:after_backward], loss)
        arguments = passes.arguments(forward)
        passes.check_reached_code(forward, arguments)

        first = forward.statements[0]
        loops = loops_around(self.module, first)
        return Step(
            forward,
            arguments,
            loss,
            optimizer,
            zero_grad,
            backward,
            clips,
            update,
            forward_above=loops[-1] if loops else first,
            gradient_above=loop_with_one_optimizer(self.program, update, optimizer) or first,
        )

    def _find_update(self, after_backward: list[ast.stmt]) -> tuple[ast.Expr, ast.expr]:
        """The `optimizer.step()`, and the optimizer. A scheduler has a `step` too."""
        for statement in after_backward:
            if isinstance(statement, ast.Expr) and (receiver := _receiver(statement, "step")):
                if stock_builders(self.program, receiver):
                    return statement, receiver
                if may_be_optimizer(self.program, self.module, receiver):
                    raise NotLocal(f"`{ast.unparse(receiver)}` is not known to be one of torch.optim's optimizers")
        raise NotLocal("no plain `optimizer.step()` follows in the same block")

    def _find_clips(self, statements: list[ast.stmt], optimizer: ast.expr) -> list[ast.Call]:
        clips = [node for node in walk(statements) if isinstance(node, ast.Call) and self._is_clipping(node)]
        for call in clips:
            model = model_of_parameters(call)
            if model is None or not isinstance(self.module.parents[call], ast.Expr):
                raise NotLocal(f"line {call.lineno} keeps the gradients' norm, or clips only some of them")
            if not optimizes_whole(self.program, optimizer, model):
                raise NotLocal(f"line {call.lineno} may clip other parameters than the optimizer's")
        return clips

    def _is_clipping(self, call: ast.Call) -> bool:
        row = self.names.table.get(self.names.api(self.module, call.func) or "")
        return row is not None and row.name in knowledge().clipping

    def _find_zero_grad(self, before: list[ast.stmt], after: list[ast.stmt], optimizer: ast.expr) -> ast.Expr:
        candidates = before[::-1]
        if len(self._backward_calls) == 1:  # else another step may have left gradients before the first pass
            candidates += after
        for statement in candidates:
            if isinstance(statement, ast.Expr) and (cleared := _receiver(statement, "zero_grad")):
                if ast.dump(cleared) == ast.dump(optimizer) or optimizes_whole(self.program, optimizer, cleared):
                    return statement
        raise NotLocal("the optimizer's gradients are not cleared in every pass, so they may add up")

    def _check_surroundings(self, backward: ast.stmt) -> None:
        in_block = set(walk(block_of(self.module, backward)))
        if sum(call in in_block for call in self._backward_calls) > 1:
            raise NotLocal("several backward passes share the block")
        around = list(blocks_around(self.module, backward))
        is_repeatable = loops_around(self.module, backward) or self.module.function(backward)
        if not is_repeatable or any(isinstance(outer, ast.ClassDef) for outer in around):
            raise NotLocal("it is in no loop or function")
        for outer in around:
            if isinstance(outer, LoopNode):
                return
            if isinstance(outer, ast.Try):
                raise NotLocal("it goes on after an error, which value_and_grad does not clean up after")


def _check_uninterrupted(statements: list[ast.stmt], update: ast.stmt, needed: list[ast.expr]) -> None:
    """`statements` run between the backward pass and the end of the step. The update still reads what is `needed`."""
    names = {node.id for node in walk(needed) if isinstance(node, ast.Name)}
    for statement in statements:
        if statement is update:
            names = set()
        for node in ast.walk(statement):
            is_rebound = isinstance(node, ast.Name) and node.id in names and not isinstance(node.ctx, ast.Load)
            if is_rebound or isinstance(node, _EXITS) or last_name(node) == "zero_grad":
                raise NotLocal(f"line {vars(node)['lineno']} may come between the backward pass and its step")
