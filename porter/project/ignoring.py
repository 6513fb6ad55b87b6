"""Which paths git ignores, as git itself says."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path, PurePosixPath

from porter.errors import PorterError

_TIMEOUT_SECONDS = 300


def has_git() -> bool:
    return shutil.which("git") is not None


def ignored_paths(root: Path) -> set[str]:
    """What the .gitignore files under `root` leave out, short of nested repositories. A folder ends in a slash.

    Patterns above `root`, and the user's global ones, do not count: the source was asked for by name. An empty
    repository stands in for the real one, so this also works on a download that has none.
    """
    with tempfile.TemporaryDirectory() as empty:
        _git(root, "init", "--quiet", "--bare", "--template=", empty)
        options = ["--others", "--ignored", "--directory", "--exclude-per-directory=.gitignore"]
        return _paths(_git(root, f"--git-dir={empty}", "--work-tree=.", "ls-files", "-z", *options))


def tracked_paths(root: Path) -> set[str]:
    """Committed files and their folders, which come along in spite of a pattern. None outside a repository."""
    files = _paths(_git(root, "ls-files", "-z", may_fail=True))
    folders = {f"{folder}/" for file in files for folder in PurePosixPath(file).parents}
    submodules = {f"{file}/" for file in files}  # git lists one as a file
    return files | folders | submodules


def _paths(listing: bytes) -> set[str]:
    return set(os.fsdecode(listing).split("\0")) - {""}


def _git(folder: Path, *arguments: str, may_fail: bool = False) -> bytes:
    command = ["git", "-c", "core.fsmonitor=false", *arguments]  # a repository's own settings must start no program
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}  # set in hooks
    remedy = "Check that `git ls-files` works there."
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, timeout=_TIMEOUT_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PorterError(f"git cannot list the files of {folder}: {error}.", remedy) from error
    if done.returncode and not may_fail:
        raise PorterError(f"git cannot list the files of {folder}: {os.fsdecode(done.stderr).strip()}", remedy)
    return done.stdout


class Ignored:
    """Tell it of each folder that a walk enters, outer ones first. A folder is "" or ends in a slash."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._repositories = [""]
        self._asked: set[str] = set()
        self._ignored: set[str] = set()
        self._tracked: set[str] = set()
        self.lacks_git = False

    def enter(self, folder: str, names: set[str]) -> None:
        if ".git" in names:
            self._repositories.append(folder)
        if ".gitignore" in names:
            self._ask_git(self._repository_of(folder))

    def _repository_of(self, path: str) -> str:
        return max((folder for folder in self._repositories if path.startswith(folder)), key=len)

    def _ask_git(self, repository: str) -> None:
        if repository in self._asked:
            return
        self._asked.add(repository)
        if not has_git():
            self.lacks_git = True
        elif ignored := ignored_paths(self._root / repository):
            self._ignored |= {repository + path for path in ignored}
            self._tracked |= {repository + path for path in tracked_paths(self._root / repository)}

    def match(self, path: str) -> bool:
        if not self._ignored or path in self._tracked:
            return False
        repository = self._repository_of(path)  # the patterns of an outer one stop at its border
        places = [path, *(f"{folder}/" for folder in PurePosixPath(path).parents)]
        return any(place in self._ignored for place in places if len(place) > len(repository))
