"""Saying, in one line, what went wrong in a user's code and where."""

import linecache
import sysconfig
import traceback
from pathlib import Path

_NOT_THE_USERS = (str(Path(__file__).parent.parent), *(sysconfig.get_path(name) for name in ("stdlib", "purelib")))


def is_users_file(filename: str) -> bool:
    return not filename.startswith(("<", *_NOT_THE_USERS)) and "site-packages" not in filename


def user_line(error: BaseException) -> str | None:
    """The innermost line of the user's own code that `error` passed through, as `file:line: code`."""
    if isinstance(error, SyntaxError) and error.filename and is_users_file(error.filename):
        return f"{error.filename}:{error.lineno}: {(error.text or '').strip()}"
    lines = [(frame.f_code.co_filename, number) for frame, number in traceback.walk_tb(error.__traceback__)]
    lines = [line for line in lines if is_users_file(line[0])]
    # A helper's line says less than the line that called it.
    lines = [line for line in lines if "ms_compat" not in Path(line[0]).parts] or lines
    if not lines:
        return None
    filename, number = lines[-1]
    linecache.checkcache(filename)
    return f"{filename}:{number}: {linecache.getline(filename, number).strip()}"


def describe_failure(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    # MindSpore appends ruled sections, such as its C++ call stack.
    message = " ".join(text.strip().lstrip("-").split("\n-----")[0].split())
    summary = type(error).__name__ + (f": {message[:400]}" if message else "")
    line = user_line(error)
    return f"{summary} (at {line})" if line else summary
