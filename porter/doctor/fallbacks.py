"""The mapping file that turns down the Ascend forms which fail on the user's device."""

import json
import os
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from porter.doctor.checkup import DoctorResult
from porter.errors import PorterError
from porter.files import refuse_overwrite, write_whole
from porter.mapping.loading import PORTABLE_KEY
from porter.mapping.toml_files import FORMAT_VERSION, read_toml

_HEADER = "# Written by `porter doctor`. With --mappings, these APIs keep their portable form in a port for Ascend."
_REASON_LENGTH = 100


def check_fallbacks_path(path: Path, force: bool) -> None:
    if os.path.isdir(path):
        raise PorterError(f"{path} is a folder.", "Give the mapping file a name.")
    if not _is_own(path):
        refuse_overwrite(path, force)


def _is_own(path: Path) -> bool:
    """Porter wrote it, and nobody has added rows."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK) or not path.read_bytes().startswith(_HEADER.encode()):
        return False
    return read_toml(path).keys() <= {"version", PORTABLE_KEY}


def better_when_portable(ascend: DoctorResult, portable: DoctorResult) -> dict[str, str]:
    """The APIs that have fewer problems in their portable form, each with its first one."""
    ascend_counts = Counter(trial.program.api for trial in ascend.problems)
    portable_counts = Counter(trial.program.api for trial in portable.problems)
    reasons = {trial.program.api: f"{trial.verdict}: {trial.detail}" for trial in reversed(ascend.problems)}
    return {api: reasons[api] for api, count in ascend_counts.items() if portable_counts[api] < count}


def write_fallbacks(path: Path, reasons: Mapping[str, str], tried: Collection[str]) -> bool:
    """What an earlier run listed stays, unless this one has `tried` its Ascend form again. Says whether it wrote."""
    earlier = read_toml(path).get(PORTABLE_KEY, []) if _is_own(path) else []
    listed = {api: "from an earlier run" for api in earlier if api not in tried} | dict(reasons)
    if not listed and not earlier:
        return False
    lines = [f"    {json.dumps(api)},  # {_as_comment(reason)}" for api, reason in sorted(listed.items())]
    write_whole(path, "\n".join([_HEADER, f"version = {FORMAT_VERSION}", f"{PORTABLE_KEY} = [", *lines, "]\n"]))
    return True


def _as_comment(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:_REASON_LENGTH])
