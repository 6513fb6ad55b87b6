"""What a pack says about porting a library: the `[libraries.NAME]` tables of its pack.toml."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from porter.errors import PorterError
from porter.findings import Finding
from porter.mapping.packs import Pack
from porter.mapping.parsed_files import Document
from porter.mapping.toml_files import FORMAT_VERSION, check_version, read_toml

_FIELDS = {"tested": str, "thin": bool, "registries": dict, "replace": dict, "changes": list, "harmless": dict}
_REMEDY = "See docs/packs.md for the fields."


@dataclass(frozen=True)
class TextChange:
    file: str
    old: str
    new: str
    why: str


@dataclass(frozen=True)
class Recipe:
    """Paths are relative to the library's package. docs/packs.md explains each field."""

    tested: str = ""
    thin: bool = False
    registries: dict[str, str] = field(default_factory=dict)
    replace: dict[str, str] = field(default_factory=dict)
    changes: tuple[TextChange, ...] = ()
    harmless: dict[str, str] = field(default_factory=dict)

    def is_harmless(self, finding: Finding) -> bool:
        file = finding.path.partition("/")[2]
        keys = (finding.api, f"{file}: {finding.api}", f"{file}: {finding.code}")
        return any(key in self.harmless for key in keys)


def read_recipes(packs: Iterable[Pack]) -> dict[str, Recipe]:
    """By the library's import name. A later pack's recipe replaces an earlier one."""
    recipes: dict[str, Recipe] = {}
    for manifest in (pack.manifest for pack in packs if pack.manifest):
        document = read_toml(manifest)
        check_version(manifest, document.pop("version", FORMAT_VERSION))
        libraries = document.pop("libraries", {})
        if document or not isinstance(libraries, dict):
            raise PorterError(f"{manifest} may hold only `version` and [libraries.NAME] tables.", _REMEDY)
        recipes |= {name: _recipe(manifest, name, fields) for name, fields in libraries.items()}
    return recipes


def _recipe(manifest: Path, name: str, fields: Document) -> Recipe:
    place = f"{manifest}: [libraries.{name}]"
    if not isinstance(fields, dict):
        raise PorterError(f"{place} is not a table.", _REMEDY)
    for key, value in fields.items():
        if key not in _FIELDS or not isinstance(value, _FIELDS[key]):
            raise PorterError(f"{place} cannot have {key} = {value!r}.", _REMEDY)
    try:
        changes = tuple(TextChange(**change) for change in fields.pop("changes", ()))
    except TypeError as error:
        raise PorterError(f"{place}: each of `changes` needs exactly file, old, new and why.", _REMEDY) from error
    return Recipe(**fields, changes=changes)
