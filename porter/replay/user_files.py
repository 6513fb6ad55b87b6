"""A replayed script saves checkpoints as in any run. Afterwards the user's files are put back."""

import json
import os
import shutil
import sys
import uuid
from pathlib import Path
from typing import Any

from porter.replay.stage import ScriptStage

_JOURNAL = "journal.jsonl"
_NO_DESCRIPTOR = (-1, None)
_WRITING = os.O_WRONLY | os.O_RDWR


class FileJournal:
    """Copies a file before the script first replaces or removes it."""

    def __init__(self, folder: Path, stage: ScriptStage | None) -> None:
        self.folder, self._stage = folder, stage
        self.seen: set[str] = set()
        self.saved: set[str] = set()
        sys.addaudithook(self._audit)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        """`args` are those of Python's audit event. A path relative to a folder's descriptor cannot be followed."""
        if event == "open":
            path, _, flags = args
            # A new file is noted too, so that it is not taken for the user's when it goes again.
            is_new = flags & os.O_CREAT and not os.path.exists(path)
            if flags & os.O_TRUNC or is_new or (flags & _WRITING and self._is_in_source(path)):
                self.before_change(path)
        elif event == "os.mkdir":
            if self._is_in_source(args[0]):
                self.before_change(args[0])
        elif event == "os.remove" and args[1] in _NO_DESCRIPTOR:
            self.before_change(args[0])
        elif event == "os.rename" and args[2] in _NO_DESCRIPTOR:
            self._before_rename(source=args[0], target=args[1])
        elif event == "shutil.rmtree" and all(descriptor in _NO_DESCRIPTOR for descriptor in args[1:]):
            for parent, _, names in os.walk(os.fsdecode(args[0])):
                for name in names:
                    self.before_change(os.path.join(parent, name))

    def _is_in_source(self, target: object) -> bool:
        """A staged script can still get there by an absolute path, and is to leave nothing behind."""
        if self._stage is None or not isinstance(target, str | bytes | os.PathLike):
            return False
        return Path(os.path.abspath(os.fsdecode(target))).is_relative_to(self._stage.source)

    def _is_staged(self, path: str) -> bool:
        return self._stage is not None and Path(path).is_relative_to(self._stage.top)

    def _before_rename(self, source: str, target: str) -> None:
        self.before_change(source)
        if os.path.abspath(source) in self.saved:  # a checkpoint that was written under a temporary name
            self.before_saving(target)
        else:
            self.before_change(target)

    def before_change(self, target: object) -> None:
        if not isinstance(target, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(target))
        if path in self.seen or path.startswith((str(self.folder.parent), "/dev/", "/proc/", "/sys/")):
            return
        if self._is_staged(path):
            return
        self.seen.add(path)
        if os.path.isfile(path):
            self._note(path, str(shutil.copy2(path, self.folder / uuid.uuid4().hex)))
        elif self._is_in_source(path) and not os.path.lexists(path):
            self._note(path, None)

    def before_saving(self, target: object) -> None:
        """A new checkpoint is removed too, or a script that resumes by itself would start from it next time."""
        path = target if isinstance(target, os.PathLike) else getattr(target, "name", target)
        if self._stage:
            self._stage.before_writing(path)  # the frameworks write from C++, which raises no audit event
        self.before_change(path)
        if isinstance(path, str | os.PathLike) and not self._is_staged(os.path.abspath(path)):
            self.saved.add(os.path.abspath(path))
            self._note(os.path.abspath(path), None)

    def _note(self, path: str, backup: str | None) -> None:
        with (self.folder / _JOURNAL).open("a", encoding="utf-8") as journal:
            journal.write(json.dumps([path, backup]) + "\n")


def restore_files(folder: Path) -> None:
    journal = folder / _JOURNAL
    if not journal.exists():
        return
    earliest: dict[str, str | None] = {}
    for line in journal.read_text(encoding="utf-8").splitlines():
        earliest.setdefault(*json.loads(line))
    for path, backup in reversed(earliest.items()):  # a new folder's files go before it
        target = Path(path)
        if backup is None and target.is_dir() and not any(target.iterdir()):
            target.rmdir()
        if target.is_file() and (backup is None or not os.access(target, os.W_OK)):
            target.unlink()
        if backup is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(backup, target)
