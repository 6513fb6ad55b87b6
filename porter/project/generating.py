"""What the output would hold had nobody edited it: the ports and the copies."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from porter.errors import PorterError
from porter.findings import Finding
from porter.mapping import settings
from porter.project.launchers import msrun_lines
from porter.project.plan import Generated, Link, link_digest
from porter.project.requirements import is_requirements_file, may_list_dependencies, names_torch, port_requirements
from porter.project.result import LaunchLine
from porter.project.reuse import Engine, Progress
from porter.project.sources import Sources, digest_of, file_digest
from porter.project.state import Entry, EntryKind, FilePort, State
from porter.project.tree import Tree

_MAX_MERGED_COPY_BYTES = 2**20
_SHELL_SCRIPTS = (".sh", ".bash", ".slurm", ".sbatch", "Makefile")


@dataclass
class Generation:
    tree: Tree
    sources: Sources
    state: State
    names: Mapping[str, str]  # each code file's path in the output
    files: dict[str, Generated] = field(default_factory=dict)
    ports: dict[str, FilePort] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    reused: int = 0

    def add_ports(self, engine: Engine, jobs: int | None, progress: Progress | None) -> None:
        earlier = {path: entry for path, name in self.names.items() if (entry := self.state.entries.get(name))}
        stored = {path: e.port for path, e in earlier.items() if e.port and e.digest in self.state.texts}
        valid = engine.still_valid(self.sources, stored, self.state.code_paths)
        fresh = engine.port(self.sources, [path for path in self.names if path not in valid], jobs, progress)
        self.reused = len(valid)
        for path, name in self.names.items():
            port, data = (valid[path], None) if path in valid else fresh[path]
            self.ports[path] = port
            entry = Entry(EntryKind.CODE, "", path in self.tree.executable, port, stays=self.tree.is_one_file)
            if path in valid:
                self.files[name] = Generated(replace(entry, digest=earlier[path].digest))
            elif port.status == "failed" and path in stored and stored[path].status == "ported":
                # A file that is broken for a moment must not turn its port, and the edits there, back into PyTorch.
                self.files[name] = Generated(replace(earlier[path], port=replace(stored[path], key="")))
                self.notes.append(f"{name} stays as it was last ported.")
            elif self.sources.is_loaded(path):
                data = self.sources.data(path) if data is None else data
                self.files[name] = Generated(replace(entry, digest=digest_of(data)), data)
            elif os.access(self.tree.root / path, os.R_OK):
                file = self.tree.root / path
                self.files[name] = Generated(replace(entry, digest=file_digest(file)), file)

    def add_copies(self, needed_by_libraries: Iterable[str]) -> None:
        self.notes += self.tree.notes
        helpers = {name for port in self.ports.values() for name in port.helpers}
        known = settings("libraries")["helper_requirements"]
        needed_by_helpers = [known[name] for name in helpers.intersection(known)]
        gained = sorted({*needed_by_helpers, *needed_by_libraries})
        if gained and not any(map(is_requirements_file, self.tree.data)):
            self.notes.append(f"Besides MindSpore, the port needs {', '.join(gained)}.")
        still_imported = {name for port in self.ports.values() for name in port.kept_libraries}
        for path in self.tree.data:
            file = self.tree.root / path
            try:
                content: bytes | Path = file
                if is_requirements_file(path):
                    content = port_requirements(file.read_bytes(), still_imported, gained)
                digest = digest_of(content) if isinstance(content, bytes) else file_digest(file)
            except OSError as error:
                raise PorterError(f"Cannot read {file}: {error.strerror}.", "Leave it out with --exclude.") from error
            self.files[path] = Generated(Entry(EntryKind.COPY, digest, path in self.tree.executable), content)
        for path, target in self.tree.links.items():
            self.files[path] = Generated(Entry(EntryKind.LINK, link_digest(target)), Link(target))

    def dependency_notes(self, edited: Mapping[str, bytes]) -> list[str]:
        if self.tree.is_one_file:
            return []
        return [
            f"{path} still asks for torch; name mindspore there."
            for path in self.files
            if path in self.tree.data and may_list_dependencies(path) and names_torch(self._content(path, edited))
        ]

    def launches(self, edited: Mapping[str, bytes]) -> list[LaunchLine]:
        lines = []
        for path in self.tree.data:
            if path.endswith(_SHELL_SCRIPTS):
                script = self._content(path, edited).decode(errors="replace")
                lines += [LaunchLine(path, **vars(launch)) for launch in msrun_lines(script)]
        return lines

    def _content(self, path: str, edited: Mapping[str, bytes]) -> bytes:
        return edited.get(path) or (self.tree.root / path).read_bytes()

    def tree_findings(self) -> list[Finding]:
        """A file that this run leaves out is not missed where the output has it from an earlier run, or by hand."""
        present = {f for f in self.tree.imported_but_left_out if os.path.exists(self.state.root / f.path)}
        return [finding for finding in self.tree.findings if finding not in present]

    def new_texts(self) -> dict[str, bytes]:
        """The generated texts that the state does not have yet, by digest."""
        texts = {}
        for path, file in self.files.items():
            content = file.content
            if file.entry.digest in self.state.texts:
                continue
            if isinstance(content, Path) and self.tree.data.get(path, _MAX_MERGED_COPY_BYTES) < _MAX_MERGED_COPY_BYTES:
                content = content.read_bytes()
            if isinstance(content, bytes) and (file.entry.kind != EntryKind.COPY or b"\0" not in content):
                texts[file.entry.digest] = content
        return texts
