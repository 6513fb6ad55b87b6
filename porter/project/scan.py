"""The API difference report. It comes from a real port that is not written, so it cannot disagree with `convert`."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from porter.explanation.rows import STATUSES, Description, describe
from porter.findings import Finding, Use
from porter.mapping import Table, settings
from porter.mapping.choices import Choices
from porter.mapping.project_settings import listed
from porter.project.libraries import read_with_libraries
from porter.project.options import PathLike, library_requests, read_options
from porter.project.result import LibraryResult
from porter.project.reuse import Engine, Progress
from porter.project.scan_result import ApiUse, LibraryUse, ScanResult, UsePlace
from porter.project.tree import Tree, check_source, find_files

_KERNEL_SUFFIXES = (".cu", ".cuh")
_NATIVE_SUFFIXES = (".cpp", ".cc", ".h", ".hpp")
_KERNEL_ADVICE = "write each kernel with MindSpore operators, or wrap it as an ops.Custom"


def scan(
    source: PathLike,
    *,
    target: str | None = None,
    mappings: Iterable[PathLike] = (),
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    also: Iterable[str] = (),
    libraries: Iterable[str] = (),
    no_libraries: bool = False,
    architectures: Iterable[str] = (),
    jobs: int | None = None,
    progress: Progress | None = None,
) -> ScanResult:
    """Every PyTorch API that the code under `source` uses, and what a port makes of it. Runs and writes nothing.

    The other arguments are those of `convert`.
    """
    source = Path(source)
    requests = library_requests(libraries, no_libraries)
    options = read_options(
        check_source(source), mappings, include, exclude, also, requests, no_libraries, Choices.given(target)
    )
    options.architectures += listed(architectures)
    tree, engine = find_files(source, options), Engine(options)
    along = read_with_libraries(tree, engine, options)
    outcomes = engine.port(along.sources, [*tree.code, *along.code], jobs, progress)
    ports = [outcomes[path][0] for path in tree.code]
    ported_along = along.results({path: outcomes[path][0].findings for path in along.code})
    findings = [finding for port in ports for finding in port.findings] + tree.findings
    findings += [finding for library in ported_along for finding in library.findings]
    apis = _api_uses(engine.table, [use for port in ports for use in port.uses], findings)
    return ScanResult(
        source,
        tree.root,
        len(ports),
        sum(port.status == "ported" for port in ports),
        apis,
        [*_libraries(apis), *map(_ported_library, ported_along), *_native_kernels(tree)],
        [finding for finding in findings if not finding.api],
        tree.left_out,
    )


def _api_uses(table: Table, uses: list[Use], findings: list[Finding]) -> list[ApiUse]:
    def canonical(api: str) -> str:
        return row.name if (row := table.get(api)) else api

    places: dict[str, set[UsePlace]] = defaultdict(set)
    marks: dict[str, list[Finding]] = defaultdict(list)
    for use in uses:
        places[canonical(use.api)].add(UsePlace(use.path, use.cell, use.line, use.column))
    for finding in findings:
        if finding.api:
            marks[canonical(finding.api)].append(finding)
    apis = []
    for api in places.keys() | marks.keys():
        found = places[api] or {UsePlace(mark.path, mark.cell, mark.line, mark.column) for mark in marks[api]}
        apis.append(ApiUse(describe(table, api) or _without_row(api, marks[api]), sorted(found), marks[api]))
    order = list(STATUSES)
    return sorted(
        apis,
        key=lambda use: (not use.blocks, order.index(use.description.status), -len(use.places), use.description.api),
    )


def _without_row(api: str, marks: list[Finding]) -> Description:
    todos = [mark.message.removeprefix(f"{api} is not ported: ") for mark in marks if mark.level == "todo"]
    if todos:
        return Description(api, "unsupported", advice=todos[0])
    return Description(api, "differs", differs="porter rewrites the code around it")


def _libraries(apis: list[ApiUse]) -> list[LibraryUse]:
    found = []
    for name, library in settings("libraries")["needs_torch"].items():
        if used := [api for api in apis if api.description.api.partition(".")[0] == name]:
            files = sorted({place.path for api in used for place in api.places})
            blocks = any(api.blocks for api in used)
            found.append(
                LibraryUse(name, library["advice"] if blocks else "porter ports all that is used", files, blocks)
            )
    return sorted(found, key=lambda library: (not library.blocks, library.name))


def _ported_library(library: LibraryResult) -> LibraryUse:
    blocks = any(finding.level != "check" for finding in library.findings)
    return LibraryUse(library.name, f"porter ports {len(library.files)} of its files along", [], blocks)


def _native_kernels(tree: Tree) -> list[LibraryUse]:
    def is_extension(path: str) -> bool:
        text = (tree.root / path).read_bytes()
        return b"<torch/" in text or b"<ATen/" in text

    files = [
        path
        for path in tree.data
        if path.endswith(_KERNEL_SUFFIXES) or (path.endswith(_NATIVE_SUFFIXES) and is_extension(path))
    ]
    return [LibraryUse("CUDA and C++ extensions", _KERNEL_ADVICE, files, blocks=True)] if files else []
