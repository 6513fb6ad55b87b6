"""The one exception that porter raises on purpose."""


class PorterError(Exception):
    """Porter could not do the job: `cause` says why in one line, `remedy` what to do about it."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}" if self.remedy else self.cause
