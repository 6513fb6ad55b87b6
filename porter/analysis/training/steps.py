"""Which training steps can be written with `value_and_grad`. Whatever is not proven here stays on the tape."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from porter.analysis.names.bindings import Function, Origin
from porter.analysis.names.modules import Module
from porter.analysis.names.regions import Region, block_of, walk
from porter.analysis.source.syntax import last_name
from porter.analysis.training.history import History, Level
from porter.analysis.training.program import Program
from porter.analysis.values.kinds import tags
from porter.analysis.values.receivers import Receiver, Receivers
from porter.mapping import settings

_EXITS = (ast.Return, ast.Break, ast.Continue, ast.Yield, ast.YieldFrom)


class NotLocal(Exception):
    """The message says why a step stays on the tape."""


@dataclass
class Step:
    """`forward` ends with `backward` itself where the loss has no name."""

    forward: Region
    loss: ast.expr
    zero_grad: ast.Expr
    backward: ast.Expr
    clips: list[ast.Call]
    step: ast.Expr
    optimizer: ast.expr
    arguments: list[str]
    loop: ast.For | ast.While | None  # the forward function can be defined above it

    @property
    def calls(self) -> list[ast.expr]:
        return [self.zero_grad.value, self.backward.value, *self.clips, self.step.value]


def _receiver(statement: ast.AST, method: str) -> ast.expr | None:
    """The `x` of a statement that is just `x.method()`."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(value, name), [], keywords)) if name == method:
            return value if [ast.unparse(keyword) for keyword in keywords] in ([], ["set_to_none=True"]) else None
    return None


def is_optimizer_row(name: object) -> bool:
    return isinstance(name, str) and name.rpartition(".")[0] == "torch.optim"


def runs_a_step(module: Module) -> bool:
    """A file need not import torch to call `loss.backward()`."""
    calls = (module.call_of(node) for node in module.attributes_by_name.get("backward", ()))
    has_optimizer = "zero_grad" in module.attributes_by_name
    found = any(call and not call.args and (has_optimizer or "loss" in ast.unparse(call).lower()) for call in calls)
    return found and not any("backward" in scope.bindings for scope in module.scopes.of.values())


class Steps:
    def __init__(self, receivers: Receivers) -> None:
        self.receivers = receivers
        self.inference = receivers.inference
        self.names = receivers.inference.names
        self.module = receivers.module

    @cached_property
    def program(self) -> Program:
        return Program(self.inference, self.module)

    @cached_property
    def history(self) -> History:
        return History(self.program)

    @cached_property
    def backward_calls(self) -> list[ast.Call]:
        found = []
        for node in self.module.attributes_by_name.get("backward", ()):
            call = self.module.call_of(node)
            if call and not self.names.api(self.module, node):
                if self.receivers.of(node) in (Receiver.TENSOR, Receiver.EITHER):
                    found.append(call)
        return sorted(found, key=lambda call: call.lineno)

    @cached_property
    def plans(self) -> dict[ast.Call, Step | str]:
        """For each `backward` call its step, or why it stays on the tape. A file's steps all get the same form,
        since the tape leaves gradients behind that another step may count on."""
        plans: dict[ast.Call, Step | str] = {}
        for call in self.backward_calls:
            try:
                plans[call] = self._plan(call)
            except NotLocal as reason:
                plans[call] = str(reason)
            except RecursionError:
                plans[call] = "its values depend on too long a chain of others"
        steps = [plan for plan in plans.values() if isinstance(plan, Step)]
        taped = [call for call, plan in plans.items() if isinstance(plan, str)]
        why = f"the step at line {taped[0].lineno} needs the tape" if taped else steps and self._observer(steps)
        return {call: why if why and isinstance(plan, Step) else plan for call, plan in plans.items()}

    def _place(self, file: Module, node: ast.AST) -> str:
        return f"line {vars(node)['lineno']}" + (f" of {file.path}" if file is not self.module else "")

    def _observer(self, steps: list[Step]) -> str | None:
        """Anything beside the steps that reads or changes gradients."""
        planned = {call for step in steps for call in step.calls}
        for name in settings("training")["observers"]:
            for file, node in [*self.program.attributes(name), *self.program.calls[name]]:
                is_import = not isinstance(node, ast.Call) or self.names.api(file, node.func)
                if is_import and (file.call_of(node) or node) not in planned:
                    return f"{self._place(file, node)} uses `{name}`"
        for file in self.program.files:
            for statement in file.scopes.imports:
                if renamed := [a for a in statement.names if a.asname and a.name in settings("training")["observers"]]:
                    return f"{self._place(file, statement)} imports `{renamed[0].name}`"
            if leaf := next(self._plain_leaves(file), None):
                return f"{self._place(file, leaf)} asks for the gradient of a tensor that is no parameter"
        for file, call in self.program.calls["step"]:
            if (
                call not in planned
                and isinstance(call.func, ast.Attribute)
                and self._may_optimize(file, call.func.value)
            ):
                return f"{self._place(file, call)} takes another optimizer step"
        return None

    def _may_optimize(self, file: Module, node: ast.expr) -> bool:
        known = [kind for kind in self.inference.kinds(file, node) if kind.tag not in ("unknown", "none")]
        return any(is_optimizer_row(kind.ref) for kind in known) or (not known and "opt" in last_name(node).lower())

    def _plain_leaves(self, file: Module) -> Iterator[ast.AST]:
        def is_plain(node: ast.AST, flag: ast.AST | None) -> bool:
            known = [kind for kind in self.inference.kinds(file, node) if kind.tag != "unknown"]
            is_trainable = known and all(kind.tag == "module" or kind.ref == "parameter" for kind in known)
            return not is_trainable and not (isinstance(flag, ast.Constant) and not flag.value)

        for call in file.scopes.calls:
            flags = [keyword.value for keyword in call.keywords if keyword.arg == "requires_grad"]
            if isinstance(call.func, ast.Attribute) and call.func.attr == "requires_grad_":
                yield from [call] * is_plain(call.func.value, next(iter(call.args + flags), None))
            elif flags:
                yield from [call] * is_plain(file.call_taking(call) or call, flags[0])
        for node in file.attributes_by_name.get("requires_grad", ()):
            if isinstance(node.ctx, ast.Store) and is_plain(node.value, getattr(file.parents[node], "value", None)):
                yield node

    def _plan(self, call: ast.Call) -> Step:
        statement = self.module.parents[call]
        loss = _receiver(statement, "backward")
        if loss is None or not isinstance(statement, ast.Expr):
            raise NotLocal("`backward` has arguments, or is no statement of its own")
        block = block_of(self.module, statement)
        at = block.index(statement)
        step, optimizer = self._optimizer_step(block[at + 1 :])
        between = block[at + 1 : block.index(step)]
        clips = self._clips(between, optimizer)
        zero_grad = self._zero_grad(block, at, step, optimizer)
        self._check_surroundings(statement, loss, optimizer, block[at + 1 : max(map(block.index, (step, zero_grad)))])
        forward = self._forward(block[: at + 1], loss, zero_grad)
        arguments = self._arguments(forward)
        self._check_reached_code(forward, arguments)
        return Step(forward, loss, zero_grad, statement, clips, step, optimizer, arguments, self._loop(step, optimizer))

    def _optimizer_step(self, after: list[ast.stmt]) -> tuple[ast.Expr, ast.expr]:
        for statement in after:
            if isinstance(statement, ast.Expr) and (optimizer := _receiver(statement, "step")):
                if not self._may_optimize(self.module, optimizer) and not self._builders_of(optimizer):
                    continue
                if not self._builders_of(optimizer):
                    raise NotLocal(f"`{ast.unparse(optimizer)}` is not known to be one of torch.optim's optimizers")
                return statement, optimizer
        raise NotLocal("no plain `optimizer.step()` follows in the same block")

    def _builders_of(self, optimizer: ast.expr) -> list[tuple[Module, ast.Call]]:
        """Empty unless all of them give a stock optimizer."""
        builders = self.program.builders(self.module, optimizer) or []
        made = [kind for file, call in builders for kind in self.inference.kinds(file, call)]
        return builders if made and all(is_optimizer_row(kind.ref) for kind in made) else []

    def _is_optimized_whole(self, model: ast.expr, optimizer: ast.expr) -> bool:
        """Was the optimizer built from this very model's `parameters()`, with no layer replaced since?"""
        match self._builders_of(optimizer):
            case [(file, ast.Call(_, [ast.Call(ast.Attribute(source, "parameters"), [], []), *_]) as built)]:
                builders = self.program.builders(file, source)
                later = (n for n in file.scopes.attributes if isinstance(n.ctx, ast.Store) and n.lineno > built.lineno)
                is_changed = any("module" in tags(self.inference.kinds(file, node.value)) for node in later)
                is_same = builders is not None and builders == self.program.builders(self.module, model)
                return is_same and len(builders or ()) == 1 and not is_changed
        return False

    def _clips(self, between: list[ast.stmt], optimizer: ast.expr) -> list[ast.Call]:
        clips = []
        for call in (node for node in walk(between) if isinstance(node, ast.Call)):
            row = self.inference.table.get(self.names.api(self.module, call.func) or "")
            if row and row.name in settings("training")["clipping"]:
                match self.module.parents[call], call.args:
                    case ast.Expr(), [ast.Call(ast.Attribute(model, "parameters"), [], []), *_]:
                        if not self._is_optimized_whole(model, optimizer):
                            raise NotLocal(f"line {call.lineno} may clip other parameters than the optimizer's")
                        clips.append(call)
                    case _:
                        raise NotLocal(f"line {call.lineno} keeps the gradients' norm, or clips only some of them")
        return clips

    def _zero_grad(self, block: list[ast.stmt], at: int, step: ast.stmt, optimizer: ast.expr) -> ast.Expr:
        is_alone = len(self.backward_calls) == 1  # else another step may have left gradients before the first pass
        for statement in [*reversed(block[:at]), *(block[block.index(step) :] if is_alone else ())]:
            if isinstance(statement, ast.Expr) and (cleared := _receiver(statement, "zero_grad")):
                if ast.dump(cleared) == ast.dump(optimizer) or self._is_optimized_whole(cleared, optimizer):
                    return statement
        raise NotLocal("the optimizer's gradients are not cleared in every pass, so they may add up")

    def _check_surroundings(
        self, backward: ast.stmt, loss: ast.expr, optimizer: ast.expr, rest: list[ast.stmt]
    ) -> None:
        """`rest` runs between the backward pass and the last statement of the step."""
        block = block_of(self.module, backward)
        if sum(self.module.parents[call] in set(walk(block)) for call in self.backward_calls) > 1:
            raise NotLocal("several backward passes share the block")
        outers = list(self.module.ancestors(backward))
        inside = outers[: next((i for i, outer in enumerate(outers) if isinstance(outer, Function)), None)]
        loops = [index for index, outer in enumerate(inside) if isinstance(outer, ast.For | ast.While)]
        if any(isinstance(outer, ast.ClassDef) for outer in inside) or not (loops or len(inside) < len(outers)):
            raise NotLocal("it is in no loop or function")
        if any(isinstance(outer, ast.Try) for outer in inside[: loops[0] if loops else None]):
            raise NotLocal("it goes on after an error, which value_and_grad does not clean up after")
        held = {node.id for node in walk([loss, optimizer]) if isinstance(node, ast.Name)}
        for node in walk(rest):
            is_rebound = isinstance(node, ast.Name) and node.id in held and not isinstance(node.ctx, ast.Load)
            is_after_step = any(_receiver(s, "step") and s.lineno < getattr(node, "lineno", 0) for s in rest)
            if isinstance(node, _EXITS) or (is_rebound and not is_after_step) or last_name(node) == "zero_grad":
                raise NotLocal(f"line {vars(node)['lineno']} may come between the backward pass and its step")

    def _forward(self, statements: list[ast.stmt], loss: ast.expr, zero_grad: ast.stmt) -> Region:
        """The shortest run of statements, ending with the loss, that takes in nothing computed from a parameter."""
        end = len(statements)
        if isinstance(loss, ast.Name):
            end -= 1
            while end and self._only_looks(statements[end - 1], loss.id):
                end -= 1
            if not end or loss.id not in Region(self.module, statements[:end]).assigned:
                raise NotLocal(f"`{loss.id}` is computed outside the block")
        for start in reversed(range(end)):
            region = Region(self.module, statements[start:end])
            outside = [name for name in region.inputs if self.history.of(self.module, name) is Level.HISTORY]
            gives_loss = not isinstance(loss, ast.Name) or loss.id in region.assigned
            if gives_loss and not outside:
                if obstacle := region.obstacle():
                    raise NotLocal(obstacle)
                return region
        raise NotLocal(f"`{outside[0].id}` may have been computed from a parameter before the step")

    def _only_looks(self, statement: ast.stmt, loss: str) -> bool:
        """Can it run after the gradients are computed?"""
        return not any(
            (isinstance(node, ast.Name) and node.id == loss and not isinstance(node.ctx, ast.Load))
            or (isinstance(node, ast.Subscript) and self._writes_tensor(node))
            or (isinstance(node, ast.Attribute) and node.attr.endswith(("_", "_hook")))
            for node in ast.walk(statement)
        )

    def _writes_tensor(self, node: ast.Subscript) -> bool:
        is_container = tags(self.inference.kinds(self.module, node.value)) <= {"dict", "list", "array"}
        return isinstance(node.ctx, ast.Store) and not is_container

    def _arguments(self, forward: Region) -> list[str]:
        """The batch, and whatever the function both reads and assigns. It sees the rest from where it is defined."""
        holder = self.module.parents[forward.statements[0]]
        bound = forward.bound_before(forward.statements[0])
        found = []
        for name in forward.inputs:
            is_batch = any(holder in self.module.ancestors(b.node) for _, b in self.program.bindings(self.module, name))
            is_batch = is_batch and not isinstance(holder, Function)
            is_data = is_batch and name.id in bound and self.history.of(self.module, name) is Level.DATA
            if name.id in forward.assigned or (is_data and self.module.call_of(name) is None):
                found.append(name.id)
        return list(dict.fromkeys(found))

    def _check_reached_code(self, forward: Region, arguments: list[str]) -> None:
        """The model and the functions that the step calls must not read an earlier result either."""
        for file, node in self.program.reached(self.module, forward.statements):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                if not self.names.target(file, node) and self.history.of_stored(file, node) is Level.HISTORY:
                    raise NotLocal(f"`.{node.attr}` at {self._place(file, node)} may hold an earlier result")
            if isinstance(node, ast.Name | ast.Attribute) and node not in forward.nodes and file.function(node):
                homes = [binding.scope.node for _, binding in self.program.bindings(file, node)]
                is_outer = any(isinstance(h, ast.Module | Function) and h is not file.function(node) for h in homes)
                if is_outer and self.history.of(file, node) is Level.HISTORY:
                    raise NotLocal(f"`{last_name(node)}` at {self._place(file, node)} may hold an earlier result")
            if isinstance(node, ast.Name) and self._is_written(file, node):
                origins = {binding.origin for _, binding in self.program.bindings(file, node)}
                if node.id in arguments if node in forward.nodes else Origin.PARAMETER in origins:
                    raise NotLocal(f"{self._place(file, node)} may change an input, which value_and_grad forbids")

    def _is_written(self, file: Module, name: ast.Name) -> bool:
        outer = file.parents[name]
        is_written = (
            (isinstance(outer, ast.AugAssign) and outer.target is name)
            or (isinstance(outer, ast.Subscript) and outer.value is name and isinstance(outer.ctx, ast.Store))
            or (
                isinstance(outer, ast.Attribute)
                and outer.attr in settings("tensor")["members"]
                and outer.attr[-1] == "_"
            )
        )
        known = [kind for kind in self.inference.kinds(file, name) if kind.tag != "unknown"] if is_written else None
        return known is not None and (not known or any(k.tag == "tensor" and k.ref != "parameter" for k in known))

    def _loop(self, step: ast.stmt, optimizer: ast.expr) -> ast.For | ast.While | None:
        loop = self.module.parents[step]
        if not isinstance(loop, ast.For | ast.While) or step not in loop.body:
            return None
        here = self.module.function(loop)
        for node in ast.walk(optimizer):  # the optimizer must be the same in every pass
            places = [(file, binding.node) for file, binding in self.program.bindings(self.module, node)]
            places += self.program.stored(self.module, node) if isinstance(node, ast.Attribute) else []
            for file, value in places:
                owner = file.function(value)
                is_set_up = owner in (None, here) or getattr(owner, "name", "") == "__init__"
                if loop in file.ancestors(value) or not (is_set_up or owner in list(self.module.ancestors(loop))):
                    return None
        return loop
