"""The namespaces that generated code names: how each is imported, and what a file calls it."""

from collections.abc import Mapping

from porter.analysis.names.bindings import Origin
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External, Names

FULL_NAMES = {
    "math": "math",
    "ms": "mindspore",
    "np": "numpy",
    "mint": "mindspore.mint",
    "nn": "mindspore.nn",
    "ops": "mindspore.ops",
    "initializer": "mindspore.common.initializer",
    "ms_compat": "ms_compat",
}


def import_lines(spellings: Mapping[str, str]) -> list[str]:
    """The imports for these namespaces under these local names; ms_compat's depends on the tree, and is not here."""
    plain: list[str] = []
    members: dict[str, list[str]] = {}
    for namespace, full_name in FULL_NAMES.items():
        if namespace in spellings and namespace != "ms_compat":
            package, _, last = full_name.rpartition(".")
            alias = last if spellings[namespace] == last else f"{last} as {spellings[namespace]}"
            (members.setdefault(package, []) if package else plain).append(alias)
    return [f"import {a}" for a in plain] + [f"from {package} import {', '.join(a)}" for package, a in members.items()]


def local_spelling(module: Module, names: Names, namespace: str, before: int, taken: set[str]) -> tuple[str, bool]:
    """A name that nothing else in the file takes, and whether the file imports it already, above line `before`."""
    candidate = namespace
    while True:
        bindings = [binding for scope in module.scopes.of.values() for binding in scope.bindings.get(candidate, ())]
        targets = [names.of_binding(module, binding) for binding in bindings]
        targets += filter(None, [names.from_stars(module, candidate)])
        same = External(FULL_NAMES[namespace])
        is_free = all(t == same or (isinstance(t, External) and names.is_library(t.name)) for t in targets)
        if is_free and candidate not in taken:
            return candidate, any(
                binding.origin is Origin.IMPORT
                and names.of_binding(module, binding) == same
                and module.parents[statement := module.statement(binding.node)] is module.tree
                and statement.lineno < before
                for binding in bindings
            )
        candidate = (
            f"ms_{namespace}" if candidate == namespace and namespace in ("nn", "ops", "mint") else candidate + "_"
        )
