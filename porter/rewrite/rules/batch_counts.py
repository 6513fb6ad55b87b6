"""In a file that names `num_batches_tracked`, a batch norm is the helper class, since the stock one does not count."""

import ast

from porter.mapping.code import marked
from porter.rewrite.calls import passed_on
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule


def _is_batch_norm(seen: Seen) -> bool:
    return seen.is_api and seen.name.startswith("BatchNorm")


@rule(ast.Call, stage=Stage.SPECIAL, when=_is_batch_norm, before=["delicate_layers", "layer_arguments"])
def port_layer(port: Port, built: ast.Call) -> None:
    row = port.row(built.func)
    if row and row.helper and not row.portable and port.source.has("num_batches_tracked"):
        port.count(built, row.name)
        port.replace(built, passed_on(port, built, marked(f"ms_compat.{row.helper}"), None))
