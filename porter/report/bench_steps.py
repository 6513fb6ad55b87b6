"""The tables of `bench --train`: where a training step's time goes."""

from porter.measure import BenchResult
from porter.report.stats_tables import FigureTable

_BETWEEN = "(between layers, and the loss)"


def step_tables(models: dict[str, BenchResult]) -> list[FigureTable]:
    """`models` are by the mark that stands before their names."""
    return [_by_phase(models), _by_type(models)]


def _by_phase(models: dict[str, BenchResult]) -> FigureTable:
    steps = [(mark + model.model, step) for mark, model in models.items() for step in model.steps if not step.why_eager]
    reference = steps[0][1].step_ms
    rows = []
    for name, step in steps:
        times = step.forward_ms, step.backward_ms, step.update_ms, step.step_ms, step.first_ms
        rows.append([name, step.mode, *(f"{time:.1f}" for time in times), f"{step.step_ms / reference:.2f}"])
    header = ["Model", "Mode", "Forward", "Backward", "Update", "Step", "First step", "Ratio"]
    return FigureTable("Training step, ms", header, rows, 2)


def _by_type(models: dict[str, BenchResult]) -> FigureTable:
    """A layer counts under its type in the first model, so that the columns compare like with like."""
    types: dict[str, str] = {}
    columns: dict[str, dict[str, float]] = {}
    for mark, model in models.items():
        profile, eager = model.step_profile, model.steps[0]
        assert profile
        for unit, whole in zip(profile.units, (eager.forward_ms, eager.backward_ms), strict=True):
            column = columns[mark + unit] = {}
            for layer in profile.layers:
                kind = types.setdefault(layer.name, layer.type)
                column[kind] = column.get(kind, 0) + layer.totals[unit] / profile.loops
            column[_BETWEEN] = max(whole - sum(column.values()), 0)
    figures = {kind: [column.get(kind, 0) for column in columns.values()] for kind in [*types.values(), _BETWEEN]}
    costliest = sorted(figures, key=lambda kind: -sum(figures[kind]))
    rows = [[kind, *(f"{time:.1f}" for time in figures[kind])] for kind in costliest]
    return FigureTable("An eager step by type of layer", ["Type", *columns], rows)
