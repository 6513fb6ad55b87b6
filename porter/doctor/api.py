"""The doctor, for the whole table or for the APIs that one source tree uses."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from porter.doctor.checkup import DoctorResult, check_rows
from porter.errors import PorterError
from porter.mapping import Row, Table, load_table
from porter.project.options import PathLike, read_options
from porter.project.reuse import Progress
from porter.project.scan import scan
from porter.project.tree import check_source


def run_doctor(
    source: PathLike | None = None,
    *,
    only: Iterable[str] = (),
    mappings: Iterable[PathLike] = (),
    device: str | None = None,
    progress: Progress | None = None,
) -> DoctorResult:
    """Run the table's samples on the installed MindSpore, and compare them with the installed PyTorch.

    `source` narrows them to the APIs that it uses, `only` to names that match patterns such as "torch.nn.Conv*".
    """
    files = read_options(Path() if source is None else check_source(Path(source)), mappings).mappings
    table = load_table(files)
    names = list(table.rows)
    if source is not None:
        names = [use.description.api for use in scan(source, mappings=mappings).apis]
    if patterns := [only] if isinstance(only, str) else list(only):
        known = names if source is not None else table.all_rows
        names = [name for name in known if any(fnmatchcase(name, pattern) for pattern in patterns)]
        if not names:
            raise PorterError(f"No row matches {', '.join(patterns)}.", "Give a full name, such as torch.nn.Conv2d.")
    rows = {row.name: row for name in names if (row := _row_with_samples(table, name))}
    return check_rows(table, rows.values(), device, progress)


def _row_with_samples(table: Table, name: str) -> Row | None:
    """A method twin or an in-place form is tried by the row that it follows from."""
    row = table.get(name)
    return _row_with_samples(table, row.derived_from) if row and row.derived_from else row
