"""Deciding, file by file, what a run does to the output. Nothing is written here."""

import os
import stat
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from porter.analysis.source.file import Source, SourceError
from porter.errors import PorterError
from porter.findings import Finding, Reason
from porter.project.merge import first_conflict, merge_file
from porter.project.sources import digest_of, file_digest
from porter.project.state import FOLDER, Entry, EntryKind, State


@dataclass(frozen=True)
class Link:
    target: str


Content = bytes | Path | Link  # a Path is a file to copy


@dataclass
class Generated:
    """`content` is None where it is as last time, and so among the state's texts."""

    entry: Entry
    content: Content | None = None


@dataclass
class FileStep:
    """`content` is None for a removal."""

    path: str
    action: str
    content: Content | None
    executable: bool | None = None  # None: as the file that it replaces


def link_digest(target: str) -> str:
    return digest_of(b"\0link\0" + os.fsencode(target))


def present_digest(path: Path) -> str | None:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return link_digest(os.readlink(path))
        return file_digest(path) if stat.S_ISREG(mode) else "folder"
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise PorterError(f"Cannot read {path}: {error.strerror}.", "Check its permissions.") from error


@dataclass
class Plan:
    state: State
    entries: dict[str, Entry] = field(default_factory=dict)
    steps: list[FileStep] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    edited: dict[str, bytes] = field(default_factory=dict)  # files with hand edits, as they will be
    foreign: list[str] = field(default_factory=list)

    def place(self, path: str, new: Generated) -> None:
        old, present = self.state.entries.get(path), present_digest(self.state.root / path)
        self.entries[path] = new.entry
        keeps_mode = old and present and old.executable == new.entry.executable  # the user may have set another
        executable = None if keeps_mode else new.entry.executable
        if present == new.entry.digest:
            if old and executable is not None:
                self.steps.append(FileStep(path, "updated", self._content(path, new), executable))
        elif present is None:
            self.steps.append(FileStep(path, "created", self._content(path, new), executable))
        elif present == "folder":
            raise PorterError(f"{self.state.root / path} is a folder, and the port needs a file there.", "Move it.")
        elif old is None or present == old.digest:
            if old is None:
                self.foreign.append(path)
            self.steps.append(FileStep(path, "updated", self._content(path, new), executable))
        else:
            self._keep_edits(path, old, new, executable)

    def _content(self, path: str, new: Generated) -> Content:
        content = self.state.text(new.entry.digest) if new.content is None else new.content
        if content is None:
            damaged = self.state.root / FOLDER / "generated" / new.entry.digest
            raise PorterError(f"{damaged}, porter's copy of {path}, is damaged.", "Delete it and run again.")
        return content

    def _keep_edits(self, path: str, old: Entry, new: Generated, executable: bool | None) -> None:
        file = self.state.root / path
        edited = None if file.is_symlink() else file.read_bytes()
        if new.entry.digest == old.digest:
            if edited is not None:
                self._note_edited(path, edited)
            return
        merged = None if edited is None else self._merged(path, old, edited, new)
        if merged is None:
            self.entries[path] = old
            advice = "yours is kept, since it cannot be merged; move it away and run again to get the new one"
            self._report(path, Reason.CONFLICT, f"both you and the source changed it: {advice}")
            return
        self._note_edited(path, merged)
        if merged == edited:
            return
        if first_conflict(merged):
            self.steps.append(FileStep(path, "conflict", merged, executable))
            return
        self.steps.append(FileStep(path, "merged", merged, executable))
        if path.endswith(".py") and new.entry.port and new.entry.port.status != "failed":
            self._check_syntax(path, merged)

    def _merged(self, path: str, old: Entry, edited: bytes, new: Generated) -> bytes | None:
        content = self._content(path, new)
        base = self.state.text(old.digest)
        is_large_copy = base is None and old.kind == EntryKind.COPY  # of which no base is kept
        if isinstance(content, Link) or is_large_copy:
            return None
        if isinstance(content, Path):
            content = content.read_bytes()
        return merge_file(path, base or b"", edited, content)

    def _note_edited(self, path: str, content: bytes) -> None:
        self.edited[path] = content
        if line := first_conflict(content):
            self._report(path, Reason.CONFLICT, "your edit and the new port differ here; keep what is right", line)

    def _check_syntax(self, path: str, merged: bytes) -> None:
        try:
            Source.decode(merged).parse()
        except SourceError as error:
            self._report(path, Reason.CONFLICT, f"merged with your edits, but {error}", error.line)

    def carry(self, path: str) -> None:
        """A file that this run does not cover stays as it is, and keeps its helpers."""
        old = self.state.entries[path]
        if os.path.lexists(self.state.root / path):
            # Files may come and go before a run covers it again, unseen by its key.
            self.entries[path] = replace(old, port=old.port and replace(old.port, key=""))

    def retire(self, path: str, *, may_remove: bool) -> None:
        """A file that porter no longer generates goes, unless that would lose something."""
        old, present = self.state.entries[path], present_digest(self.state.root / path)
        if present is None:
            return
        if present == old.digest and may_remove:
            self.steps.append(FileStep(path, "removed", None))
            return
        self.entries[path] = replace(old, port=old.port and replace(old.port, key=""), stays=True)
        if not old.stays:
            gone = "the port no longer needs it" if old.kind == EntryKind.HELPER else "it is gone from the source"
            why = "you edited it" if present != old.digest else "it came from another source folder"
            self._report(path, Reason.GONE_UPSTREAM, f"{gone}, and is kept because {why}; delete it if it is obsolete")

    def _report(self, path: str, reason: Reason, message: str, line: int = 1) -> None:
        self.findings.append(Finding(path, line, 1, reason.value, message))

    def check(self, *, force: bool) -> None:
        root = self.state.root
        if self.foreign and not force:
            others = f" and {len(self.foreign) - 1} more" if len(self.foreign) > 1 else ""
            raise PorterError(
                f"{root / self.foreign[0]}{others} would be overwritten, and porter did not write it.",
                "Choose another output, or pass --force to replace it. Nothing was written.",
            )
        removed = {step.path for step in self.steps if step.content is None}
        paths = [*(step.path for step in self.steps), f"{FOLDER}/generated/text"]
        for folder in sorted({folder for path in paths for folder in PurePosixPath(path).parents[:-1]}):
            place = root / folder
            if str(folder) not in removed and (place.is_symlink() or (place.exists() and not place.is_dir())):
                kind = "a link, which porter does not write through" if place.is_symlink() else "a file"
                raise PorterError(f"{place} is {kind}, and the port needs a folder there.", "Move it.")
