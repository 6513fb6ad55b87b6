"""`torch.save(model.state_dict(), file)` needs none of the code that saves nested values and objects."""

import ast

from porter.analysis.names.mentions import Mention
from porter.analysis.values import kinds
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.calls import passed_on
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


def _states_hold_only_tensors(port: Port) -> bool:
    cell = settings("cell")
    signs = [Mention.METHOD.of(name) for name in cell["state_changing_methods"]]
    signs += [Mention.ATTRIBUTE.of(name) for name in cell["state_changing_calls"]]
    return not any(map(port.names.any_file_mentions, signs))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external == "torch.save")
def port_saved_weights(port: Port, call: ast.Call) -> None:
    match call:
        case ast.Call(args=[ast.Call(ast.Attribute(owner, "state_dict"), [], []), file], keywords=[]):
            is_model = port.kinds(owner).surely(kinds.Layer)
            if is_model and not isinstance(file, ast.Starred) and _states_hold_only_tensors(port):
                port.count(call, "torch.save")
                port.replace(call, passed_on(port, call, marked("ms_compat.save_weights"), None))
