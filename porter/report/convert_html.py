"""A conversion as HTML: progress by file, findings by cause, and each file beside its port."""

from collections import Counter
from pathlib import Path
from typing import Any

from porter.findings import Finding
from porter.project.diffs import readable_lines, side_by_side
from porter.project.result import ConvertResult, FileResult
from porter.report.convert import left_out_by_reason, library_summary, verdict
from porter.report.html import render

_LEVELS = ("error", "todo", "check", "done")
_MAX_DIFF_ROWS = 300_000  # about 25 MB; files that need a person get theirs first


def convert_html(result: ConvertResult) -> str:
    return render("convert.html.j2", result=result, **convert_context(result))


def convert_context(result: ConvertResult) -> dict[str, Any]:
    """What convert_section.html.j2 needs, all under the name `code`. It reads the source and the output."""
    files = sorted(result.files, key=lambda file: (_LEVELS.index(file.state), file.status == "unchanged", file.path))
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in result.own_findings:
        groups.setdefault((finding.code, finding.message), []).append(finding)
    causes = sorted(groups.values(), key=lambda group: (_LEVELS.index(group[0].level), -len(group), group[0].message))
    room, listed = _MAX_DIFF_ROWS, []
    for file in files:
        hunks = _hunks(result, file) if room > 0 else None
        room -= sum(map(len, hunks or ()))
        levels = Counter(finding.level for finding in file.findings)
        listed.append(
            {"path": file.path, "status": file.status, "state": file.state, "edited": file.edited}
            | {"uses": len(file.uses), "levels": levels, "hunks": hunks}
        )
    data = {
        "files": listed,
        "causes": [
            {"code": group[0].code, "level": group[0].level, "message": group[0].message}
            | {"places": [(finding.path, finding.line, finding.cell) for finding in group]}
            for group in causes
        ],
    }
    states = Counter(file.state for file in files if file.status != "unchanged" or file.findings)
    left_out = {reason: paths for reason, paths in left_out_by_reason(result).items() if reason != "cache"}
    libraries = [(library_summary(library), library.findings) for library in result.libraries]
    code = {"result": result, "verdict": verdict(result), "states": states, "left_out": left_out, "data": data}
    return {"code": code | {"libraries": libraries}}


def _hunks(result: ConvertResult, file: FileResult) -> Any:
    if file.status != "ported" and not file.edited:
        return []

    def lines(path: Path) -> list[str]:
        return readable_lines(file.path, path.read_bytes())

    try:
        return side_by_side(lines(result.source_root / file.path), lines(result.output_path(file.path)))
    except OSError:
        return None
