"""An export's result for a terminal."""

from porter.exporting import ExportResult
from porter.report.verify_plot import figure


def export_text(result: ExportResult) -> str:
    if not result.ok:
        headline = f"The exported graph differs from the model, first at {result.first_divergence}. {result.message}"
        return "\n".join([headline, "No file was written.", *result.notes])
    batch = ", with any batch size" if result.dynamic_batch else ""
    lines = [f"Wrote {result.file} ({result.bytes / 2**20:,.1f} MiB). It takes {', '.join(result.inputs)}{batch}."]
    if result.max_error is not None:
        lines.append(f"Loaded again, it matches the model: largest output error {figure(result.max_error)}.")
    return "\n".join([*lines, *result.notes])
