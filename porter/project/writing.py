"""Carrying out a plan, whole or not at all: everything is written aside first, and then renamed into place."""

import os
import shutil
import signal
import stat
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from porter.errors import PorterError
from porter.files import has_ended
from porter.project.plan import FileStep, Link
from porter.project.state import FOLDER, STATE_FILE, TEXTS, State, stored_state

_ABANDONED_SECONDS = 600  # far longer than any run takes between two files
Undo = list[Callable[[], None]]


def write_output(
    old: State, new: State, steps: list[FileStep], texts: Mapping[str, bytes], folders: Iterable[str]
) -> None:
    """`texts` are the generated texts to remember, by digest; `folders` must exist although they are empty."""
    root = old.root
    _remove_abandoned_staging(root)
    steps = [*steps, *(FileStep(f"{TEXTS}/{key}", "created", zlib.compress(text, 1)) for key, text in texts.items())]
    steps.sort(key=lambda step: step.content is not None)  # a removed file may make room for a folder
    folders = [folder for folder in folders if not os.path.lexists(root / folder.rstrip("/"))]
    if not steps and not folders and new == old:
        return
    steps.append(FileStep(STATE_FILE, "updated", new.to_bytes()))
    undo: Undo = []
    staging = None
    try:
        _make_folder(root / FOLDER, undo)
        staging = Path(tempfile.mkdtemp(prefix=f"staging-{os.getpid()}-", dir=root / FOLDER))
        undo.append(partial(shutil.rmtree, staging))
        for index, step in enumerate(steps):
            _stage(step, root / step.path, staging / str(index))
        if stored_state(root) != old.stored:
            raise PorterError(f"Another run of porter wrote to {root} meanwhile.", "Run again. Nothing was changed.")
        with _uninterrupted():
            _swap(root, staging, steps, undo)
            for folder in folders:
                _make_folder(root / folder, undo)
            undo.clear()
            shutil.rmtree(staging, ignore_errors=True)
    except BaseException as error:
        with _uninterrupted(), suppress(OSError):  # where a step back fails, the staging folder keeps the old files
            for action in reversed(undo):
                action()
        if isinstance(error, OSError):
            cause = f"Cannot write {root}: {error.strerror or error}."
            raise PorterError(cause, "Check the permissions and the free disk space. Nothing was changed.") from error
        raise
    _tidy(old, new, steps)


def _remove_abandoned_staging(root: Path) -> None:
    """What runs that were killed left behind. Age tells where the process id was used again, or is not in the name."""
    for folder in (root / FOLDER).glob("staging-*"):
        with suppress(OSError):
            is_old = time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS
            if is_old or has_ended(folder.name.split("-")[1]):
                shutil.rmtree(folder)


def _make_folder(folder: Path, undo: Undo) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, undo)
        folder.mkdir()
        undo.append(folder.rmdir)


def _stage(step: FileStep, target: Path, staged: Path) -> None:
    if step.content is None:
        return
    if isinstance(step.content, Link):
        staged.symlink_to(step.content.target)
        return
    if isinstance(step.content, Path):
        shutil.copyfile(step.content, staged)
    else:
        staged.write_bytes(step.content)
    if step.action != "created" and target.is_file():
        shutil.copymode(target, staged)
    if step.executable is not None:
        _set_executable(staged, step.executable)


def _set_executable(file: Path, executable: bool) -> None:
    mode = stat.S_IMODE(file.stat().st_mode)
    whoever_may_read = (mode & 0o444) >> 2  # each read bit, moved to the place of its run bit
    wanted = mode | whoever_may_read if executable else mode & ~0o111
    if wanted != mode:
        file.chmod(wanted)


def _swap(root: Path, staging: Path, steps: list[FileStep], undo: Undo) -> None:
    for index, step in enumerate(steps):
        target, staged, backup = root / step.path, staging / str(index), staging / f"{index}.old"
        _make_folder(target.parent, undo)
        if existed := os.path.lexists(target):
            try:  # with a second name, the file is never missing, even if the process is killed
                os.link(target, backup, follow_symlinks=False)
            except (OSError, NotImplementedError):
                shutil.copy2(target, backup, follow_symlinks=False)
        if step.content is None:
            target.unlink()
        else:
            os.replace(staged, target)
        if existed:
            undo.append(partial(os.replace, backup, target))
        else:
            undo.append(target.unlink)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C and SIGTERM take effect after the block."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = {number: signal.signal(number, lambda got, _: received.append(got)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
        for got in received[:1]:
            signal.raise_signal(got)


def _tidy(old: State, new: State, steps: list[FileStep]) -> None:
    with suppress(OSError):
        for digest in old.texts - {entry.digest for entry in new.entries.values()}:
            (old.root / TEXTS / digest).unlink()
    for step in steps:
        if step.content is None:
            with suppress(OSError):  # the state folder keeps the root from being empty
                os.removedirs((old.root / step.path).parent)
