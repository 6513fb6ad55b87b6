"""Port random programs and compare them with PyTorch in values and gradients: each must be equal or marked.

    python -m tests.storage.fuzz --minutes 60 --seed 1000

prints each failing program, cut down to the statements that it needs, and the share of each outcome.
"""

import argparse
import importlib
import re
import sys
import tempfile
import time
import types
import uuid
import warnings
from collections import Counter
from contextlib import contextmanager
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import mindspore as ms
import numpy as np
from mindspore.ops.composite.base import _pynative_executor

from porter.analysis.names.modules import Project
from porter.analysis.source.file import Source
from porter.mapping import load_table
from porter.rewrite.file import port_file
from porter.rewrite.helper_package import helper_package
from tests.storage.random_programs import LIBRARY_HEAD, random_program

FAILURES = ("differs", "raises")


class Outcome(NamedTuple):
    verdict: str  # "equal", "marked", one of FAILURES, or "invalid" where PyTorch itself raises
    detail: str = ""
    ported: str = ""


def _run(library, main, modules):
    parts = types.ModuleType("parts")
    sys.modules.update(modules, parts=parts)
    try:
        exec(compile(library, "parts.py", "exec"), vars(parts))
        variables = {"__name__": "main"}
        exec(compile(main, "main.py", "exec"), variables)
        return variables["result"]
    finally:
        for name in (*modules, "parts"):
            del sys.modules[name]


def _corrupts_backward_pass(program):
    """Does a write through `.data` change what PyTorch saved? Through `detach()` it would notice, and raise."""

    def checked(text):
        return re.sub(r"\.data\b(?! =)", ".detach()", text.replace(".data += 1", ".detach().add_(1)"))

    try:
        _run(checked(program.library), checked(program.main), {})
    except RuntimeError as error:
        return "modified by an inplace operation" in str(error)
    return False


def _first_difference(wanted, found):
    for place, (want, got) in enumerate(zip(wanted, found, strict=True)):
        if np.shape(want) != np.shape(got) or not np.allclose(want, got, rtol=1e-4, atol=1e-4):
            return f"result {place} is {got}, not {want}"
    return ""


class Judge:
    """Keeps one ms_compat for all programs, and writes it anew only when a port needs a helper that it lacks."""

    def __init__(self, folder):
        self.table = load_table()
        self.folder = folder
        self.helpers, self.adapters, self.package = set(), {}, None

    def _helpers_for(self, ports):
        needed = {helper for port in ports for helper in port.helpers}
        if self.package is None or not needed <= self.helpers:
            self.helpers |= needed
            for port in ports:
                self.adapters |= port.adapters
            name = f"ms_compat_{uuid.uuid4().hex}"
            (self.folder / name).mkdir()
            for file, text in helper_package(self.table, self.helpers, self.adapters).items():
                (self.folder / name / file).write_text(text, encoding="utf-8")
            importlib.invalidate_caches()
            self.package = importlib.import_module(name)
        return self.package

    def __call__(self, program):
        try:
            wanted = _run(program.library, program.main, {})
        except Exception as error:
            return Outcome("invalid", repr(error))
        if _corrupts_backward_pass(program):
            return Outcome("invalid", "PyTorch's own gradient is wrong")
        sources = {PurePosixPath("parts.py"): Source(program.library), PurePosixPath("main.py"): Source(program.main)}
        project = Project(sources, sources.__getitem__)
        library, main = ports = [port_file(project, self.table, path) for path in sources]
        text = library.text.partition("def bump")[2].partition("\n\n")[2] + main.text
        if any(port.findings for port in ports):
            return Outcome("marked", ported=text)
        try:
            found = _run(library.text, main.text, {"ms_compat": self._helpers_for(ports)})
        except Exception as error:
            return Outcome("raises", " ".join(repr(error).split())[:300], text)
        finally:
            if _pynative_executor.grad_flag():  # the next program may be one that records no gradients
                _pynative_executor.clear_res()
        difference = _first_difference(wanted, found)
        return Outcome("differs" if difference else "equal", difference, text)

    def shrunk(self, program, outcome):
        """The smallest program found that fails in the same way."""
        for simpler in program.simpler():
            if (again := self(simpler)).verdict == outcome.verdict:
                return self.shrunk(simpler, again)
        return program, outcome


@contextmanager
def judging():
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sys.path.insert(0, folder)
        try:
            yield Judge(Path(folder))
        finally:
            sys.path.remove(folder)


def describe(program, outcome, *, with_port=True):
    lines = [
        f"# seed {program.seed} {outcome.verdict}: {outcome.detail}",
        f"# gradients: {program.has_gradients}, in a function: {program.is_in_function}, read: {program.shown}",
        program.library.removeprefix(LIBRARY_HEAD).strip(),
        *program.statements,
        f"# ported:\n{outcome.ported}" if with_port else "",
    ]
    return "\n".join(filter(None, lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0, help="of the first program; the next has the next number")
    parser.add_argument("--ports", action="store_true", help="print the ports of failing programs too")
    parser.add_argument("--queued", action="store_true", help="let kernels run late, as ports do by default; slower")
    options = parser.parse_args()
    if not options.queued:
        ms.runtime.launch_blocking()
    verdicts, end = Counter(), time.monotonic() + 60 * options.minutes
    with judging() as judge:
        for seed in count(options.seed):
            program = random_program(seed)
            outcome = judge(program)
            verdicts[outcome.verdict] += 1
            if outcome.verdict in FAILURES:
                print(describe(*judge.shrunk(program, outcome), with_port=options.ports), end="\n\n", flush=True)
            if time.monotonic() > end:
                break
    invalid = verdicts.pop("invalid", 0)
    shares = ", ".join(f"{n} {verdict} ({n / verdicts.total():.1%})" for verdict, n in verdicts.most_common())
    print(f"Seeds {options.seed} to {seed}: {shares}. PyTorch rejected {invalid} more.")
    return any(verdicts[verdict] for verdict in FAILURES)


if __name__ == "__main__":
    sys.exit(main())
