"""`state_dict` and `load_state_dict` need no helper where the receiver or the argument settles them.

An optimizer, a scheduler or a loss scaler has PyTorch's methods. A Cell takes another Cell's state dict as it is.
"""

import ast
import re

from porter.analysis.names.mentions import Mention
from porter.analysis.source.syntax import last_name
from porter.analysis.storage.parameter_memory import may_be_loaded_anew
from porter.analysis.training.knowledge import knowledge
from porter.analysis.values import kinds
from porter.mapping.schema import MODULE
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_STATE_METHODS = ("state_dict", "load_state_dict")


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name in _STATE_METHODS, before=["state_keys"])
def keep_state_of_optimizer(port: Port, call: ast.Call) -> bool:
    """A wrong guess raises at loading, since a Cell checks the keys."""
    if not isinstance(call.func, ast.Attribute) or call.keywords or len(call.args) > 1 or port.api(call.func):
        return False
    owner = call.func.value
    name = last_name(owner)
    is_named_so = any(re.search(words, name) for words in (knowledge().optimizer_names, knowledge().companion_names))
    return is_named_so and not port.kinds(owner).shows(kinds.Layer)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "load_state_dict")
def keep_loading_from_a_cell(port: Port, call: ast.Call) -> bool:
    """`target.load_state_dict(model.state_dict())`, whose keys are MindSpore's on both sides."""
    match port.parents[call]:
        case ast.Expr(ast.Call(ast.Attribute(target), [ast.Call(ast.Attribute(source, "state_dict"), [], [])], [])):
            if not _are_of_one_class(port.kinds(target), port.kinds(source)) or "ms_compat" in port.text(call.args[0]):
                return False
            overrides = map(Mention.METHOD.of, (*_STATE_METHODS, "_load_from_state_dict"))
            if any(map(port.names.any_file_mentions, overrides)) or not may_be_loaded_anew(port.ownership):
                return False
            port.count(call, f"{MODULE}.load_state_dict")
            return True
    return False


def _are_of_one_class(first: kinds.Value, second: kinds.Value) -> bool:
    both = first | second
    return both.surely(kinds.OwnLayer) and len({layer.cls for layer in both.of(kinds.OwnLayer)}) == 1
