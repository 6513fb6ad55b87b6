"""The namespaces that generated code names: how each is imported, and what a file calls it."""

from collections import defaultdict
from collections.abc import Mapping

from porter.analysis.names.bindings import Binding, Origin
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External, Names

# In the order of their imports.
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
_FIRST_CHOICES = {"initializer": "init"}  # as MindSpore's own model libraries import it
_SECOND_CHOICES = {"nn": "ms_nn", "ops": "ms_ops", "mint": "ms_mint", "init": "initializer"}


def import_lines(spellings: Mapping[str, str]) -> list[str]:
    """The imports for these namespaces under these local names; ms_compat's depends on the tree, and is not here."""
    by_package: defaultdict[str, list[str]] = defaultdict(list)
    for namespace, full_name in FULL_NAMES.items():
        if namespace not in spellings or namespace == "ms_compat":
            continue
        package, _, last = full_name.rpartition(".")
        spelling = spellings[namespace]
        by_package[package].append(last if spelling == last else f"{last} as {spelling}")
    lines = [f"import {alias}" for alias in by_package.pop("", [])]
    return lines + [f"from {package} import {', '.join(aliases)}" for package, aliases in by_package.items()]


def local_spelling(module: Module, names: Names, namespace: str, taken: set[str]) -> str:
    """A name that nothing else in the file takes."""
    candidate = _FIRST_CHOICES.get(namespace, namespace)
    while candidate in taken or not _is_free(module, names, candidate, namespace):
        candidate = _SECOND_CHOICES.get(candidate, f"{candidate}_")
    return candidate


def _bindings(module: Module, name: str) -> list[Binding]:
    return [binding for scope in module.scopes.of.values() for binding in scope.bindings.get(name, ())]


def _is_free(module: Module, names: Names, candidate: str, namespace: str) -> bool:
    """It means this namespace already, or something of PyTorch's, which goes away."""
    targets = [names.of_binding(module, binding) for binding in _bindings(module, candidate)]
    if starred := names.from_stars(module, candidate):
        targets.append(starred)
    for target in targets:
        if not isinstance(target, External):
            return False
        if target.name != FULL_NAMES[namespace] and not names.is_library(target.name):
            return False
    return True


def is_only_functional(module: Module, names: Names, name: str) -> bool:
    """Does the file bind this name, and to nothing but `torch.nn.functional`?"""
    targets = {names.of_binding(module, binding) for binding in _bindings(module, name)}
    return targets == {External("torch.nn.functional")}


def is_imported_above(module: Module, names: Names, namespace: str, spelling: str, line: int) -> bool:
    """Does the file import it under that name already, at its top level?"""
    for binding in _bindings(module, spelling):
        if binding.origin is Origin.IMPORT and names.of_binding(module, binding) == External(FULL_NAMES[namespace]):
            statement = module.statement(binding.node)
            if module.parents[statement] is module.tree and statement.lineno < line:
                return True
    return False
