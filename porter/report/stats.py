"""Operation counts as terminal text and as HTML."""

from porter.measure import ModelStats, StatsComparison
from porter.measure.counting import KINDS
from porter.measure.tally import LayerStats
from porter.report.html import render
from porter.report.stats_tables import FigureTable, printable, share
from porter.runtime.paths import shown

Stats = ModelStats | StatsComparison


def stats_text(result: Stats) -> str:
    remarks = "\n".join(map(printable, [*_remarks(result), "", *_summary(result)]))
    return "\n\n".join([*(table.text() for table in _tables(result)), remarks])


def stats_html(result: Stats) -> str:
    tone = "" if isinstance(result, ModelStats) else "good" if result.ok else "bad"
    tables = _tables(result)[::-1]
    return render(
        "stats.html.j2",
        title="Operations and size",
        tone=tone,
        summary=_summary(result),
        tables=tables,
        remarks=_remarks(result),
    )


def _models(result: Stats) -> dict[str, ModelStats]:
    return {"": result} if isinstance(result, ModelStats) else {"A: ": result.first, "B: ": result.second}


def _summary(result: Stats) -> list[str]:
    lines = [
        f"{mark}{stats.model}: {stats.flops / 1e6:.6f} MFLOPs, {stats.parameters:,} parameters, "
        f"{stats.parameter_bytes / 2**20:.6f} MiB"
        + (f" (and {stats.buffer_bytes:,} bytes of statistics and buffers)" if stats.buffer_bytes else "")
        for mark, stats in _models(result).items()
    ]
    if isinstance(result, StatsComparison):
        differing = [shown(pair.name) for pair in result.layers if pair.differs]
        lines.append(f"{len(differing)} layer(s) differ, first {differing[0]}." if differing else "No layer differs.")
    return lines


def _remarks(result: Stats) -> list[str]:
    models = _models(result)
    lines = [f"Rule: {next(iter(models.values())).rule}"]
    for mark, stats in models.items():
        ops = ", ".join(f"{name} ×{calls}" for name, calls in stats.not_counted.most_common())
        lines += [f"{mark}Not counted: {ops or 'nothing'}.", *(f"{mark}note: {note}" for note in stats.notes)]
    return lines


def _figures(layer: LayerStats | None) -> list[str]:
    return [f"{n:,}" for n in (layer.flops, layer.parameters, layer.parameter_bytes)] if layer else ["-"] * 3


def _tables(result: Stats) -> list[FigureTable]:
    if isinstance(result, StatsComparison):
        return _side_by_side(result)
    total, header = result.total, ["Operations", "Parameters", "Bytes", "Share of operations"]
    layers = [
        [
            shown(row.name),
            row.type,
            "x".join(map(str, row.output_shape or ())),
            *_figures(row),
            share(row.flops, total.flops),
        ]
        for row in result.layers
    ]
    types = [[row.type, *_figures(row), share(row.flops, total.flops)] for row in (*result.by_type(), total)]
    types[-1][0] = "total"
    kinds = [[kind, f"{count:,}", share(count, total.flops)] for kind, count in result.operations.items()]
    return [
        FigureTable("By layer", ["Layer", "Type", "Output", *header], layers, labels=3),
        FigureTable("By type", ["Type", *header], types),
        FigureTable("By kind of operation", ["Kind", "Operations", "Share"], kinds),
    ]


def _paired(first: LayerStats | None, second: LayerStats | None) -> list[str]:
    return [cell for cells in zip(_figures(first), _figures(second), strict=True) for cell in cells]


def _side_by_side(result: StatsComparison) -> list[FigureTable]:
    header = [f"{name} {side}" for name in ("Operations", "Parameters", "Bytes") for side in "AB"]
    layers = []
    for pair in result.layers:
        types = dict.fromkeys(row.type for row in (pair.first, pair.second) if row)
        layers.append([shown(pair.name), " / ".join(types), *_paired(pair.first, pair.second)])
    first, second = ({row.type: row for row in stats.by_type()} for stats in (result.first, result.second))
    by_type = [[name, *_paired(first.get(name), second.get(name))] for name in first | second]
    by_type.append(["total", *_paired(result.first.total, result.second.total)])
    kinds = [[kind, f"{result.first.operations[kind]:,}", f"{result.second.operations[kind]:,}"] for kind in KINDS]
    differing = {index for index, pair in enumerate(result.layers) if pair.differs}
    return [
        FigureTable("By layer", ["Layer", "Type", *header], layers, 2, differing),
        FigureTable("By type", ["Type", *header], by_type),
        FigureTable(
            "By kind of operation", ["Kind", "A", "B"], kinds, 1, {i for i, row in enumerate(kinds) if row[1] != row[2]}
        ),
    ]
