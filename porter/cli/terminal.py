"""Printing users' names and code to a terminal whose encoding may lack their characters."""

import sys
from typing import TextIO


def echo(text: str, end: str = "\n", stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    stream.write((text + end).encode(encoding, "backslashreplace").decode(encoding))
