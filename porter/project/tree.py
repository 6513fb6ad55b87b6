"""Finding the files of a source: which are ported, which are copied, and which stay behind."""

import os
import re
import stat
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from porter.errors import PorterError
from porter.findings import Finding, Reason
from porter.project.ignoring import Ignored
from porter.project.left_out_imports import left_out_imports
from porter.project.options import Options
from porter.project.result import LeftOut
from porter.project.unresolved_imports import unresolved_imports

CODE_SUFFIXES = (".py", ".pyi", ".pyw", ".ipynb")
MAX_COPY_BYTES = 10 * 2**20
MAX_WEIGHT_BYTES = 2**20
MAX_DATA_FOLDER_BYTES = 100 * 2**20
MAX_DATA_FOLDER_FILES = 5_000
_WEIGHT_SUFFIXES = (".pt", ".pth", ".pth.tar", ".ckpt", ".safetensors", ".bin", ".onnx", ".h5", ".gguf")
_NEVER = {
    **dict.fromkeys((".git", ".hg", ".svn"), "version control"),
    **dict.fromkeys((".porter", "porter-report.html", "porter-report.json"), "porter's own"),
    **dict.fromkeys(("__pycache__", ".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache"), "cache"),
    **dict.fromkeys((".DS_Store", "__MACOSX"), "cache"),
    **dict.fromkeys((".venv", ".tox", ".nox", "node_modules"), "environment"),
}
_SHEBANG_BYTES = 256  # as many as Linux reads
_SHEBANG = re.compile(rb"#![^\r\n]*python")


@dataclass
class Tree:
    """Paths are relative to `root`, with forward slashes."""

    root: Path
    is_one_file: bool = False
    code: list[str] = field(default_factory=list)
    context: list[str] = field(default_factory=list)  # Python files that are not ported, but may be imported
    data: dict[str, int] = field(default_factory=dict)  # with their sizes
    links: dict[str, str] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    executable: set[str] = field(default_factory=set)
    unreadable: dict[str, str] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)
    imported_but_left_out: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def findings(self) -> list[Finding]:
        code = Reason.UNREADABLE_FILE.value
        unreadable = [Finding(path, 1, 1, code, f"left out: {cause}") for path, cause in self.unreadable.items()]
        imported = [finding for finding in self.imported_but_left_out if finding.path not in self.unreadable]
        unresolved = unresolved_imports(self.root, self.code, is_one_file=self.is_one_file)
        return sorted(unreadable + imported + unresolved)


def check_source(source: Path) -> Path:
    """The folder that the source's paths are relative to."""
    if not os.path.exists(source):
        raise PorterError(f"{source} does not exist.", "Give a folder, a Python file or a notebook.")
    if source.is_dir():
        return source
    if not (source.is_file() and _is_code(source)):
        raise PorterError(
            f"{source} is not a Python file or a notebook.",
            "Give a folder, a .py or an .ipynb. For weights, use `porter checkpoint`.",
        )
    return source.parent


def find_files(source: Path, options: Options) -> Tree:
    root = check_source(source)
    if not source.is_dir():
        return _one_file(source)
    tree = _Walk(root, options).run()
    if "" in tree.unreadable:
        raise PorterError(f"Cannot read {source}: {tree.unreadable['']}.", "Check its permissions.")
    if not tree.code:
        narrowed = any(item.reason in ("excluded", "not included", "ignored") for item in tree.left_out)
        hint = "Check --include, --exclude and .gitignore." if narrowed else "Give the folder that holds the code."
        raise PorterError(f"{source} has no Python file or notebook to port.", hint)
    tree.imported_but_left_out = left_out_imports(root, tree.code, tree.left_out)
    return tree


def _is_code(path: Path) -> bool:
    if path.suffix or not os.access(path, os.R_OK):
        return path.suffix in CODE_SUFFIXES
    with path.open("rb") as file:
        return bool(_SHEBANG.match(file.read(_SHEBANG_BYTES)))


def _one_file(source: Path) -> Tree:
    """Its neighbours, and the folders that it imports from, tell the analysis what its imports mean."""
    tree = Tree(source.parent, is_one_file=True, code=[source.name])
    try:
        text = source.read_bytes().decode(errors="replace")
        neighbours = list(source.parent.iterdir())
    except OSError as error:
        raise PorterError(f"Cannot read {error.filename}: {error.strerror}.", "Check its permissions.") from error
    imported = set(re.findall(r"\b(?:from|import) +\.?(\w+)", text))
    found = [path for path in neighbours if path.suffix == ".py" and path != source]
    found += [path for folder in neighbours if folder.name in imported for path in folder.rglob("*.py")]
    inside = (path for path in found if os.path.isfile(path) and path.resolve().is_relative_to(tree.root.resolve()))
    tree.context = sorted(path.relative_to(tree.root).as_posix() for path in inside)
    if source.stat().st_mode & stat.S_IXUSR:
        tree.executable.add(source.name)
    return tree


class _Walk:
    def __init__(self, root: Path, options: Options) -> None:
        self.tree = Tree(root)
        self.options = options
        self.ignored = Ignored(root)
        self.real_root = root.resolve()
        self.link_targets: dict[str, str] = {}

    def run(self) -> Tree:
        tree, pending = self.tree, [("", "")]
        while pending:
            pending += self._folder(*pending.pop())
        self._drop_data_sets()
        self._keep_links()
        if self.ignored.lacks_git:
            tree.notes.append("git is not installed, so the files that .gitignore names came along too.")
        tree.code.sort()
        tree.data = dict(sorted(tree.data.items()))
        tree.left_out.sort()
        return tree

    def _keep_links(self) -> None:
        """Those whose target comes along."""
        tree = self.tree
        present = {folder for path in (*tree.code, *tree.data, *tree.empty_folders) for folder in _folders(path)}
        present |= {"./", *tree.code, *tree.data}
        for path, target in self.link_targets.items():
            if target in present or f"{target}/" in present:
                tree.links[path] = Path(os.path.relpath(target, os.path.dirname(path) or ".")).as_posix()
            else:
                tree.left_out.append(LeftOut(path, "link to something that is left out"))

    def _folder(self, folder: str, dropped: str) -> list[tuple[str, str]]:
        """Returns its subfolders. `dropped` is why the folder stays behind, where it must be searched all the same."""
        try:
            entries = sorted(os.scandir(self.tree.root / folder), key=lambda entry: entry.name)
        except OSError as error:
            self.tree.unreadable[folder] = error.strerror or str(error)
            return []
        names = {entry.name for entry in entries}
        if folder and names & {"pyvenv.cfg", "conda-meta"}:
            self.tree.left_out.append(LeftOut(folder, "environment"))
            return []
        self.ignored.enter(folder, names)
        if folder and not entries and not dropped and not self.options.include:
            self.tree.empty_folders.append(folder)
        subfolders = (self._entry(entry, folder, dropped) for entry in entries)
        return [subfolder for subfolder in subfolders if subfolder]

    def _entry(self, entry: os.DirEntry[str], folder: str, dropped: str) -> tuple[str, str] | None:
        """Returns a subfolder that must be searched."""
        is_folder = entry.is_dir(follow_symlinks=False)
        path = f"{folder}{entry.name}/" if is_folder else folder + entry.name
        if reason := _never_wanted(entry.name):
            self.tree.left_out.append(LeftOut(path, reason))
            return None
        reason = self._reason(path, dropped)
        if reason and reason != dropped:
            self.tree.left_out.append(LeftOut(path, reason))
        if is_folder:
            may_hold_wanted_files = reason != "ignored" or self.options.also or self.options.include
            return (path, reason) if may_hold_wanted_files else None
        if not reason:
            self._file(entry, path)
        elif reason != "ignored" and path.endswith(".py") and entry.is_file(follow_symlinks=False):
            self.tree.context.append(path)
        return None

    def _is_asked_for(self, path: str) -> bool:
        return self.options.also.match(path) or any(line.lstrip("/") == path for line in self.options.include.lines)

    def _reason(self, path: str, dropped: str) -> str:
        if dropped == "excluded" or self.options.exclude.match(path):
            return "excluded"
        if self._is_asked_for(path):
            return ""
        if dropped or self.ignored.match(path):
            return "ignored"
        narrowed = self.options.include and not path.endswith("/") and not self.options.include.match(path)
        return "not included" if narrowed else ""

    def _file(self, entry: os.DirEntry[str], path: str) -> None:
        tree = self.tree
        if entry.is_symlink():
            target = Path(os.path.realpath(entry))
            if not (os.path.exists(target) and target.is_relative_to(self.real_root)):
                reason = "link out of the tree" if os.path.exists(target) else "broken link"
                tree.left_out.append(LeftOut(path, reason))
                if path.endswith(CODE_SUFFIXES):
                    tree.unreadable[path] = f"it is a {reason}, which porter does not follow"
                return
            if not (path.endswith(CODE_SUFFIXES) and target.is_file()):  # a port depends on where its file stands
                self.link_targets[path] = target.relative_to(self.real_root).as_posix()
                return
        info = entry.stat()
        if info.st_mode & stat.S_IXUSR:
            tree.executable.add(path)
        is_weights = path.endswith(_WEIGHT_SUFFIXES)
        if not stat.S_ISREG(info.st_mode):
            tree.left_out.append(LeftOut(path, "not a regular file"))
        elif not os.access(entry, os.R_OK):
            tree.unreadable[path] = "no permission to read it"
        elif _is_code(Path(entry)):
            tree.code.append(path)
        elif info.st_size > (MAX_WEIGHT_BYTES if is_weights else MAX_COPY_BYTES) and not self._is_asked_for(path):
            tree.left_out.append(LeftOut(path, "weights" if is_weights else "large"))
        else:
            tree.data[path] = info.st_size

    def _drop_data_sets(self) -> None:
        """Outermost folders that have no code, and too much else."""
        with_code = {folder for path in self.tree.code for folder in _folders(path)}
        groups: dict[str, list[str]] = {}
        for path in self.tree.data:
            outermost = next((folder for folder in _folders(path) if folder not in with_code), None)
            if outermost and not self._is_asked_for(path):
                groups.setdefault(outermost, []).append(path)
        for folder, paths in groups.items():
            size = sum(self.tree.data[path] for path in paths)
            if len(paths) > MAX_DATA_FOLDER_FILES or size > MAX_DATA_FOLDER_BYTES:
                self.tree.left_out.append(LeftOut(folder, "data set"))
                for path in paths:
                    del self.tree.data[path]


def _never_wanted(name: str) -> str | None:
    """Why, if so."""
    return "cache" if name.startswith("._") else _NEVER.get(name)  # macOS keeps a file's attributes in `._name`


def _folders(path: str) -> list[str]:
    """Outermost first."""
    return [path[: slash.end()] for slash in re.finditer("/", path)]
