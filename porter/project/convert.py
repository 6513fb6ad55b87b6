"""Porting a folder or one file. This runs none of the code, and imports neither framework."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from porter.errors import PorterError
from porter.findings import Finding
from porter.mapping import Target, remembered, settings
from porter.mapping.choices import Choices
from porter.mapping.project_settings import listed
from porter.paths import relative_path
from porter.project.diffs import unified_diff
from porter.project.facts import read_facts
from porter.project.generating import Generation
from porter.project.helper_files import helper_files
from porter.project.libraries import Libraries, Record, read_with_libraries
from porter.project.options import PathLike, library_requests, read_options
from porter.project.plan import FileStep, Generated, Plan
from porter.project.result import Change, ConvertResult, FileResult
from porter.project.reuse import Engine, Progress
from porter.project.sources import digest_of
from porter.project.state import FOLDER, Entry, EntryKind, State, read_state
from porter.project.tree import CODE_SUFFIXES, Tree, check_source, find_files
from porter.project.tuning import tuned_interpreter
from porter.project.writing import write_output


@tuned_interpreter()
def convert(
    source: PathLike,
    output: PathLike,
    *,
    target: str | None = None,
    jit: bool | None = None,
    mappings: Iterable[PathLike] = (),
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    also: Iterable[str] = (),
    libraries: Iterable[str] = (),
    no_libraries: bool = False,
    architectures: Iterable[str] = (),
    jobs: int | None = None,
    dry_run: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> ConvertResult:
    """Port the code under `source` into `output`, and copy the rest. A rerun keeps the edits made in `output`.

    `include`, `exclude` and `also` are patterns as in .gitignore: only these, not these, and these although they are
    ignored or large. With `dry_run` nothing is written, and each of the result's `changes` has a diff. `force` replaces
    files that porter did not write. `libraries` are NAME or NAME=PATH of packages to port along, besides those that
    porter knows; `no_libraries` ports none. `architectures` are models of transformers that the code does not name.
    `progress(stage, done, total)` is called after each file.
    `target` is "portable", the default, or "ascend", and `jit` compiles the steps; a rerun remembers both.
    """
    source, output = Path(source), Path(output)
    root = output_root(source, output)
    earlier = Record.read(root)
    given_rows = [Path(path) for path in listed(mappings)] or remembered.remembered_arguments(root)
    given_libraries = library_requests(libraries, no_libraries) or earlier.requests(root)
    choices = Choices.given(target, jit).over(Choices.read(root))
    options = read_options(
        check_source(source), given_rows, include, exclude, also, given_libraries, no_libraries, choices
    )
    given_architectures = sorted({*listed(architectures), *earlier.architectures})
    options.architectures += given_architectures
    tree, state, engine = find_files(source, options), read_state(root), Engine(options)
    along = read_with_libraries(tree, engine, options, earlier.ported)
    sources = along.sources
    sources.jit = options.jit
    sources.facts = read_facts(root)
    names = {path: path if root == output else output.name for path in tree.code}
    generation = Generation(tree, sources, state, names | {path: path for path in along.code})
    generation.add_ports(engine, jobs, progress)
    generation.add_copies(along.requirements())
    extra_files = remembered.files_to_remember(root, engine.packs, given_rows) | choices.files()
    extra_files |= along.other_files(root, given_libraries, given_architectures)
    for path, data in extra_files.items():
        generation.files[path] = Generated(Entry(EntryKind.COPY, digest_of(data)), data)
    origin = state.source if tree.is_one_file else relative_path(tree.root, root)
    new_state = State(root, origin, sources.paths, extras=state.extras)
    plan = _plan(generation, engine, new_state, along)
    plan.check(force=force)
    result = ConvertResult(source, output, tree.root, root, [], new_state.helpers, written=not dry_run)
    result.target = options.target.value
    _account(result, generation, plan, along)
    if not dry_run:
        write_output(state, new_state, plan.steps, generation.new_texts(), tree.empty_folders)
    return result


def output_root(source: Path, output: Path) -> Path:
    """The folder that gets ms_compat and the state. Refuses an output that would touch the source."""
    check_source(source)
    real_source, real_output = Path(os.path.realpath(source)), Path(os.path.realpath(output))
    names_file = output.suffix in CODE_SUFFIXES and not os.path.isdir(output)
    if source.is_dir():
        if real_output.is_relative_to(real_source):
            cause = f"The output {output} is {'' if real_output == real_source else 'inside '}the source {source}."
            raise PorterError(cause, f"Choose a folder beside it, such as {real_source}_mindspore.")
        if real_source.is_relative_to(real_output):
            raise PorterError(f"The source {source} is inside the output {output}.", "Choose a folder beside it.")
        if names_file:
            raise PorterError(f"The source {source} is a folder, and the output {output} is not.", "Give a folder.")
    elif real_source == Path(os.path.realpath(output if names_file else output / source.name)):
        raise PorterError(f"The output would replace the source {source}.", "Choose another name or folder.")
    elif names_file and (source.suffix == ".ipynb") != (output.suffix == ".ipynb"):
        raise PorterError(f"{source} and {output} are not of one kind.", "Give the output the source's suffix.")
    root = output.parent if names_file else output
    existing = next(place for place in (root, *root.absolute().parents) if os.path.lexists(place))
    if not os.path.isdir(existing):
        raise PorterError(f"{existing} is not a folder.", "Choose another output.")
    return root


def _plan(generation: Generation, engine: Engine, new_state: State, along: Libraries) -> Plan:
    state, tree = generation.state, generation.tree
    plan = Plan(state, new_state.entries)
    for path, file in generation.files.items():
        plan.place(path, file)
    for path, entry in state.entries.items():
        if path in plan.entries or entry.kind == EntryKind.HELPER:
            continue
        if tree.is_one_file or _is_only_left_out(tree, path):
            plan.carry(path)
        else:
            plan.retire(path, may_remove=state.source == new_state.source and not entry.stays)
    helpers = helper_files(engine, generation.sources, plan, new_state, along.top_files, along.from_packs)
    generation.files |= helpers
    for path, file in helpers.items():
        plan.place(path, file)
    for path, entry in state.entries.items():
        if path not in plan.entries and entry.kind == EntryKind.HELPER:
            plan.retire(path, may_remove=True)
    return plan


def _is_only_left_out(tree: Tree, path: str) -> bool:
    is_hidden = any(path.startswith(folder) for folder in tree.unreadable)
    return is_hidden or os.path.isfile(tree.root / path) or os.path.islink(tree.root / path)


def _account(result: ConvertResult, generation: Generation, plan: Plan, along: Libraries) -> None:
    tree = generation.tree
    in_libraries: dict[str, list[Finding]] = {path: [] for path in along.code}
    for path, name in generation.names.items():
        port, edited = generation.ports[path], plan.edited.get(name)
        findings = port.findings if edited is None else _still_marked(port.findings, edited)
        findings = findings + [finding for finding in plan.findings if finding.path == name]
        if path in in_libraries:
            in_libraries[path] = findings
        else:
            result.files.append(FileResult(path, port.status, findings, port.uses, edited is not None, port.loops))
    result.libraries = along.results(in_libraries)
    ported = set(generation.names.values())
    result.other_findings = generation.tree_findings() + [
        finding for finding in plan.findings if finding.path not in ported
    ]
    result.copied = [*tree.data, *tree.links]
    result.left_out = tree.left_out
    result.notes = generation.notes + generation.dependency_notes(plan.edited)
    result.notes += along.notes() + _device_notes(result)
    result.launches = generation.launches(plan.edited)
    result.reused = generation.reused
    for step in sorted(plan.steps, key=lambda step: step.path):
        if step.path.startswith(f"{FOLDER}/"):
            continue
        result.changes.append(Change(step.path, step.action, "" if result.written else _diff(plan.state.root, step)))


def _device_notes(result: ConvertResult) -> list[str]:
    if result.target == Target.ASCEND:
        return [settings("ascend")["note"]]
    # Importing ms_compat avoids the slow convolution; a port without it needs the user to.
    advice = settings("processor")["slow_convolutions"]
    apis = {use.api for file in result.files for use in file.uses}
    if result.helpers or not any(re.search(advice["apis"], api) for api in apis):
        return []
    return [advice["note"]]


def _still_marked(findings: list[Finding], edited: bytes) -> list[Finding]:
    """Whoever deletes a mark in the port has dealt with it."""

    def mark(finding: Finding) -> bytes:
        # Only as far as every encoding, and a notebook's JSON, spell it alike.
        plain = next((i for i, c in enumerate(finding.message) if not c.isascii() or c in '"\\'), None)
        return f"# porter: {finding.level} {finding.code} {finding.message[:plain]}".encode()

    left = Counter({text: edited.count(text) for text in set(map(mark, findings))})
    kept = []
    for finding in findings:
        left[mark(finding)] -= 1
        if finding.level == "error" or left[mark(finding)] >= 0:
            kept.append(finding)
    return kept


def _diff(root: Path, step: FileStep) -> str:
    file = root / step.path
    after = step.content.read_bytes() if isinstance(step.content, Path) else step.content
    if file.is_symlink() or not isinstance(after, bytes | None):
        return f"Link {step.path} is {step.action}\n"
    return unified_diff(step.path, file.read_bytes() if file.is_file() else None, after)
