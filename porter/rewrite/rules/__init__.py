"""One rule a file, for what a table row cannot say. Each file's `RULES` maps a node type to its function."""

from collections import defaultdict
from functools import lru_cache
from importlib import import_module

from porter.mapping import Table
from porter.rewrite.dispatch import Dispatch

# On one node, rules run in this order: special cases, then the table, then those that wrap its result.
ORDER = (
    "api_names",
    "reflection",
    "type_tests",
    "dynamic_imports",
    "launch_variables",
    "training_steps",
    "training_objects",
    "in_place",
    "containers",
    "cell_methods",
    "empty_selections",
    "deep_copies",
    "unbatched_input",
    "layer_keywords",
    "named_results",
    "api_calls",
    "methods",
    "layer_settings",
    "layer_attributes",
    "reserved_names",
    "gradient_attributes",
    "tensor_attributes",
    "device_names",
    "augmented_assignment",
    "tensor_assignment",
    "array_operands",
    "indexing",
    "tensor_operators",
    "formatting",
    "cell_classes",
    "in_place_layers",
    "training_mode",
    "state_keys",
    "idle_branches",
)


@lru_cache(maxsize=1)
def dispatch_for(table: Table) -> Dispatch:
    found = defaultdict(list)
    for name in ORDER:
        for node_type, rule in import_module(f"{__name__}.{name}").RULES.items():
            found[node_type].append(rule)
    return Dispatch(table, dict(found))
