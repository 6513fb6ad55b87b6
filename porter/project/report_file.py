"""Where a report may go: porter replaces its own HTML, and nothing else without --force."""

import os
from pathlib import Path

from porter.errors import PorterError
from porter.files import refuse_overwrite


def check_report_path(path: Path, force: bool) -> None:
    if os.path.isdir(path):
        raise PorterError(f"{path} is a folder.", "Give the report a file name.")
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with path.open("rb") as file:
            if b'<meta name="generator" content="porter ' in file.read(500):
                return
    refuse_overwrite(path, force)
