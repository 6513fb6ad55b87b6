"""Names that the source read and the port does not."""

import ast
import re
import sys

from porter.analysis.names.bindings import Binding
from porter.analysis.names.mentions import Mention
from porter.rewrite.port import Port

_VERSION_PARSERS = ("packaging", "distutils", "pkg_resources")  # like the standard library, safe not to import


def is_spare_global(port: Port, name: str) -> bool:
    """Was it there for this file, and for no other?"""
    bindings = port.module.scopes.top.bindings.get(name, ())
    stem = port.module.path.stem
    if stem == "__init__" or name in port.module.scopes.strings or not any(one.uses for one in bindings):
        return False
    imports_file = Mention.IMPORT.of(stem)
    return not any(
        port.names.any_file_mentions(imports_file, how.of(name)) for how in (Mention.IMPORT, Mention.ATTRIBUTE)
    )


def is_spare_import(port: Port, binding: Binding) -> bool:
    """Such as `import copy`, once its only `copy.deepcopy` has become a helper."""
    package = binding.target.partition(".")[0]
    if not binding.uses or not (package in sys.stdlib_module_names or package in _VERSION_PARSERS):
        return False
    if not all(_is_gone(port, use) for use in binding.uses):
        return False
    return binding.scope is not port.module.scopes.top or is_spare_global(port, binding.name)


def _is_gone(port: Port, use: ast.Name) -> bool:
    around = [node for node in (use, *port.module.ancestors(use)) if isinstance(node, ast.expr)]
    outermost = next((node for node in reversed(around) if port.is_rewritten(node)), None)
    if outermost is None or port.skipped.statements:
        return False
    return not re.search(rf"(?<![\w.]){use.id}\b", port.text(outermost))
