"""Rules that still have a `RULES` dict."""

from collections.abc import Callable
from types import ModuleType
from typing import TypeVar

from porter.rewrite.rule import Filter, Rule, Stage

_STAGES = {
    Stage.SPECIAL: "training_steps training_objects in_place containers cell_methods empty_selections deep_copies "
    "unbatched_input layer_keywords named_results",
    Stage.GENERAL: "methods layer_settings layer_attributes reserved_names gradient_attributes tensor_attributes "
    "augmented_assignment tensor_assignment array_operands indexing tensor_operators formatting",
    Stage.WRAP: "in_place_layers training_mode state_keys",
}
_FILTERS: dict[object, Filter] = {}
Function = TypeVar("Function")


def when(wants: Filter) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _FILTERS[function] = wants
        return function

    return register


def old_style_rules(name: str, file: ModuleType) -> list[Rule]:
    stage = next((stage for stage, names in _STAGES.items() if name in names.split()), Stage.SPECIAL)
    names = _STAGES[stage].split()
    later = names[names.index(name) + 1 :] if name in names else []
    return [
        Rule(function, (node_type,), stage, _FILTERS.get(function), later, (), competes=False)
        for node_type, function in getattr(file, "RULES", {}).items()
    ]
