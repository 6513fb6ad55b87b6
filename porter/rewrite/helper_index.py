"""The source of ms_compat, cut into definitions, so that a port gets only those that it needs."""

import ast
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from porter.analysis.syntax import descendants

_FOLDER = Path(__file__).parent.parent / "compat"
_DEFINITION = re.compile(r"^(?:def |class )?([A-Za-z]\w*)(?=\(|:| =)", re.MULTILINE)


@dataclass
class Definition:
    name: str
    text: str
    mentions: frozenset[str]


@dataclass
class Topic:
    """One file of ms_compat."""

    name: str
    source: str

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.source)

    @cached_property
    def imports(self) -> dict[str, tuple[str | None, ast.alias]]:
        """By bound name: the module that it comes from (None for a plain `import`), and the alias."""
        return {
            alias.asname or alias.name.partition(".")[0]: (
                "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else None,
                alias,
            )
            for node in self.tree.body
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        lines, found, previous_end = self.source.splitlines(keepends=True), {}, 0
        for node in self.tree.body:
            target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", node)
            if name := getattr(target, "name", None) or getattr(target, "id", None):
                mentions = frozenset(inner.id for inner in descendants(node) if isinstance(inner, ast.Name))
                found[name] = Definition(name, "".join(lines[previous_end : node.end_lineno]).strip("\n"), mentions)
            previous_end = node.end_lineno or 0
        return found

    def render(self, wanted: set[str]) -> str:
        kept = [definition for name, definition in self.definitions.items() if name in wanted]
        mentioned = {name for definition in kept for name in definition.mentions} | {"annotations"}
        groups: dict[int, dict[str | None, list[str]]] = {}
        for name, (origin, alias) in self.imports.items():
            if name in mentioned:
                by_origin = groups.setdefault(_import_group(origin or alias.name), {})
                by_origin.setdefault(origin, []).append(ast.unparse(alias))
        blocks = [
            "\n".join(
                "\n".join(f"import {name}" for name in names)
                if origin is None
                else f"from {origin} import {', '.join(names)}"
                for origin, names in group.items()
            )
            for _, group in sorted(groups.items())
        ]
        head = "\n\n".join([f'"""{ast.get_docstring(self.tree)}"""', *blocks])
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
            elif name in topic.imports and (origin := topic.imports[name][0] or "").startswith("."):
                pending.append((origin[1:], topic.imports[name][1].name))
        return needed


@cache
def helper_index() -> HelperIndex:
    paths = sorted(path for path in _FOLDER.glob("*.py") if path.stem != "__init__")
    index = HelperIndex({path.stem: Topic(path.stem, path.read_text(encoding="utf-8")) for path in paths})
    for topic in index.topics.values():
        code = re.sub(r'(?s)""".*?"""', "", topic.source)
        index.homes |= dict.fromkeys(_DEFINITION.findall(code), topic.name)
    return index
