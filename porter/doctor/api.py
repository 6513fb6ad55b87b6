"""The doctor, for the whole table or for the APIs that one source tree uses."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from porter.doctor.checkup import DoctorResult, check_rows
from porter.doctor.examining import Examination
from porter.doctor.fallbacks import better_when_portable, check_fallbacks_path, write_fallbacks
from porter.errors import PorterError
from porter.mapping import Row, Table, Target, load_table
from porter.mapping.choices import Choices
from porter.mapping.project_settings import listed, read_project_settings
from porter.mapping.remembered import remembered_arguments
from porter.project.options import PathLike, read_options
from porter.project.scan import scan
from porter.project.state import read_state
from porter.project.tree import check_source
from porter.runtime.watching import Progress

SAMPLE_TIMEOUT = 120.0  # an accelerator may compile a kernel on its first use


def run_doctor(
    source: PathLike | None = None,
    *,
    only: Iterable[str] = (),
    mappings: Iterable[PathLike] = (),
    target: str | None = None,
    device: str | None = None,
    timeout: float | None = SAMPLE_TIMEOUT,
    progress: Progress | None = None,
    compiled: bool = False,
    fallbacks: PathLike | None = None,
    force: bool = False,
) -> DoctorResult:
    """Run the table's samples on the installed MindSpore, and compare them with the installed PyTorch.

    `source` narrows them to the APIs that it uses, `only` to names that match patterns such as "torch.nn.Conv*".
    The samples run in another process. One that kills it or takes more than `timeout` seconds is reported, and the
    rest still run. With `timeout=None` they run in this process. With `compiled`, they run under `ms.jit`, forward and
    backward, and are compared with the eager port.

    `source` may also be a port, which stands for its own source and options. Where nothing names a `target`, it is
    "ascend" on that device. An Ascend form that fails is tried again in its portable form, and the mapping file
    `fallbacks` lists those that do better so. `force` replaces a file of that name that porter did not write.
    """
    subject = _subject(source, listed(mappings), target, device)
    fallback_file = Path(fallbacks) if fallbacks and subject.target is Target.ASCEND else None
    if fallback_file:
        check_fallbacks_path(fallback_file, force)
    rows_of_user = read_options(subject.folder, subject.mappings).mappings
    table = load_table(rows_of_user, subject.target)
    rows = _rows_to_try(table, subject, listed(only))
    examination = Examination(device, timeout, subject.folder.resolve())
    ascend_apis = {row.name for row in rows if row.portable}
    if subject.target is Target.ASCEND:
        table = load_table(rows_of_user, subject.target, _not_in_question(table, ascend_apis))
    result = check_rows(table, rows, examination, progress, compiled)
    result.target = subject.target.value

    reasons = {}
    if failing := [api for api in result.failing_apis if api in ascend_apis]:
        portable = load_table(rows_of_user)
        second_try = check_rows(portable, [portable.rows[api] for api in failing], examination, progress, compiled)
        reasons = better_when_portable(result, second_try)
    result.fall_back = sorted(reasons)
    if fallback_file and write_fallbacks(fallback_file, reasons, tried=ascend_apis):
        result.fallback_file = str(fallback_file)
    return result


def _not_in_question(table: Table, apis: set[str]) -> list[str]:
    """A sample calls other APIs too, whose Ascend forms must not fail it. A class goes with its methods."""
    owners = {table.rows[api].owner for api in apis}
    others = (row for row in table.rows.values() if row.portable and row.name not in {*apis, *owners})
    return [row.name for row in others if row.owner not in apis]


class _Subject(NamedTuple):
    """The PyTorch code whose APIs are tried, if any, and how its port is made."""

    source: Path | None
    folder: Path
    mappings: list[PathLike]
    target: Target


def _subject(source: PathLike | None, mappings: list[PathLike], target: str | None, device: str | None) -> _Subject:
    choices = Choices.given(target)
    code = None if source is None else Path(source)
    origin = read_state(code).source if code and code.is_dir() else ""
    if code and origin:  # a port, which knows how it was made
        choices = choices.over(Choices.read(code))
        mappings = mappings or [*remembered_arguments(code)]
        code = Path(os.path.normpath(code.resolve() / origin))
    folder = Path() if code is None else check_source(code)
    project = read_project_settings(folder.resolve())
    is_open = not origin and "target" not in project.values
    default = Target.ASCEND if is_open and device == "Ascend" else project.target
    return _Subject(code, folder, mappings, choices.target or default)


def _rows_to_try(table: Table, subject: _Subject, patterns: list[str]) -> list[Row]:
    if subject.source is not None:
        uses = scan(subject.source, mappings=subject.mappings, target=subject.target).apis
        names = [use.description.api for use in uses]
    else:
        names = list(table.all_rows if patterns else table.rows)
    if patterns:
        names = _matching(names, patterns)
    rows = {row.name: row for name in names if (row := _row_with_samples(table, name))}
    return list(rows.values())


def _matching(names: list[str], patterns: list[str]) -> list[str]:
    found = [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]
    if not found:
        raise PorterError(f"No row matches {', '.join(patterns)}.", "Give a full name, such as torch.nn.Conv2d.")
    return found


def _row_with_samples(table: Table, name: str) -> Row | None:
    """A method twin or an in-place form is tried by the row that it follows from."""
    row = table.get(name)
    if row and row.derived_from:
        return _row_with_samples(table, row.derived_from)
    return row
