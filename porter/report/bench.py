"""A benchmark as terminal text and as HTML."""

from porter.measure import BenchResult
from porter.measure.results import Accuracy, LayerCost, LayerProfile
from porter.report.bench_steps import step_tables
from porter.report.html import render
from porter.report.stats_tables import FigureTable, printable, share


def bench_text(result: BenchResult) -> str:
    remarks = "\n".join(map(printable, [*_remarks(result), *_summary(result)]))
    return "\n\n".join([*(table.text() for table in _tables(result)[::-1]), remarks])


def bench_html(result: BenchResult) -> str:
    tone = "bad" if not result.ok else "good" if result.accuracy else ""
    parts = {"summary": _summary(result), "tables": _tables(result), "remarks": _remarks(result)}
    return render("stats.html.j2", title="Benchmark", tone=tone, **parts)


def _models(result: BenchResult) -> dict[str, BenchResult]:
    return {"A: ": result, "B: ": result.other} if result.other else {"": result}


def _summary(result: BenchResult) -> list[str]:
    lines = []
    for mark, model in _models(result).items():
        facts = [f"median {model.latency.median_ms:.3f} ms"] if model.latency else []
        facts += [f"{step.step_ms:.1f} ms for a step, {step.mode}" for step in model.steps if not step.why_eager]
        facts += [_verdict(model.accuracy)] if model.accuracy else []
        lines += [f"{mark}{model.model}: {'; '.join(facts)}"] if facts else []
        lines += [f"{mark}It cannot be compiled: {step.why_eager}" for step in model.steps if step.why_eager]
        lines += [f"{mark}Wrote {', '.join(model.files)}."] if model.files else []
        lines += [f"{mark}Not done. {reason}" for reason in model.skipped]
    return lines + ([f"B takes {result.ratio:.2f} times as long as A."] if result.ratio else [])


def _verdict(accuracy: Accuracy) -> str:
    if accuracy.mean_bias_percent is None:
        return "FAILED: there is NaN or Inf"
    cosine = "" if accuracy.min_cosine is None else f", least cosine {accuracy.min_cosine:g}"
    verdict = "passed" if accuracy.ok else "FAILED"
    return f"{verdict}: mean bias {accuracy.mean_bias_percent:.4g}% (threshold {accuracy.threshold:g}%{cosine})"


def _remarks(result: BenchResult) -> list[str]:
    return [f"{mark}note: {note}" for mark, model in _models(result).items() for note in model.notes]


def _setup(model: BenchResult) -> str:
    settings = model.settings
    words = [model.format, settings["device"], f"{settings['threads'] or 'default'} thread(s)"]
    words += [f"cores {','.join(map(str, settings['cores']))}"] if settings["cores"] else []
    return ", ".join(words + [name for name in ("jit", "half") if settings[name]])


def _tables(result: BenchResult) -> list[FigureTable]:
    models = _models(result)
    tables = step_tables(models) if result.steps else []
    timings = [
        [mark + model.model, _setup(model), str(time.loops)]
        + [f"{value:.3f}" for value in (time.min_ms, time.median_ms, time.mean_ms, time.max_ms)]
        for mark, model in models.items()
        if (time := model.latency)
    ]
    if timings:
        tables.append(
            FigureTable("Latency, ms", ["Model", "Setup", "Loops", "Min", "Median", "Mean", "Max"], timings, 2)
        )
    for mark, model in models.items():
        tables += [_accuracy_table(mark, model.accuracy)] if model.accuracy else []
        for title, profile in (("Time", model.profile), ("Counters", model.counters)):
            if profile:
                tables.append(_cost_table(f"{mark}{title} by type", profile, profile.by_type(), labels=1))
                tables.append(_cost_table(f"{mark}{title} by layer, without its children", profile, profile.layers, 2))
    return tables


def _accuracy_table(mark: str, accuracy: Accuracy) -> FigureTable:
    rows = [
        [output.name, f"{output.counted:,} of {output.elements:,}"]
        + ["-" if x is None else f"{x:.6g}" for x in (output.mean_bias_percent, output.max_error, output.cosine)]
        for output in accuracy.outputs
    ]
    biases = [output.mean_bias_percent for output in accuracy.outputs]
    marked = {index for index, bias in enumerate(biases) if bias is None or bias > accuracy.threshold}
    header = ["Output", "Elements that differ", "Mean bias, %", "Largest error", "Cosine"]
    return FigureTable(f"{mark}Against the golden data", header, rows, 1, marked)


def _cost_table(title: str, profile: LayerProfile, costs: list[LayerCost], labels: int) -> FigureTable:
    unit = profile.units[0]
    whole, form = sum(cost.totals[unit] for cost in costs), ",.3f" if unit == "ms" else ",.0f"
    rows = [
        [
            *[cost.name, cost.type][:labels],
            *(format(cost.totals[name] / profile.loops, form) for name in profile.units),
            share(cost.totals[unit], whole),
            str(cost.calls),
            format(cost.totals[unit], form),
        ]
        for cost in costs
    ]
    header = [*["Layer", "Type"][-labels:], *(f"{name} per run" for name in profile.units), "Share", "Calls"]
    return FigureTable(title, [*header, f"Total {unit}"], rows, labels)
