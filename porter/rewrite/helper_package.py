"""The files of the ms_compat package that one port needs."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping

from porter.errors import PorterError
from porter.mapping import Table
from porter.mapping.code import MARKER
from porter.rewrite.adapters import adapter_source
from porter.rewrite.namespaces import import_lines

HELPER_USE = re.compile(r"\0ms_compat\0\.(\w+)")
_LINE_LENGTH = 120
_INDENT = "    "
_ON_IMPORT = "avoid_slow_convolutions"
_HEADER = '''"""Helpers for this port, where MindSpore has no short faithful form. They need neither torch nor porter.

Written by porter. You may use, change and ship them under any terms, with no attribution (0BSD).
"""
'''


def helper_package(table: Table, helpers: Iterable[str], adapters: Mapping[str, str]) -> dict[str, str]:
    """Each file's text by its name. `helpers` are all names used; `adapters` says what the generated ones stand for."""
    index = table.helpers
    exported = set(helpers)
    generated = _generate(table, {name: subject for name, subject in adapters.items() if name in exported})
    inner = {name for text in generated.values() for name in HELPER_USE.findall(text)}
    if missing := (exported | inner) - generated.keys() - index.homes.keys():
        raise PorterError(f"A row uses ms_compat.{min(missing)}, which does not exist.", "Correct the row.")
    needed = index.closure((exported - generated.keys()) | inner | {_ON_IMPORT})
    files = {f"{topic}.py": index.topics[topic].render(names) for topic, names in needed.items()}
    if generated:
        files["adapters.py"] = _adapters_file(generated, {name: index.homes[name] for name in inner})
    by_topic = defaultdict(list)
    for name in sorted(exported):
        by_topic["adapters" if name in generated else index.homes[name]].append(name)
    by_topic[index.homes[_ON_IMPORT]].append(_ON_IMPORT)
    lines = [_from_import(f".{topic}", names) for topic, names in sorted(by_topic.items())]
    files["__init__.py"] = f"{_HEADER}\n{''.join(lines)}\n{_export_list(sorted(exported))}\n{_ON_IMPORT}()\n"
    return files


def _export_list(names: list[str]) -> str:
    quoted = ", ".join(f'"{name}"' for name in names)
    return _fitted(f"__all__ = [{quoted}]", f"__all__ = [\n{_filled(quoted)}\n]")


def _from_import(module: str, names: list[str]) -> str:
    listed = ", ".join(names)
    return _fitted(f"from {module} import {listed}", f"from {module} import (\n{_filled(listed)}\n)")


def _fitted(line: str, lines: str) -> str:
    return (line if len(line) <= _LINE_LENGTH else lines) + "\n"


def _filled(items: str) -> str:
    return textwrap.indent(textwrap.fill(f"{items},", _LINE_LENGTH - len(_INDENT)), _INDENT)


def _generate(table: Table, pending: dict[str, str]) -> dict[str, str]:
    generated: dict[str, str] = {}
    while pending:
        name, subject = pending.popitem()
        if name not in generated:
            generated[name], needs = adapter_source(table, name, subject)
            pending |= needs
    return dict(sorted(generated.items()))


def _adapters_file(generated: Mapping[str, str], homes: Mapping[str, str]) -> str:
    # A parameter may have a helper's name, so the helpers get a prefix here.
    body = HELPER_USE.sub(r"_\1", "\n\n".join(generated.values()))
    imports = import_lines({name: name for name in MARKER.findall(body)})
    imports += [f"from .{home} import {name} as _{name}" for name, home in sorted(homes.items())]
    summary = '"""Functions and layers that take PyTorch\'s arguments, for calls that are only known at run time."""'
    return f"{summary}\n\n" + "\n".join(imports) + "\n\n\n" + MARKER.sub(r"\1", body)
