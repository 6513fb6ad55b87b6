"""A data set derives from MindSpore's own `Dataset`, and an annotation or a type test names its own `DataLoader`.

The helper stays as a base where the class has a second one, or where the project may join data sets with `+`.
"""

import ast

from porter.analysis.names.mentions import Sign
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule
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
    return not port.names.any_file_mentions(Sign.ADDED_DATA_SETS.key)
