"""`porter export`: a Cell as a MindIR or ONNX file, which is run and compared with the Cell before it is kept."""

from porter.exporting.api import export_model
from porter.exporting.result import ExportResult

__all__ = ["ExportResult", "export_model"]
