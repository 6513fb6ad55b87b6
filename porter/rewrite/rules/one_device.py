"""`nn.DataParallel(model)` becomes `model` where nothing can see the wrapper, since a process has one device.

The wrapper stays if the program reads `.module`, lists names or has a state dict, whose keys start with "module.".
"""

import ast

from porter.analysis.names.mentions import Sign
from porter.analysis.training.process import ProcessFiles
from porter.analysis.values import kinds
from porter.rewrite.arguments import call_arguments
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule


def _spreads_a_batch(seen: Seen) -> bool:
    row = seen.table.get(seen.external) if seen.is_api else None
    return row is not None and row.name in ("torch.nn.DataParallel", "torch.nn.parallel.data_parallel")


@rule(ast.Call, stage=Stage.SPECIAL, when=_spreads_a_batch)
def port_on_one_device(port: Port, call: ast.Call) -> None:
    arguments = call_arguments(port, call)
    if not call.args or any(one.starred or one.keyword == "module_kwargs" for one in arguments):
        return
    model = call.args[0]
    if (port.api(call.func) or "").endswith("DataParallel"):
        process = ProcessFiles(port.names, port.module)
        if all(one.pure for one in arguments[1:]) and process.files and not process.shows(Sign.WRAPPED_MODELS):
            port.replace(call, port.code(model))
    elif 2 <= len(call.args) <= 3 and all(one.pure for one in arguments[2:]):
        if port.kinds(call.args[1]).likely(kinds.Tensor):  # a tuple would be the arguments
            port.replace(call, f"{port.atom(model)}({port.text(call.args[1])})")
