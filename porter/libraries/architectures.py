"""Choosing among the model folders of a library such as transformers, which has hundreds of them."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from porter.errors import PorterError
from porter.hub import cached_config
from porter.libraries.recipes import ArchitectureRules

EVERY_ARCHITECTURE = "all"

_WORD = re.compile(r"[A-Za-z_]\w*")
_QUOTED = re.compile(r"""["']([\w./-]+)["']""")
_MODEL_TYPE = re.compile(r"""\bmodel_type["']?(?:: str)?\s*[=:]\s*["']([\w.-]+)["']""")
_OWN_TYPE = re.compile(r'^    model_type(?:: [^=]+)? = "([\w.-]+)"', re.M)
_CHECKPOINT = re.compile(r"[\w.-]+(?:/[\w.-]+)*")
_ABOUT_A_MODEL = re.compile(r"model|pretrained|checkpoint|ckpt|pipeline|tokenizer|encoder|backbone|name|repo", re.I)
_MAPPING_ENTRY = re.compile(r'^        \(\s*"([\w.-]+)",(.*?)\),?$(?=\n(?:        [(#]|    \]))', re.M | re.S)
_TASK_DEFAULT = re.compile(r'^    "([\w-]+)": \{.*?"([\w.-]+/[\w.-]+)"', re.M | re.S)
_TASK_ALIAS = re.compile(r'^    "([\w-]+)": "([\w-]+)",', re.M)
_IMPORTED_FOLDER = re.compile(r"^\s*from (?:\.\.(?!models\b)|[\w.]*\bmodels\.)(\w+)", re.M)
_SHORTEST_INSIDE_A_WORD = 4  # "gpt2" is in "distilgpt2", but "opt" is not in "adopted"


@dataclass
class ModelMentions:
    """What a project says about models. `code` and `settings` are the texts of its files."""

    asked: list[str] = field(default_factory=list)  # --architecture
    code: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)  # JSON, YAML, TOML and shell scripts


@dataclass
class ArchitectureChoice:
    folders: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)  # of other folders, such as a tokenizer that a chosen model borrows


class Catalogue:
    """The library's model folders, read as text: parsing a million lines would take longer than the port."""

    def __init__(self, name: str, files: Mapping[str, Path], rules: ArchitectureRules) -> None:
        self.name = name
        self.rules = rules
        self.files = files
        self.folders: dict[str, list[str]] = defaultdict(list)
        for path in files:
            if (folder := self.folder_of(path)) and path.endswith(".py"):
                self.folders[folder].append(path)

    def folder_of(self, path: str) -> str | None:
        """None for a file that belongs to no one architecture."""
        folder, _, rest = path.removeprefix(f"{self.name}/{self.rules.folder}/").partition("/")
        is_inside = path.startswith(f"{self.name}/{self.rules.folder}/") and rest
        return folder if is_inside and folder not in self.rules.shared else None

    def _text(self, path: str) -> str:
        return self.files[path].read_text("utf-8", "replace")

    @cached_property
    def homes(self) -> dict[str, str]:
        """The file of each name that a model folder exports."""
        homes: dict[str, str] = {}
        for path in (path for paths in self.folders.values() for path in paths):
            _, found, listed = self.files[path].read_bytes().rpartition(b"\n__all__")
            if found:
                homes |= dict.fromkeys(_QUOTED.findall(listed.partition(b"]")[0].decode()), path)
        return homes

    @cached_property
    def _types(self) -> dict[str, str]:
        """The folder of each `model_type`, and of each folder's own name."""
        types: dict[str, str] = {}
        for folder, paths in self.folders.items():
            for path in paths:
                if "/configuration_" in path:
                    types |= dict.fromkeys(_OWN_TYPE.findall(self._text(path)), folder)
        spellings = {spelling: folder for folder in self.folders for spelling in (folder, folder.replace("_", "-"))}
        return types | spellings

    @cached_property
    def _borrowed(self) -> dict[str, set[str]]:
        """The classes that the shared folders' tables name for each folder."""
        borrowed: dict[str, set[str]] = defaultdict(set)
        shared = tuple(f"{self.name}/{self.rules.folder}/{folder}/" for folder in self.rules.shared)
        for path in self.files:
            if path.startswith(shared) and path.endswith(".py"):
                for model_type, entry in _MAPPING_ENTRY.findall(self._text(path)):
                    borrowed[self._types.get(model_type, "")].update(_QUOTED.findall(entry))
        return borrowed

    @cached_property
    def _task_defaults(self) -> dict[str, str]:
        """The checkpoint that `pipeline(task)` takes if it is given none."""
        path = f"{self.name}/{self.rules.defaults}"
        text = self._text(path) if path in self.files else ""
        aliases = dict(_TASK_ALIAS.findall(text))
        defaults = dict(_TASK_DEFAULT.findall(text))
        return defaults | {alias: defaults[task] for alias, task in aliases.items() if task in defaults}

    def choose(self, mentions: ModelMentions) -> ArchitectureChoice:
        choice = ArchitectureChoice()
        for name in mentions.asked:
            choice.folders |= self._asked_for(name)
        for text in (*mentions.code, *mentions.settings):
            self._add_named_in(text, choice)
        checkpoints = {name for text in mentions.code for name in _checkpoints_in_code(text)}
        checkpoints |= {name for text in mentions.settings for name in _checkpoints_in_settings(text)}
        for name in checkpoints:
            choice.folders |= self._of_checkpoint(self._task_defaults.get(name, name))
        self._add_parts(choice)
        return choice

    def _asked_for(self, name: str) -> set[str]:
        if name == EVERY_ARCHITECTURE:
            return set(self.folders)
        if name.lower() in self._types:
            return {self._types[name.lower()]}
        if name in self.homes:
            return {self.folder_of(self.homes[name]) or ""}
        if found := self._of_checkpoint(name) if "/" in name else None:
            return found
        near = difflib.get_close_matches(name.lower(), self.folders, n=3)
        hint = f"Did you mean {' or '.join(near)}? " if near else ""
        raise PorterError(
            f"{self.name} has no architecture {name!r}.", f"{hint}Give the model_type of its config.json."
        )

    def _add_named_in(self, text: str, choice: ArchitectureChoice) -> None:
        """Classes, `model_type` settings and imports of a folder."""
        for word in self.homes.keys() & set(_WORD.findall(text)):
            if word[0].isupper():
                choice.folders.add(self.folder_of(self.homes[word]) or "")
        imported = re.findall(rf"\b{self.name}\.{self.rules.folder}(?:\.| import )(\w+)", text)
        names = (*_MODEL_TYPE.findall(text), *imported)
        choice.folders.update(self._types[name] for name in names if name in self._types)

    def _of_checkpoint(self, name: str) -> set[str]:
        """Its config.json says, if this machine has it. Otherwise its name suggests."""
        if config := cached_config(name):
            return {self._types[one] for one in _MODEL_TYPE.findall(config) if one in self._types}
        if "_" in name and not re.search("[-/]", name):  # an identifier, such as "clip_norm"
            return {self._types[name]} if name in self._types else set()
        title = name.rpartition("/")[2].lower()
        hinted = {folder for pattern, folder in self.rules.hints.items() if re.search(pattern, title)}
        return (hinted & self.folders.keys()) or self._spelled_in(title)

    def _spelled_in(self, title: str) -> set[str]:
        """The longest type that the title holds: xlm-roberta, and not roberta or bert."""
        dashed = re.sub(r"[_.]", "-", title)
        found = [one for one in self._types if one.replace("_", "-") in dashed and _stands_out(one, dashed)]
        return {self._types[max(found, key=len)]} if found else set()

    def _add_parts(self, choice: ArchitectureChoice) -> None:
        """A model of several parts names their types in its configuration, and may borrow a tokenizer."""
        pending = list(choice.folders)
        while pending:
            folder = pending.pop()
            texts = [self._text(path) for path in self.folders[folder] if "/configuration_" in path]
            named = {name for text in texts for name in _part_types(text)}
            parts = {self._types[name] for name in named & self._types.keys()} - choice.folders
            choice.folders |= parts
            pending += parts
            choice.files.update(self.homes[name] for name in self._borrowed[folder] & self.homes.keys())
        patterns = [f"{self.name}/{self.rules.folder}/{pattern}" for pattern in self.rules.always]
        choice.files.update(path for pattern in patterns for path in self.files if fnmatch(path, pattern))

    def importable(self, choice: ArchitectureChoice) -> set[str]:
        """The folders that the chosen files, or the rest of the library, may import from."""
        folders = choice.folders | {self.folder_of(path) or "" for path in choice.files}
        pending = [path for path in self.files if path.endswith(".py") and not self.folder_of(path)]
        pending = [path for path in pending if not path.endswith("/__init__.py")]
        pending += [path for folder in folders for path in self.folders[folder]]
        while pending:
            imported = set(_IMPORTED_FOLDER.findall(self._text(pending.pop()))) & self.folders.keys()
            pending += [path for folder in imported - folders for path in self.folders[folder]]
            folders |= imported
        return folders

    def names_outside(self, copied: Iterable[str]) -> dict[str, list[str]]:
        """By folder, the exported names that a port with these files lacks."""
        present = set(copied)
        names: dict[str, list[str]] = {folder: [] for folder in sorted(self.folders)}
        for name, path in self.homes.items():
            if path not in present:
                names[self.folder_of(path) or ""].append(name)
        return {folder: sorted(found) for folder, found in names.items() if found}


def _stands_out(model_type: str, title: str) -> bool:
    spelled = re.escape(model_type.replace("_", "-"))
    return len(model_type) >= _SHORTEST_INSIDE_A_WORD or bool(re.search(rf"(?<![a-z]){spelled}(?![a-z])", title))


def _part_types(configuration: str) -> Iterator[str]:
    for line in configuration.splitlines():
        if re.search(r"CONFIG_MAPPING|model_type|config_type|for_model", line):
            yield from _QUOTED.findall(line)


def _checkpoints_in_code(text: str) -> Iterator[str]:
    """Strings of the form `owner/name`, and any plain string on a line that speaks of a model, or right after one."""
    lines = text.splitlines()
    for before, line in zip(["", *lines], lines, strict=False):
        is_about_a_model = _ABOUT_A_MODEL.search(line) or _ABOUT_A_MODEL.search(before)
        yield from (name for name in _QUOTED.findall(line) if is_about_a_model or name.count("/") == 1)


def _checkpoints_in_settings(text: str) -> Iterator[str]:
    for line in text.splitlines():
        if about := _ABOUT_A_MODEL.search(line):
            yield from _CHECKPOINT.findall(line, about.end())[:3]
