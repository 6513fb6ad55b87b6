"""A verification as a terminal summary, as an HTML page, and as a section of another page."""

from collections import Counter
from typing import Any, TextIO

from rich.console import Console

from porter.report.html import render
from porter.report.verify_plot import error_plot, figure
from porter.verify import LayerFinding, VerifyResult
from porter.verify.result import explain

_SHOWN_IN_TERMINAL = 5
_OPEN_ROWS = 150  # a tree with more rows starts folded


def headline(result: VerifyResult) -> str:
    if not result.ok:
        others = len(result.guilty) - 1
        more = f"; {others} more {'layer is' if others == 1 else 'layers are'} guilty" if others else ""
        if result.compiled:
            return f"The port matches eagerly but not in a graph, first at {result.first_divergence}{more}."
        return f"The port differs, first at {result.first_divergence}{more}."
    compared = sum(layer.status == "ok" for layer in result.layers)
    largest = "" if result.max_error is None else f", largest output error {figure(result.max_error)}"
    also = " It compiles and exports to the same." if result.compiled else ""
    return f"The port matches: {compared} {'layer' if compared == 1 else 'layers'} compared{largest}.{also}"


def print_summary(result: VerifyResult, file: TextIO | None = None) -> None:
    console = Console(file=file, markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(headline(result), style="bold green" if result.ok else "bold red")
    for culprit in result.guilty[:_SHOWN_IN_TERMINAL]:
        title, *lines = explain(culprit)
        console.print(f"\n{title}", style="bold")
        console.print("\n".join(lines))
    if rest := [culprit.layer for culprit in result.guilty[_SHOWN_IN_TERMINAL:]]:
        console.print(f"\nAlso guilty: {_some(rest)}")
    notes = list(_warning_lines(result.warnings))
    for side, paths in (("original", result.unmatched_original), ("port", result.unmatched_ported)):
        if paths:
            notes.append(f"only in the {side}, so checked as part of the parent: {_some(paths)}")
    notes += [f"not checked: {line}" for line in result.not_checked]
    if result.guilty and notes:
        console.print()
    for note in notes:
        console.print(note, style="yellow" if note.startswith("warning") else "dim")
    if result.reproducer:
        console.print(f"To reproduce the first divergence: python {result.reproducer}")


def _some(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _warning_lines(warnings: list[LayerFinding]) -> list[str]:
    """One line for each kind."""
    counts, lines = Counter(warning.check for warning in warnings), {}
    for warning in reversed(warnings):
        more = f" ({counts[warning.check] - 1} more of this kind)" if counts[warning.check] > 1 else ""
        lines[warning.check] = f"warning: {warning.layer}: {warning.message}{more}"
    return [lines[check] for check in counts]


def section_context(result: VerifyResult, suffix: str = "") -> dict[str, Any]:
    """What `{% include "verify_section.html.j2" %}` needs: the one name `verification`.

    `suffix` sets its ids apart, on a page with several.
    """
    layers = result.layers
    anchors = {culprit.layer: f"guilty-{index}{suffix}" for index, culprit in enumerate(result.guilty)}
    depths = Counter(layer.depth for layer in layers)
    open_depth, visible = 0, depths[0] + depths[1]
    while depths[open_depth + 2] and (visible := visible + depths[open_depth + 2]) <= _OPEN_ROWS:
        open_depth += 1
    rows: list[dict[str, Any]] = []
    above: list[dict[str, Any]] = []
    for layer in layers:
        del above[layer.depth :]
        name = layer.path.removeprefix(f"{above[-1]['layer'].path}.") if above else layer.path
        row = {"layer": layer, "name": name, "is_parent": False, "is_open": layer.depth <= open_depth}
        for ancestor in above:
            ancestor["is_parent"] = True
            ancestor["is_open"] |= layer.status == "guilty"
        above.append(row)
        rows.append(row)
    return {
        "verification": {
            "result": result,
            "suffix": suffix,
            "headline": headline(result),
            "anchors": anchors,
            "rows": rows,
            "plot": error_plot(layers),
            "figure": figure,
        }
    }


def render_report(result: VerifyResult) -> str:
    return render("verify.html.j2", **section_context(result))
