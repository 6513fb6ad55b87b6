"""Building the table from porter's own rows, its packs, and the user's files and packs."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from porter.errors import PorterError
from porter.mapping.ascend import for_ascend
from porter.mapping.packs import Pack, built_in_packs, read_packs
from porter.mapping.parsed_files import Document, parsed_files
from porter.mapping.project_settings import listed, read_project_settings
from porter.mapping.remembered import remembered_near
from porter.mapping.schema import Row, RowError, parse_row
from porter.mapping.table import Table
from porter.mapping.targets import Target
from porter.mapping.toml_files import FORMAT_VERSION, check_version, read_toml
from porter.mapping.validation import validate_row
from porter.resources import data_folder

PathLike = str | os.PathLike[str]
OWN_TOPIC = "own"
PORTABLE_KEY = "portable"
_NOT_ROWS = ("settings", "packs", "ascend")


def load_table(
    sources: Iterable[PathLike] = (), target: Target = Target.PORTABLE, kept_portable: Collection[str] = ()
) -> Table:
    """The built-in table, with the user's mapping files and packs added. Later rows override earlier ones.

    The rows named in `kept_portable` have their portable form in any target.
    """
    packs = read_packs(map(Path, listed(sources)))
    if not packs and not kept_portable:
        return _built_in_table(target)
    own_rows = {path: _own_rows(path) for pack in packs for path in pack.row_files}
    built_in = _rows_for(target, [*kept_portable, *(name for path in own_rows for name in _kept_portable(path))])
    table = Table([*built_in, *(row for rows in own_rows.values() for row in rows)], packs, target)
    for path, rows in own_rows.items():
        _check_helpers_exist(table, path, rows)
    return table


def table_for(mappings: Iterable[PathLike] = (), near: Iterable[PathLike] = ()) -> Table:
    """The table for a command that is given files of a project or of a port.

    It holds the rows that `[tool.porter]` names for those files, then those that made the port, then `mappings`.
    """
    configured: list[Path] = []
    remembered: list[Path] = []
    for place in (Path(path).resolve() for path in near):
        if of_port := remembered_near(place):
            remembered += of_port
        else:
            # A port has a copy of its source's pyproject.toml, whose paths may lead nowhere from there.
            configured += [path for path in read_project_settings(place).mappings if path.exists()]
    return load_table([*configured, *remembered, *listed(mappings)])


def _parse_rows(path: Path, document: Document, topic: str) -> Iterator[Row]:
    check_version(path, document.pop("version", FORMAT_VERSION))
    for name, data in document.items():
        try:
            row = parse_row(name, topic, data)
            if topic == OWN_TOPIC:  # the tests validate the built-in rows, which spares every start
                validate_row(row)
        except RowError as error:
            raise PorterError(f'{path}: ["{name}"]: {error}.', "See docs/mappings.md for the fields.") from error
        yield row


def _own_rows(path: Path) -> list[Row]:
    document = read_toml(path)
    document.pop(PORTABLE_KEY, None)
    return list(_parse_rows(path, document, OWN_TOPIC))


def _kept_portable(path: Path) -> list[str]:
    """The APIs for which this mapping file turns down the Ascend form."""
    names = read_toml(path).get(PORTABLE_KEY, [])
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise PorterError(f"{path}: {PORTABLE_KEY} is {names!r}.", f'Write a list: {PORTABLE_KEY} = ["torch.nn.GELU"].')
    rows = []
    for name in names:
        row = _built_in_table(Target.PORTABLE).get(name)
        if row is None:
            raise PorterError(f"{path}: {PORTABLE_KEY} names {name}, which has no row.", "Give its full PyTorch name.")
        rows.append(row.derived_from or row.name)
    return rows


def _rows_for(target: Target, kept_portable: Collection[str] = ()) -> Sequence[Row]:
    return for_ascend(_built_in_rows(), kept_portable) if target is Target.ASCEND else _built_in_rows()


def _check_helpers_exist(table: Table, path: Path, rows: list[Row]) -> None:
    for row in rows:
        templates = [row.type, *row.cells, *row.attributes.values(), *(form.to for form in row.forms)]
        named = {row.helper, *re.findall(r"\bms_compat\.(\w+)", " ".join(templates))} - {""}
        if missing := named - table.helpers.homes.keys():
            cause = f'{path}: ["{row.name}"]: there is no ms_compat.{min(missing)}.'
            raise PorterError(cause, "Define it in a pack (docs/packs.md), or write the form out in `to`.")


def _built_in_topics() -> dict[Path, str]:
    folder = data_folder("mappings")
    topics = {}
    for path in sorted(folder.rglob("*.toml")):
        inside = path.relative_to(folder)
        if inside.parts[0] not in _NOT_ROWS:
            topics[path] = inside.with_suffix("").as_posix()
    for pack in built_in_packs():
        topics |= _topics_of(pack)
    return topics


def _topics_of(pack: Pack) -> dict[Path, str]:
    return {path: f"{pack.name}/{path.stem}" for path in pack.row_files}


@cache
def _built_in_rows() -> tuple[Row, ...]:
    topics = _built_in_topics()
    rows: dict[str, Row] = {}
    for path, document in zip(topics, parsed_files(list(topics), read_toml), strict=True):
        for row in _parse_rows(path, document, topics[path]):
            if row.name in rows:
                raise PorterError(f'{path}: ["{row.name}"] is also in {rows[row.name].topic}.toml.', "Keep one.")
            rows[row.name] = row
    return tuple(rows.values())


@cache
def _built_in_table(target: Target) -> Table:
    return Table(_rows_for(target), target=target)
