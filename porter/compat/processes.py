"""Child processes. After a plain fork, MindSpore hangs at the child's first operation."""

from __future__ import annotations

import functools
from typing import Any

from mindspore import multiprocessing


class Process(multiprocessing.Process):
    """MindSpore restarts its threads in `run`, which a subclass would otherwise replace."""

    def __init_subclass__(cls) -> None:
        own_run = vars(cls).get("run")
        if own_run is None:
            return

        @functools.wraps(own_run)
        def run(self: Process) -> None:
            multiprocessing.Process(target=own_run, args=(self,)).run()

        cls.run = run


class _ForkContext:
    Process = Process
    Pool = multiprocessing.Pool

    def __getattr__(self, name: str) -> Any:
        return getattr(multiprocessing.get_context("fork"), name)


def process_context(method: str | None = None) -> Any:
    context = multiprocessing.get_context(method)
    is_default_fork = context.get_start_method() == multiprocessing.get_start_method() == "fork"
    return _ForkContext() if is_default_fork else context
