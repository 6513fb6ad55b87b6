"""The source of ms_compat and of the packs' helpers, indexed so that a port gets only the definitions that it needs."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from pathlib import Path

from porter.errors import PorterError
from porter.mapping.helper_outline import HelperDefinition, HelperImportLine, outline
from porter.mapping.packs import Pack, built_in_packs
from porter.mapping.parsed_files import Document, parsed_files

_COMPAT = Path(__file__).parent.parent / "compat"


@dataclass
class Topic:
    """One file of ms_compat."""

    name: str
    path: Path
    summary: str | None
    imports: dict[str, HelperImportLine]  # by bound name
    definitions: dict[str, HelperDefinition]

    def render(self, wanted: set[str]) -> str:
        kept = [definition for name, definition in self.definitions.items() if name in wanted]
        mentioned = {name for definition in kept for name in definition.mentions}
        imports = [one for name, one in self.imports.items() if name in mentioned or one.origin == "__future__"]
        head = [*self._docstring(), *_import_blocks(imports)]
        blocks = list(_blocks(kept))
        if kept and kept[0].is_constant:  # one blank line parts it from the imports
            head.append(blocks.pop(0))
        parts = ["\n\n".join(head), *blocks]
        return "\n\n\n".join(part for part in parts if part) + "\n"

    def _docstring(self) -> list[str]:
        if self.summary is None:
            return []
        text = self.summary.replace("\\", "\\\\").replace('"""', r"\"\"\"")
        ending = "\n" if "\n" in text or text.endswith('"') else ""
        return [f'"""{text}{ending}"""']


def _blocks(definitions: Iterable[HelperDefinition]) -> Iterator[str]:
    """A function or class stands alone, and constants stand together."""
    for are_constants, group in groupby(definitions, key=lambda definition: definition.is_constant):
        texts = [definition.text for definition in group]
        if are_constants:
            yield "\n".join(texts)
        else:
            yield from texts


def _import_blocks(imports: Iterable[HelperImportLine]) -> list[str]:
    """Future, standard, third-party and relative imports, a block each."""
    plain: dict[int, list[str]] = defaultdict(list)
    names_by_origin: dict[str, list[str]] = defaultdict(list)
    for one in imports:
        if one.origin is None:
            plain[_block_of(one.name)].append(f"import {one.written}")
        else:
            names_by_origin[one.origin].append(one.written)
    blocks = plain
    for origin, names in names_by_origin.items():
        blocks[_block_of(origin)].append(f"from {origin} import {', '.join(names)}")
    return ["\n".join(blocks[place]) for place in sorted(blocks)]


def _block_of(module: str) -> int:
    package = module.partition(".")[0]
    tests = (package == "__future__", package in sys.stdlib_module_names, package != "", True)
    return tests.index(True)


@dataclass
class HelperIndex:
    topics: dict[str, Topic] = field(default_factory=dict)
    homes: dict[str, str] = field(default_factory=dict)  # each public helper's topic

    def closure(self, names: Iterable[str]) -> dict[str, set[str]]:
        """The definitions, by topic, that these helpers need."""
        needed: dict[str, set[str]] = defaultdict(set)
        pending = [(self.homes[name], name) for name in names]
        while pending:
            home, name = pending.pop()
            topic = self.topics[home]
            if name in topic.definitions and name not in needed[home]:
                needed[home].add(name)
                pending += [(home, mention) for mention in topic.definitions[name].mentions]
            elif name in topic.imports and (origin := topic.imports[name].origin or "").startswith("."):
                pending.append((origin[1:], topic.imports[name].name))
        return needed

    def with_packs(self, packs: Sequence[Pack]) -> "HelperIndex":
        """A user's files get their pack's name in front, so that they never meet one of porter's."""
        index = HelperIndex(dict(self.topics), dict(self.homes))
        for pack in packs:
            index.add({path: outline(path) for path in pack.helper_files}, prefix=f"{pack.name}_")
        return index

    def add(self, outlines: dict[Path, Document], prefix: str = "") -> None:
        topics = [_topic(prefix + path.stem, path, document) for path, document in outlines.items()]
        for topic in topics:
            self._register(topic)
        for topic in topics:
            topic.imports = {name: self._as_shipped(topic, one, prefix) for name, one in topic.imports.items()}

    def _register(self, topic: Topic) -> None:
        if topic.name in self.topics or not topic.name.isidentifier():
            raise PorterError(f"{topic.path} cannot become ms_compat/{topic.name}.py.", "Rename the file.")
        self.topics[topic.name] = topic
        for name in topic.definitions:
            if name in self.homes:
                other = self.topics[self.homes[name]].path
                raise PorterError(f"{topic.path} defines {name}, and so does {other}.", "Rename your helper.")
            if not name.startswith("_"):
                self.homes[name] = topic.name

    def _as_shipped(self, topic: Topic, one: HelperImportLine, prefix: str) -> HelperImportLine:
        """An import of another helper names the file that holds it in ms_compat."""
        if one.origin == "ms_compat":
            home = self.homes.get(one.name, "")
        elif one.origin and one.origin.startswith("."):
            home = prefix + one.origin[1:]
        else:
            return one
        source = self.topics.get(home)
        if source is None or not (one.name in source.definitions or one.name in source.imports):
            raise PorterError(f"{topic.path}: {one.origin} has no helper {one.name}.", "Correct the import.")
        return one._replace(origin=f".{home}")


def _topic(name: str, path: Path, document: Document) -> Topic:
    imports = {bound: HelperImportLine(*fields) for bound, fields in document["imports"].items()}
    definitions = {defined: HelperDefinition(*fields) for defined, fields in document["definitions"].items()}
    return Topic(name, path, document["summary"], imports, definitions)


@cache
def built_in_helpers() -> HelperIndex:
    paths = sorted(path for path in _COMPAT.glob("*.py") if path.stem != "__init__")
    paths += [path for pack in built_in_packs() for path in pack.helper_files]
    index = HelperIndex()
    index.add(dict(zip(paths, parsed_files(paths, outline, "helpers"), strict=True)))
    return index
