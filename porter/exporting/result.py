"""What an export wrote and found."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

SCHEMA_VERSION = 1
Format = Literal["mindir", "onnx"]


@dataclass
class ExportResult:
    model: str
    format: Format
    inputs: list[str]  # of the file, in its order
    dynamic_batch: bool
    file: str | None = None  # the one to load; none is kept if it differs from the model
    bytes: int = 0
    max_error: float | None = None  # absolute, of the file's outputs
    first_divergence: str | None = None  # the first layer that differs when it is exported alone
    message: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.first_divergence is None

    def to_json(self) -> dict[str, Any]:
        return {"schema_version": SCHEMA_VERSION, "ok": self.ok, **asdict(self)}
