"""Loading the table, and the rows that follow from others: method twins and in-place forms."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.mapping.parsed_files import parsed_files
from porter.mapping.schema import MODULE, SAME, TENSOR, Form, Row, RowError, parse_row
from porter.mapping.validation import validate_row
from porter.resources import data_folder

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT_VERSION = 1


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise PorterError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise PorterError(f"{path} is not valid TOML in UTF-8: {error}.", "Correct the file.") from error


@cache
def settings(topic: str) -> dict[str, Any]:
    """Knowledge that is no row, from `mappings/settings/`."""
    return read_toml(data_folder("mappings") / "settings" / f"{topic}.toml")


def _read_rows(path: Path, document: dict[str, Any], topic: str, *, validate: bool) -> Iterator[Row]:
    version = document.pop("version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        remedy = "Upgrade porter." if isinstance(version, int) else "Write the version as a number: version = 1."
        raise PorterError(f"{path} has format version {version!r}; this porter reads version 1.", remedy)
    for name, data in document.items():
        try:
            row = parse_row(name, topic, data)
            if validate:
                validate_row(row)
        except RowError as error:
            raise PorterError(f'{path}: ["{name}"]: {error}.', "See docs/mappings.md for the fields.") from error
        yield row


def _method_twin(function: Row) -> Row:
    """`x.f(a)` from `torch.f(x, a)`: the first parameter becomes the receiver."""

    def without_first(signature: str | None) -> str | None:
        return None if signature is None else signature.partition(",")[2].strip().removeprefix("/").lstrip(", ")

    first = (function.signature or "").partition(",")[0].strip()

    def on_self(form: Form) -> Form:
        return replace(
            form,
            to=re.sub(rf"\${first}\b", "$self", form.method or form.to),
            when=re.sub(rf"\b{first}\b", "self", form.when),
            signature=without_first(form.signature),
        )

    forms = function.forms if function.method == "function" else (Form(function.method),)
    return replace(
        function,
        name=f"{TENSOR}.{function.short_name}",
        aliases=tuple(f"{TENSOR}.{alias[6:]}" for alias in function.aliases if alias.count(".") == 1),
        signature=without_first(function.signature),
        forms=() if function.todo else tuple(map(on_self, forms)),
        helper="" if function.method == SAME else function.helper,
        differs="" if function.method == SAME else function.differs,
        method="",
        derived_from=function.name,
    )


def _in_place_twin(row: Row) -> Row:
    aliases = tuple(f"{alias}_" for alias in row.aliases)
    differs = "MindSpore's in-place methods change nothing on CPU, or are missing; porter writes the result back."
    return replace(row, name=f"{row.name}_", aliases=aliases, differs=differs, derived_from=row.name, in_place=True)


class Table:
    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows = {row.name: row for row in rows}
        twins = {twin.name: twin for row in self.rows.values() if row.method for twin in [_method_twin(row)]}
        every = twins | self.rows
        changeable = [
            row
            for row in every.values()
            if row.is_callable
            and row.owner in (TENSOR, "torch", "torch.nn.functional")
            and row.returns in ("", "tensor")
            and not (row.fields or row.name.endswith("_"))
        ]
        every = {twin.name: twin for twin in map(_in_place_twin, changeable)} | every
        self._by_name = {alias: row for row in every.values() for alias in row.aliases} | every
        self.all_rows = every
        self._elsewhere: dict[str, Row | None] = {}

    def get(self, name: str) -> Row | None:
        """The row of a dotted name, through aliases and the private modules that define public names."""
        if row := self._by_name.get(name):
            return row
        if name not in self._elsewhere:
            public = (pattern.sub(public, name, count=1) for pattern, public in self._moved if pattern.match(name))
            self._elsewhere[name] = self._by_name.get(next(public, ""))
        return self._elsewhere[name]

    def member(self, owner: str, name: str) -> Row | None:
        return self._by_name.get(f"{owner}.{name}")

    @cached_property
    def _moved(self) -> list[tuple[re.Pattern[str], str]]:
        return [(re.compile(pattern), public) for pattern, public in settings("libraries")["moved"].items()]

    @cached_property
    def roots(self) -> frozenset[str]:
        """Top-level packages that the table has rows for."""
        return frozenset(name.partition(".")[0] for name in self.rows)

    @cached_property
    def layers(self) -> list[Row]:
        return [row for row in self.rows.values() if row.is_layer and row.name != MODULE]

    @cached_property
    def member_names(self) -> frozenset[str]:
        """Every method and attribute of a class that has rows."""
        owners = {TENSOR, MODULE} | {name for name, row in self.rows.items() if not row.namespace}
        return frozenset(name.rpartition(".")[2] for name in self._by_name if name.rpartition(".")[0] in owners)

    @cached_property
    def field_names(self) -> frozenset[str]:
        return frozenset(name for row in self.rows.values() for name in row.fields)

    @cached_property
    def tensor_names(self) -> frozenset[str]:
        """PyTorch's names for the tensors that some layer keeps differently."""
        return frozenset(name for row in self.layers for name in row.parameters)

    @cached_property
    def layer_attribute_names(self) -> frozenset[str]:
        return self.tensor_names | {name for row in self.layers for name in (*row.attributes, *row.children)}

    @cached_property
    def reserved_names(self) -> frozenset[str]:
        return frozenset(settings("cell")["reserved_names"])


@cache
def _built_in_rows() -> tuple[Row, ...]:
    folder = data_folder("mappings")
    paths = [path for path in sorted(folder.rglob("*.toml")) if path.parent.name != "settings"]
    rows: dict[str, Row] = {}
    for path, document in zip(paths, parsed_files(paths, read_toml), strict=True):
        for row in _read_rows(path, document, path.relative_to(folder).with_suffix("").as_posix(), validate=False):
            if row.name in rows:
                raise PorterError(f'{path}: ["{row.name}"] is also in {rows[row.name].topic}.toml.', "Keep one.")
            rows[row.name] = row
    return tuple(rows.values())


@cache
def _built_in_table() -> Table:
    return Table(_built_in_rows())


def load_table(own_files: Iterable[Path] = ()) -> Table:
    """The built-in table, with the rows of `own_files` added or overriding."""
    own = [row for path in own_files for row in _read_rows(Path(path), read_toml(Path(path)), "own", validate=True)]
    return Table([*_built_in_rows(), *own]) if own else _built_in_table()
