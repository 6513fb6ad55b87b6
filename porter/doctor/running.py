"""Converting programs and running both sides."""

import contextlib
import importlib
import io
import sys
import tempfile
import uuid
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Literal

from porter.analysis.names.modules import Project
from porter.analysis.source.file import Source
from porter.doctor.graph_programs import with_graph_entry
from porter.doctor.judging import Differs, judge_function, judge_model
from porter.doctor.programs import Program
from porter.doctor.sides import ProgramSide, plain
from porter.mapping import Table
from porter.rewrite.file import PortedFile, port_file
from porter.rewrite.helper_package import helper_package
from porter.runtime.adapters import adapter_named
from porter.runtime.failures import one_line
from porter.runtime.watching import Monitor

# fails: the port raises. crashes: it kills its process. skipped: this PyTorch rejects the program.
Verdict = Literal["passes", "differs", "fails", "crashes", "hangs", "not ported", "skipped"]


@dataclass(frozen=True)
class Trial:
    program: Program
    verdict: Verdict
    detail: str = ""
    ported: str = ""


@contextlib.contextmanager
def _importable(table: Table, programs: Sequence[Program], ports: Sequence[PortedFile]) -> Iterator[str]:
    """The ports and their ms_compat, as a package under a name that nothing else has."""
    name = f"porter_samples_{uuid.uuid4().hex}"
    helpers = {helper for port in ports for helper in port.helpers}
    adapters = {key: value for port in ports for key, value in port.adapters.items()}
    files = {f"ms_compat/{file}": text for file, text in helper_package(table, helpers, adapters).items()}
    files["__init__.py"] = ""
    for index, (program, port) in enumerate(zip(programs, ports, strict=True)):
        files[f"case_{index}.py"] = with_graph_entry(port.text) if program.compiled else port.text
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name, "ms_compat").mkdir(parents=True)
        for file, text in files.items():
            Path(folder, name, file).write_text(text, encoding="utf-8")
        sys.path.insert(0, folder)
        try:
            yield name
        finally:
            sys.path.remove(folder)
            for loaded in [key for key in sys.modules if key.startswith(name)]:
                del sys.modules[loaded]


def _trial(table: Table, program: Program, port: PortedFile, module_name: str, monitor: Monitor) -> Trial:
    monitor.begin("original", program.api)
    monitor.enter(program.spelling)
    try:
        module = ModuleType("original")
        exec(compile(program.source, "<sample>", "exec"), vars(module))
        original = ProgramSide(module, "torch")
        expected = plain(original.run())
    except Exception as error:
        return Trial(program, "skipped", one_line(error), port.text)
    if todos := [finding.message for finding in port.findings if finding.level == "todo"]:
        return Trial(program, "not ported", todos[0], port.text)
    monitor.begin("port", program.api)
    monitor.enter(program.spelling)
    try:
        ported = importlib.import_module(module_name)
        if program.compiled:
            from porter.doctor.graph_judging import judge_compiled

            judge_compiled(ported, program, table.all_rows[program.api].modal)
        elif original.model is None:
            judge_function(original, ProgramSide(ported, "mindspore"), expected, program)
        else:
            fresh = ProgramSide(module, "torch")  # the first has run
            judge_model(fresh, ProgramSide(ported, "mindspore"), program, table)
    except Differs as error:
        return Trial(program, "differs", str(error), port.text)
    except Exception as error:
        return Trial(program, "fails", one_line(error), port.text)
    finally:
        adapter_named("mindspore").end_recording()
    return Trial(program, "passes", "", port.text)


def _helpers_import(package: str) -> bool:
    try:
        importlib.import_module(f"{package}.ms_compat")
    except Exception:
        return False
    return True


def _trials(
    table: Table, programs: Sequence[Program], ports: Sequence[PortedFile], monitor: Monitor
) -> Iterator[Trial]:
    monitor.begin("porter", "importing the helpers")
    with _importable(table, programs, ports) as package:
        if len(ports) < 2 or _helpers_import(package):
            for index, (program, port) in enumerate(zip(programs, ports, strict=True)):
                with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
                    warnings.simplefilter("ignore")
                    trial = _trial(table, program, port, f"{package}.case_{index}", monitor)
                yield trial
            return
    # One helper that this MindSpore cannot import must not fail the programs that share its package.
    middle = len(ports) // 2
    yield from _trials(table, programs[:middle], ports[:middle], monitor)
    yield from _trials(table, programs[middle:], ports[middle:], monitor)


def run_programs(table: Table, programs: Sequence[Program], monitor: Monitor | None = None) -> Iterator[Trial]:
    """One trial for each program, in order and in this process."""
    monitor = monitor or Monitor()
    monitor.begin("porter", "porting samples")
    adapter_named("mindspore").raise_errors_at_once()
    sources = {PurePosixPath(f"case_{index}.py"): Source(program.source) for index, program in enumerate(programs)}
    project = Project(sources, sources.__getitem__)
    ports = [
        port_file(project, table, path, lambda _, name: [f"from . import ms_compat as {name}"]) for path in sources
    ]
    yield from _trials(table, programs, ports, monitor)
