"""A conversion, for the terminal."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from porter.findings import Finding, Reason
from porter.project.result import ConvertResult, LibraryResult
from porter.report.text import counted, printable

_NAMED = 4
_IN_OUTPUT = (Reason.CONFLICT.value, Reason.GONE_UPSTREAM.value)


def finding_lines(result: ConvertResult, limit: int | None = None) -> list[str]:
    """`path:line:column: code message`, with paths that open from here. Each library has a section of its own."""
    lines = _listed([_from_here(result, finding, result.source_root) for finding in result.own_findings], limit)
    for library in result.libraries:
        findings = [_from_here(result, finding, library.root) for finding in library.findings]
        if findings:
            lines += [f"In {library.name}, where the project can reach them:", *_listed(findings, limit)]
    return lines


def _listed(findings: list[Finding], limit: int | None) -> list[str]:
    """Within a `limit`, the gravest come first."""
    if limit is not None:
        findings = sorted(findings, key=lambda finding: ("error", "todo", "check").index(finding.level))
    lines = [printable(str(finding)) for finding in findings[:limit]]
    if len(findings) > len(lines):
        lines.append(f"… and {len(findings) - len(lines)} more")
    return lines


def _from_here(result: ConvertResult, finding: Finding, source_root: Path) -> Finding:
    root = result.output_root if finding.code in _IN_OUTPUT else source_root
    return replace(finding, path=str(root / finding.path))


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")


def summary_lines(result: ConvertResult) -> list[str]:
    counts, actions = result.counts, Counter(change.action for change in result.changes)
    parts = [f"{counted(counts['ported'], 'file')} ported"]
    parts += _nonzero([(counts["unchanged"], "with nothing to port"), (counts["failed"], "failed")])
    parts += _nonzero([(len(result.copied), "copied")])
    lines = [f"{result.source} -> {result.output}: {', '.join(parts)}."]
    if not result.changes:
        lines.append("The output is up to date.")
    elif result.reused or set(actions) != {"created"} or not result.written:
        done = ", ".join(_nonzero((count, action) for action, count in sorted(actions.items())))
        lines.append(f"{'Changes' if result.written else 'Nothing was written. A run would change'}: {done}.")
    if edited := [file.path for file in result.files if file.edited]:
        lines.append(f"Your edits are kept in {some(edited)}.")
    removed = [change.path for change in result.changes if change.action == "removed"]
    if removed := [path for path in removed if "ms_compat" not in path]:
        lines.append(f"Gone from the source, so removed: {some(removed)}.")
    for reason, paths in left_out_by_reason(result).items():
        if reason != "cache":
            lines.append(f"Not copied ({reason}): {some(paths)}.")
    lines += map(library_summary, result.libraries)
    if result.helpers:
        lines.append(f"{result.output_root / 'ms_compat'} holds {counted(len(result.helpers), 'helper')}.")
    if forms := Counter(loop.form for loop in result.loops):
        lines.append(f"Training steps: {', '.join(f'{count} as {form}' for form, count in sorted(forms.items()))}.")
    if any(loop.compiled or loop.why_eager for loop in result.loops):
        lines.append(f"Compiled: {sum(loop.compiled for loop in result.loops)} of them.")
    for launch in result.launches[:_NAMED]:
        lines.append(f"{launch.path}:{launch.line} starts PyTorch's launcher. Write: {launch.msrun}")
        lines += [f"  {note}" for note in launch.notes]
    if len(result.launches) > _NAMED:
        lines.append(f"The report and --json have all {len(result.launches)} msrun lines.")
    lines += [f"note: {note}" for note in result.notes]
    return [printable(line) for line in [*lines, verdict(result)]]


def library_summary(library: LibraryResult) -> str:
    title = f"{library.name} {library.version}".strip()
    text = f"{title} is ported along: {counted(len(library.files), 'file')}."
    if library.unreached:
        text += f" The project does not reach {counted(library.unreached, 'mark')} there."
    return text


def left_out_by_reason(result: ConvertResult) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for item in result.left_out:
        groups.setdefault(item.reason, []).append(item.path)
    return groups


def verdict(result: ConvertResult) -> str:
    if result.ok:
        return "Nothing is left to do by hand."
    counts = result.counts
    parts = [counted(counts[level], level) for level in ("error", "todo", "check") if counts[level]]
    advice = " Each is marked `# porter:` in the port; delete a mark once it is dealt with." * (not counts["error"])
    return f"Left for you: {', '.join(parts)}.{advice}"


def _nonzero(counts: Iterable[tuple[int, str]]) -> list[str]:
    return [f"{count} {label}" for count, label in counts if count]


def convert_text(result: ConvertResult, limit: int | None = None) -> str:
    """The findings, at most `limit` of them, and a short summary."""
    findings = finding_lines(result, limit)
    return "\n".join([*findings, *[""] * bool(findings), *summary_lines(result)])
