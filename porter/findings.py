"""What a conversion has to tell a person: the stable codes, and the record of one finding."""

from dataclasses import asdict, dataclass
from enum import Enum


class Reason(Enum):
    """The value is the stable code. T: not ported, raises when reached. C: ported, check it. F: a file's fault."""

    UNKNOWN_API = "T001"
    UNSUPPORTED_API = "T002"
    UNSUPPORTED_ARGUMENTS = "T003"
    TORCH_LIBRARY = "T004"
    DYNAMIC_IMPORT = "T005"
    MAY_DIFFER = "C001"
    WRITE_THROUGH_VIEW = "C002"
    STATE_DICT_KEYS = "C003"
    NAN_TEST = "C004"
    NAME_IN_TEXT = "C005"
    SKIPPED_METHOD = "C020"
    STAYS_EAGER = "C030"
    UNREADABLE_FILE = "F001"
    INTERNAL_ERROR = "F002"
    CONFLICT = "F003"
    GONE_UPSTREAM = "F004"
    LEFT_OUT_IMPORT = "F005"
    UNRESOLVED_IMPORT = "F006"

    @property
    def level(self) -> str:
        return {"T": "todo", "C": "check", "F": "error"}[self.value[0]]


@dataclass(frozen=True, order=True)
class Finding:
    path: str
    line: int
    column: int
    code: str
    message: str
    api: str = ""
    cell: int = 0  # in a notebook, from 1; `line` then counts within the cell

    @property
    def level(self) -> str:
        return Reason(self.code).level

    def __str__(self) -> str:
        cell = f" (cell {self.cell})" if self.cell else ""
        return f"{self.path}:{self.line}:{self.column}: {self.code} {self.message}{cell}"

    def to_json(self) -> dict[str, object]:
        return asdict(self) | {"level": self.level}


@dataclass(frozen=True, order=True)
class Loop:
    """One backward pass of a training loop. `form` is "value_and_grad" or "tape"."""

    path: str
    line: int
    form: str
    why: str
    cell: int = 0
    compiled: bool = False  # by --jit
    why_eager: str = ""  # the line that keeps it, or one of its models, from that


@dataclass(frozen=True, order=True)
class Use:
    """One place where the source uses a PyTorch API."""

    api: str
    path: str
    line: int
    column: int
    cell: int = 0
