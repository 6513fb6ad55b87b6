"""The source of ms_compat, cut into definitions, so that a port gets only those that it needs."""

import ast
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from porter.analysis.names.bindings import imported_module
from porter.analysis.source.syntax import descendants
from porter.mapping.parsed_files import Document, parsed_files

_FOLDER = Path(__file__).parent.parent / "compat"
_DEFINITION = re.compile(r"^(?:def |class )?([A-Za-z]\w*)(?=\(|:| =)", re.MULTILINE)


class Definition(NamedTuple):
    text: str
    mentions: list[str]


class Import(NamedTuple):
    origin: str | None  # the module that it comes from; None for a plain `import`
    name: str
    written: str  # with its `as`


def _paths() -> list[Path]:
    return sorted(path for path in _FOLDER.glob("*.py") if path.stem != "__init__")


def _outline(path: Path) -> Document:
    source = path.read_text(encoding="utf-8")
    tree, lines, previous_end = ast.parse(source), source.splitlines(keepends=True), 0
    imports, definitions = {}, {}
    for node in tree.body:
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", node)
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = imported_module(node) if isinstance(node, ast.ImportFrom) else None
            for alias in node.names:
                imports[alias.asname or alias.name.partition(".")[0]] = Import(origin, alias.name, ast.unparse(alias))
        elif name := getattr(target, "name", None) or getattr(target, "id", None):
            mentions = sorted({inner.id for inner in descendants(node) if isinstance(inner, ast.Name)})
            definitions[name] = Definition("".join(lines[previous_end : node.end_lineno]).strip("\n"), mentions)
        previous_end = node.end_lineno or 0
    return {"summary": ast.get_docstring(tree), "imports": imports, "definitions": definitions}


@cache
def _outlines() -> dict[str, Document]:
    paths = _paths()
    return {path.stem: one for path, one in zip(paths, parsed_files(paths, _outline, "helpers"), strict=True)}


@dataclass
class Topic:
    """One file of ms_compat."""

    name: str
    source: str

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.source)

    @cached_property
    def imports(self) -> dict[str, Import]:
        """By bound name."""
        return {name: Import(*fields) for name, fields in _outlines()[self.name]["imports"].items()}

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        return {name: Definition(*fields) for name, fields in _outlines()[self.name]["definitions"].items()}

    def render(self, wanted: set[str]) -> str:
        kept = [definition for name, definition in self.definitions.items() if name in wanted]
        mentioned = {name for definition in kept for name in definition.mentions} | {"annotations"}
        groups: dict[int, dict[str | None, list[str]]] = {}
        for name, (origin, imported, written) in self.imports.items():
            if name in mentioned:
                by_origin = groups.setdefault(_import_group(origin or imported), {})
                by_origin.setdefault(origin, []).append(written)
        blocks = [
            "\n".join(
                "\n".join(f"import {name}" for name in names)
                if origin is None
                else f"from {origin} import {', '.join(names)}"
                for origin, names in group.items()
            )
            for _, group in sorted(groups.items())
        ]
        summary = _outlines()[self.name]["summary"]
        head = "\n\n".join([f'"""{summary}"""', *blocks])
        return "\n\n\n".join([head, *(definition.text for definition in kept)]) + "\n"


def _import_group(module: str) -> int:
    root = module.partition(".")[0]
    return 0 if root == "__future__" else 3 if not root else 1 if root in sys.stdlib_module_names else 2


@dataclass
class HelperIndex:
    topics: dict[str, Topic]
    homes: dict[str, str] = field(default_factory=dict)  # each public helper's topic

    def closure(self, names: Iterable[str]) -> dict[str, set[str]]:
        """The definitions, by topic, that these helpers need."""
        needed: dict[str, set[str]] = {}
        pending = [(self.homes[name], name) for name in names]
        while pending:
            home, name = pending.pop()
            topic = self.topics[home]
            if name in topic.definitions and name not in needed.setdefault(home, set()):
                needed[home].add(name)
                pending += [(home, mention) for mention in topic.definitions[name].mentions]
            elif name in topic.imports and (origin := topic.imports[name].origin or "").startswith("."):
                pending.append((origin[1:], topic.imports[name].name))
        return needed


@cache
def helper_index() -> HelperIndex:
    index = HelperIndex({path.stem: Topic(path.stem, path.read_text(encoding="utf-8")) for path in _paths()})
    for topic in index.topics.values():
        code = re.sub(r'(?s)""".*?"""', "", topic.source)
        index.homes |= dict.fromkeys(_DEFINITION.findall(code), topic.name)
    return index
