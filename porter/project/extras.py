"""Files that other commands write into an output, such as weights and reports: reruns may replace those only."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from porter.errors import PorterError
from porter.project.plan import present_digest
from porter.project.state import read_state
from porter.project.writing import write_output


def refuse_foreign(root: Path, names: Iterable[str], force: bool) -> None:
    """Call it before the work. `names` are relative to the output's root, which need not exist yet."""
    state = read_state(root)
    for name in names:
        if not force and present_digest(root / name) not in (None, state.extras.get(name)):
            cause = "has changed since porter wrote it" if name in state.extras else "exists, and is not porter's"
            raise PorterError(f"{root / name} {cause}.", "Move it, or pass --force to replace it.")


def record_extras(root: Path, names: Iterable[str]) -> None:
    """Call it once the files are written. A name without a file is passed over."""
    state = read_state(root)
    digests = {name: digest for name in names if (digest := present_digest(root / name))}
    write_output(state, replace(state, extras=dict(sorted((state.extras | digests).items()))), [], {}, [])
