"""What a pack says about porting a library: the `[libraries.NAME]` tables of its manifests."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion

from porter.errors import PorterError
from porter.findings import Finding
from porter.mapping.packs import Pack
from porter.mapping.parsed_files import Document
from porter.mapping.toml_files import FORMAT_VERSION, check_version, read_toml

_FIELDS = {
    "tested": str,
    "thin": bool,
    "lazy": bool,
    "registries": dict,
    "replace": dict,
    "changes": list,
    "harmless": dict,
    "leave_out": list,
    "optional": dict,
    "contains": dict,
    "architectures": dict,
}
_REMEDY = "See docs/packs.md for the fields."


@dataclass(frozen=True)
class TextChange:
    file: str
    old: str
    new: str
    why: str
    versions: str = ""

    def is_for(self, version: str) -> bool:
        try:
            return not self.versions or SpecifierSet(self.versions).contains(version, prereleases=True)
        except InvalidVersion:
            return False


@dataclass(frozen=True)
class ArchitectureRules:
    """For a library with one folder for each kind of model, of which a project needs a few."""

    folder: str
    shared: list[str] = field(default_factory=list)
    always: list[str] = field(default_factory=list)
    hints: dict[str, str] = field(default_factory=dict)
    defaults: str = ""


@dataclass(frozen=True)
class Recipe:
    """Paths are relative to the library's package. docs/packs.md explains each field."""

    tested: str = ""
    thin: bool = False
    lazy: bool = False
    registries: dict[str, str] = field(default_factory=dict)
    replace: dict[str, str] = field(default_factory=dict)
    changes: tuple[TextChange, ...] = ()
    harmless: dict[str, str] = field(default_factory=dict)
    leave_out: list[str] = field(default_factory=list)
    optional: dict[str, list[str]] = field(default_factory=dict)
    architectures: ArchitectureRules | None = None
    added: dict[str, Path] = field(default_factory=dict)  # the pack's own files for the library

    def is_harmless(self, finding: Finding) -> bool:
        file = finding.path.partition("/")[2]
        keys = (finding.api, f"{file}: {finding.api}", f"{file}: {finding.code}")
        return any(fnmatchcase(key, pattern) for pattern in self.harmless for key in keys)


def read_recipes(packs: Iterable[Pack]) -> dict[str, Recipe]:
    """By the library's import name. A later pack's recipe replaces an earlier one."""
    recipes: dict[str, Recipe] = {}
    for pack in packs:
        tables: dict[str, Document] = {}
        for manifest in pack.manifests:
            for name, fields in _tables(manifest).items():
                _merge(tables.setdefault(name, {}), _checked(manifest, name, fields))
        for fields in tables.values():
            for folder, part in fields.pop("contains", {}).items():
                if part not in tables:
                    raise PorterError(f"{pack.path}: `contains` names {part}, which the pack lacks.", _REMEDY)
                _merge(fields, _inside(folder, tables[part]))
        recipes |= {name: _recipe(pack, name, fields) for name, fields in tables.items()}
    return recipes


def _tables(manifest: Path) -> Document:
    document = read_toml(manifest)
    check_version(manifest, document.pop("version", FORMAT_VERSION))
    libraries = document.pop("libraries", {})
    if document or not isinstance(libraries, dict):
        raise PorterError(f"{manifest} may hold only `version` and [libraries.NAME] tables.", _REMEDY)
    return libraries


def _checked(manifest: Path, name: str, fields: Document) -> Document:
    place = f"{manifest}: [libraries.{name}]"
    if not isinstance(fields, dict):
        raise PorterError(f"{place} is not a table.", _REMEDY)
    versions = fields.pop("versions", "")
    for key, value in fields.items():
        if key not in _FIELDS or not isinstance(value, _FIELDS[key]):
            raise PorterError(f"{place} cannot have {key} = {value!r}.", _REMEDY)
    try:
        fields["changes"] = [TextChange(**{"versions": versions, **change}) for change in fields.get("changes", ())]
        for change in fields["changes"]:
            SpecifierSet(change.versions)
    except TypeError as error:
        raise PorterError(f"{place}: each of `changes` needs exactly file, old, new and why.", _REMEDY) from error
    except InvalidSpecifier as error:
        raise PorterError(f"{place}: {error}.", 'Write versions as pip does, such as ">=5".') from error
    return fields


def _merge(merged: Document, fields: Document) -> None:
    """The manifests of one pack add to each other's lists and tables."""
    for key, value in fields.items():
        if isinstance(value, list):
            merged[key] = [*merged.get(key, ()), *value]
        elif isinstance(value, dict):
            merged[key] = merged.get(key, {}) | value
        else:
            merged[key] = value


def _inside(folder: str, fields: Document) -> Document:
    """What a library's fields say about its files, for a copy of it that is a folder of another library."""
    optional = fields.get("optional", {})
    return {
        "replace": {f"{folder}/{file}": text for file, text in fields.get("replace", {}).items()},
        "changes": [replace(change, file=f"{folder}/{change.file}") for change in fields["changes"]],
        "harmless": {f"{folder}/{key}" if ": " in key else key: why for key, why in fields.get("harmless", {}).items()},
        "leave_out": [f"{folder}/{files}" for files in fields.get("leave_out", ())],
        "optional": {name: [f"{folder}/{files}" for files in optional[name]] for name in optional},
    }


def _recipe(pack: Pack, name: str, fields: Document) -> Recipe:
    fields["changes"] = tuple(fields["changes"])
    if "architectures" in fields:
        try:
            fields["architectures"] = ArchitectureRules(**fields["architectures"])
        except TypeError as error:
            raise PorterError(f"{pack.path}: [libraries.{name}.architectures] is wrong: {error}.", _REMEDY) from error
    return Recipe(**fields, added=pack.files_for(name))
