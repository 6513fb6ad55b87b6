"""The API difference report, in each format."""

import csv
import io
import json
import shutil
import textwrap
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from porter.errors import PorterError
from porter.explanation.rows import STATUSES, sentence
from porter.project.scan_result import ApiUse, ScanResult
from porter.report.convert import some
from porter.report.text import counted, markdown_code, markdown_text, printable


def headline(result: ScanResult) -> str:
    used = f"{counted(len(result.apis), 'PyTorch API')} in {counted(result.uses, 'place')}"
    return f"{result.files_with_torch} of {counted(result.files, 'file')} to port: {used}."


def verdict(result: ScanResult) -> str:
    if result.ok:
        return "Nothing blocks a port."
    parts = [f"{counted(result.todos, 'todo')}, from {counted(len(result.blockers), 'API')}"] * bool(result.todos)
    if errors := sum(finding.level == "error" for finding in result.findings):
        parts.append(f"{counted(errors, 'file')} that porter cannot port")
    return f"A port would leave {', and '.join(parts) or 'native extensions to write by hand'}."


def remarks(api: ApiUse) -> list[str]:
    return api.description.remarks + [sentence(caveat) for caveat in api.caveats]


def scan_text(result: ScanResult, *, every_place: bool = False) -> str:
    width = max(shutil.get_terminal_size((120, 24)).columns, 60)
    lines: list[str] = []

    def paragraph(text: str) -> None:
        wrapped = textwrap.wrap(printable(text), width - 8, break_on_hyphens=False, break_long_words=False)
        lines.extend(" " * 8 + line for line in wrapped)

    lines += [str(replace(finding, path=str(result.root / finding.path))) for finding in result.findings]
    title = None
    for api in result.apis:
        about = api.description
        if title != (heading := "Blockers" if api.blocks else f"{about.status.capitalize()}: {STATUSES[about.status]}"):
            lines += ["", title := heading]
        places = [str(place) for place in api.places]
        head = f"{len(places):5} {about.api}{about.target and ' -> ' + about.target}"
        lines.append(head if every_place else f"{head}  ({places[0]}{', …' * (len(places) > 1)})")
        for text in [*remarks(api), *(["Renames: " + ", ".join(about.renames)] if about.renames else [])]:
            paragraph(text)
        if every_place:
            paragraph(", ".join(places))
    lines += ["", "Libraries that need torch"] * bool(result.libraries)
    for library in result.libraries:
        lines.append(f"  {library.name}  ({some(library.files)})")
        paragraph(sentence(library.advice))
    return "\n".join([*map(printable, lines), "", scan_summary(result)]).lstrip("\n")


def scan_summary(result: ScanResult) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in result.counts.items() if count)
    lines = [f"{result.source}: {headline(result)}", *[f"APIs: {counts}."] * bool(counts)]
    if ignored := [item.path for item in result.left_out if item.reason == "ignored"]:
        lines.append(f"Not read, since git ignores them: {some(ignored)}.")
    return "\n".join(map(printable, [*lines, verdict(result)]))


def _templated(template: str) -> Callable[[ScanResult], str]:
    def rendered(result: ScanResult) -> str:
        from porter.report.html import render

        words = {"headline": headline(result), "verdict": verdict(result), "statuses": STATUSES}
        functions = {"remarks": remarks, "sentence": sentence, "text": markdown_text, "code": markdown_code}
        return render(template, result=result, **words, **functions)

    return rendered


def _json(result: ScanResult) -> str:
    return json.dumps(result.to_json(), indent=2) + "\n"


def _csv(result: ScanResult) -> str:
    """One line an API, library or finding, with a byte order mark, by which spreadsheets know UTF-8."""
    rows: list[tuple[object, ...]] = [("api", "status", "blocks", "count", "mindspore", "renames", "notes", "places")]
    for api in result.apis:
        about = api.description
        details = about.target, "; ".join(about.renames), " ".join(remarks(api)), "; ".join(map(str, api.places))
        rows.append((about.api, about.status, api.blocks, len(api.places), *details))
    for lib in result.libraries:
        rows.append((lib.name, "library", lib.blocks, len(lib.files), "", "", lib.advice, "; ".join(lib.files)))
    for item in result.findings:
        rows.append((item.code, item.level, item.level != "check", 1, "", "", item.message, f"{item.path}:{item.line}"))
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
    return "\ufeff" + text.getvalue()


def _inert(cell: object) -> str:
    """A spreadsheet would run a file name such as `=cmd.py` as a formula."""
    text = printable(str(cell).lower() if isinstance(cell, bool) else str(cell))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


_FORMATS = {".html": _templated("scan.html.j2"), ".md": _templated("scan.md.j2"), ".json": _json, ".csv": _csv}


def renderer(path: Path) -> Callable[[ScanResult], str]:
    suffix = path.suffix.lower()
    if found := _FORMATS.get({".htm": ".html", ".markdown": ".md"}.get(suffix, suffix)):
        return found
    raise PorterError(f"Cannot tell the format of {path} from its name.", f"End it in one of {', '.join(_FORMATS)}.")
