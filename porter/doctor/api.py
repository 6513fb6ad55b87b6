"""The doctor, for the whole table or for the APIs that one source tree uses."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from porter.doctor.checkup import DoctorResult, check_rows
from porter.doctor.examining import Examination
from porter.errors import PorterError
from porter.mapping import Row, Table, load_table
from porter.mapping.choices import Choices
from porter.project.options import PathLike, read_options
from porter.project.scan import scan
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
) -> DoctorResult:
    """Run the table's samples on the installed MindSpore, and compare them with the installed PyTorch.

    `source` narrows them to the APIs that it uses, `only` to names that match patterns such as "torch.nn.Conv*".
    The samples run in another process. One that kills it or takes more than `timeout` seconds is reported, and the
    rest still run. With `timeout=None` they run in this process. With `compiled`, they run under `ms.jit`, forward and
    backward, and are compared with the eager port.
    """
    folder = Path() if source is None else check_source(Path(source))
    options = read_options(folder, mappings, choices=Choices.given(target))
    table = load_table(options.mappings, options.target)
    patterns = [only] if isinstance(only, str) else list(only)
    if source is not None:
        names = [use.description.api for use in scan(source, mappings=mappings, target=target).apis]
    else:
        names = list(table.all_rows if patterns else table.rows)
    if patterns:
        names = _matching(names, patterns)
    rows = {row.name: row for name in names if (row := _row_with_samples(table, name))}
    return check_rows(table, rows.values(), Examination(device, timeout, folder.resolve()), progress, compiled)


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
