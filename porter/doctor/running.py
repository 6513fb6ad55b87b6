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

from porter.analysis.names.modules import Project
from porter.analysis.source.file import Source
from porter.doctor.judging import Differs, judge
from porter.doctor.programs import Program
from porter.doctor.sides import Side, plain
from porter.mapping import Table
from porter.rewrite.file import PortedFile, port_file
from porter.rewrite.helper_package import helper_package


@dataclass(frozen=True)
class Trial:
    """`verdict` is "passes", "differs", "fails", "not ported", or "skipped" where this PyTorch rejects the program."""

    program: Program
    verdict: str
    detail: str = ""
    ported: str = ""


def _one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:240]}"


@contextlib.contextmanager
def _importable(table: Table, ports: Sequence[PortedFile]) -> Iterator[str]:
    """The ports and their ms_compat, as a package under a name that nothing else has."""
    name = f"porter_samples_{uuid.uuid4().hex}"
    helpers = {helper for port in ports for helper in port.helpers}
    adapters = {key: value for port in ports for key, value in port.adapters.items()}
    files = {f"ms_compat/{file}": text for file, text in helper_package(table, helpers, adapters).items()}
    files |= {f"case_{index}.py": port.text for index, port in enumerate(ports)} | {"__init__.py": ""}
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


def _trial(program: Program, port: PortedFile, module_name: str) -> tuple[str, str]:
    try:
        module = ModuleType("original")
        exec(compile(program.source, "<sample>", "exec"), vars(module))
        original = Side(module, "torch")
        want = plain(original.run() if original.model is None else Side(module, "torch").run())
        original = original if original.model is None else Side(module, "torch")
    except Exception as error:
        return "skipped", _one_line(error)
    if todos := [finding.message for finding in port.findings if finding.level == "todo"]:
        return "not ported", todos[0]
    try:
        judge(original, Side(importlib.import_module(module_name), "mindspore"), want, program.sample)
    except Differs as error:
        return "differs", str(error)
    except Exception as error:
        return "fails", _one_line(error)
    finally:
        executor = importlib.import_module("mindspore.ops.composite.base")._pynative_executor
        if executor.grad_flag():  # left on by a sample's backward pass, or by a gradient call that failed
            executor.clear_res()
    return "passes", ""


def _helpers_import(package: str) -> bool:
    try:
        importlib.import_module(f"{package}.ms_compat")
    except Exception:
        return False
    return True


def _trials(table: Table, programs: Sequence[Program], ports: Sequence[PortedFile]) -> Iterator[Trial]:
    with _importable(table, ports) as package:
        if len(ports) < 2 or _helpers_import(package):
            for index, (program, port) in enumerate(zip(programs, ports, strict=True)):
                with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
                    warnings.simplefilter("ignore")
                    verdict, detail = _trial(program, port, f"{package}.case_{index}")
                yield Trial(program, verdict, detail, port.text)
            return
    # One helper that this MindSpore cannot import must not fail the programs that share its package.
    middle = len(ports) // 2
    yield from _trials(table, programs[:middle], ports[:middle])
    yield from _trials(table, programs[middle:], ports[middle:])


def run_programs(table: Table, programs: Sequence[Program]) -> Iterator[Trial]:
    import mindspore as ms

    ms.runtime.launch_blocking()  # errors surface at the faulty call
    sources = {PurePosixPath(f"case_{index}.py"): Source(program.source) for index, program in enumerate(programs)}
    project = Project(sources, sources.__getitem__)
    ports = [
        port_file(project, table, path, lambda _, name: [f"from . import ms_compat as {name}"]) for path in sources
    ]
    yield from _trials(table, programs, ports)
