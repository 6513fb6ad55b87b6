"""A data set derives from MindSpore's own `Dataset`, and an annotation or a type test names its own `DataLoader`.

The helper stays as a base where the class has a second one, or where the project may join data sets with `+`.

A loader is MindSpore's own too where it has a `collate_fn`, or its items are known to hold no NumPy scalar, whose
dtype the stock `collate_fn` changes. If it draws and the program seeds, it gets the generator that `manual_seed` seeds.
One whose batches may go onto the tape stays the helper, which marks them as inputs.
"""

import ast

from porter.analysis.names.mentions import Mention, Sign
from porter.analysis.names.modules import Module
from porter.analysis.training.process import ProcessFiles
from porter.analysis.values import kinds
from porter.analysis.values.calls import returned_kinds
from porter.mapping import settings
from porter.mapping.binding import Argument, parse_signature
from porter.mapping.code import BIT_OR, TERNARY, marked
from porter.mapping.conditions import decide, parse_condition
from porter.mapping.template import Item
from porter.rewrite.arguments import call_arguments
from porter.rewrite.calls import passed_on
from porter.rewrite.layout import arranged
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule
from porter.rewrite.rules.training_steps import local_steps
from porter.rewrite.targets import is_for_ascend
from porter.rewrite.usage import is_in_annotation, is_in_type_alias, is_only_a_type

_DATA = "torch.utils.data."
_BASES = ("Dataset", "IterableDataset")
_TYPES = (
    *_BASES,
    "DataLoader",
    "RandomSampler",
    "DistributedSampler",
    "TensorDataset",
)  # whose helpers derive from them


def _stock_name(seen: Seen) -> str | None:
    row = seen.table.get(seen.external) if seen.is_api else None
    name = row.name.removeprefix(_DATA) if row else None
    return name if name in _TYPES else None


@rule(ast.Name, ast.Attribute, stage=Stage.SPECIAL, when=_stock_name, before=["api_names"])
def port_class(port: Port, node: ast.Name | ast.Attribute) -> None:
    row = port.row(node)
    if row is None or not isinstance(node.ctx, ast.Load):
        return
    is_type = is_in_annotation(port, node) or is_in_type_alias(port, node) or is_only_a_type(port, node)
    if is_type or (row.short_name in _BASES and _may_be_stock_base(port, node)):
        port.count(node, row.name)
        port.replace(node, marked(f"ms.dataset.dataloader.{row.short_name}"))


def _may_be_stock_base(port: Port, node: ast.expr) -> bool:
    """MindSpore's constructor does not call that of a second base."""
    cls = port.parents[node]
    if not isinstance(cls, ast.ClassDef) or cls.bases != [node]:
        return False
    heirs = port.inference.callers.heirs(port.inference.classes.info(port.module, cls)).values
    if any(len(heir.node.bases) > 1 for heir in heirs):
        return False
    if any(_is_added(port, call) for call in port.module.calls_by_name.get(cls.name, ())):
        return False
    return not port.names.any_file_mentions(Sign.ADDED_DATA_SETS.key)


def _is_added(port: Port, call: ast.Call) -> bool:
    """At once, or under the name that it is given."""
    uses: list[ast.expr] = [call]
    statement = port.parents[call]
    if isinstance(statement, ast.Assign) and (binding := port.module.scopes.stored.get(statement.targets[0])):
        uses += binding.uses
    return any(isinstance(port.parents[use], ast.BinOp | ast.AugAssign) for use in uses)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: _stock_name(seen) == "DistributedSampler")
def port_sampler(port: Port, call: ast.Call) -> None:
    row = port.row(call.func)
    named = parse_signature(row.signature or "").bind(call_arguments(port, call)) if row else None
    if named is None or port.names.any_file_mentions(Mention.ATTRIBUTE.of("total_size")):
        return
    if decide(parse_condition("seems_bool(shuffle, drop_last) and seems_int(seed)"), named):
        port.replace(call, passed_on(port, call, marked("ms.dataset.dataloader.DistributedSampler"), None))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: _stock_name(seen) == "DataLoader")
def port_loader(port: Port, call: ast.Call) -> None:
    row, given = port.row(call.func), call_arguments(port, call)
    spread = [one for one in given if one.starred]
    named = parse_signature(row.signature or "").bind([one for one in given if not one.starred]) if row else None
    if named is None or not all(_are_plain_options(port, one) for one in spread) or not _is_stock_enough(port, named):
        return
    if _may_feed_the_tape(port) and not is_for_ascend(port):
        return
    items = [_as_item(one) for one in given]
    draws = bool(spread) or not decide(parse_condition("not shuffle and not num_workers"), named)
    if draws and not named["generator"].given and port.names.any_file_mentions(Sign.SEEDING.key):
        items.append(Item("generator", port.helper("numpy_generator"), None))
    port.replace(call, marked("ms.dataset.dataloader.DataLoader") + arranged(port, call, items))


def _may_feed_the_tape(port: Port) -> bool:
    """There a stock loader's batch counts as a constant, which slows the backward pass and keeps memory."""
    process = ProcessFiles(port.names, port.module)
    if process.others_differentiate():
        return True
    if process.files is None:
        return process.mentions(Mention.ATTRIBUTE.of("backward"))
    return bool(port.steps.plans) and not local_steps(port)


def _as_item(argument: Argument) -> Item:
    if argument.starred:
        return Item(None, "**" + argument.code.within(BIT_OR), argument.position)
    return Item(argument.keyword, argument.code.within(TERNARY), argument.position)


def _are_plain_options(port: Port, options: Argument) -> bool:
    """`**options`, for a dict of this file's, which spells none of the options that need a closer look."""
    is_own_dict = options.keyword == "**" and options.kinds().surely(kinds.Dict)
    keywords = {one.arg for call in port.module.scopes.calls for one in call.keywords}
    spelled = port.module.scopes.strings | keywords
    is_made_here = isinstance(options.node, ast.Name) and all(
        isinstance(one.node, ast.Dict | ast.IfExp) for one in port.module.scopes.reaching.get(options.node, ())
    )
    return is_own_dict and is_made_here and spelled.isdisjoint(settings("loaders")["delicate_options"])


def _is_stock_enough(port: Port, named: dict[str, Argument]) -> bool:
    if not decide(parse_condition(settings("loaders")["when"]), named):
        return False
    samplers = [named[name].node for name in ("sampler", "batch_sampler") if named[name].given]
    if not all(node and _is_built_by(port, node, settings("loaders")["samplers"]) for node in samplers):
        return False
    for names in settings("loaders")["rebuilt_by"]:
        if port.names.any_file_mentions(*map(Mention.IMPORT.of, names.split("."))):
            return False
    dataset = named["dataset"].node
    if dataset is None or port.names.any_file_mentions(Mention.METHOD.of("__getitems__")):
        return False
    return named["collate_fn"].kinds().surely(kinds.OwnFunction) or _has_plain_items(port, dataset)


def _is_built_by(port: Port, node: ast.expr, names: list[str]) -> bool:
    builders = port.steps.program.builders(port.module, node)
    return builders is not None and all(_row_name(port, file, call) in names for file, call in builders)


def _row_name(port: Port, file: Module, call: ast.Call) -> str:
    row = port.table.get(port.names.api(file, call.func) or "")
    return row.name if row else ""


def _has_plain_items(port: Port, dataset: ast.expr) -> bool:
    """The stock `collate_fn` also cuts a tensor off from its gradient."""
    if port.source.has("requires_grad") and ProcessFiles(port.names, port.module).shows(Sign.GRADIENT_MODES):
        return False
    if _is_built_by(port, dataset, settings("loaders")["data_sets"]):
        return not port.source.has("target_transform")
    value = port.kinds(dataset)
    getters = [one.cls.method("__getitem__") for one in value.of(kinds.OwnInstance)]
    return value.surely(kinds.OwnInstance) and all(
        getter and _holds_no_array(returned_kinds(port.inference, getter)) for getter in getters
    )


def _holds_no_array(value: kinds.Value) -> bool:
    if not value.surely(kinds.Tensor, kinds.Number, kinds.Str, kinds.Sequence, kinds.Dict):
        return False
    return all(_holds_no_array(container.item()) for container in value.of(kinds.Container))
