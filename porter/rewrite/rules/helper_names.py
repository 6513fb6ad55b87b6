"""Ships the helpers that a pack's change to a library calls as `ms_compat.name`, without importing anything."""

import ast

from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.name in seen.table.helpers.homes)
def port_helper_name(port: Port, node: ast.Attribute) -> None:
    match node.value:
        case ast.Name("ms_compat") as package if not port.module.scopes.reaching.get(package):
            port.replace(node, marked("ms_compat.") + node.attr)
