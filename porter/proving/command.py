"""The command that starts a project, such as `train.py --epochs 1` or `-m package.train`."""

import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from porter.errors import PorterError
from porter.replay.records import Script
from porter.replay.stage import ScriptStage

_FORM = 'Give a script of SRC and its arguments, such as --run "train.py --epochs 1" or --run "-m package.train".'
_ONE_PROCESS = "Give the script without its launcher: it runs as one process."
_LAUNCHERS = ("torchrun", "accelerate", "deepspeed", "mpirun", "torch.distributed.launch", "torch.distributed.run")
_SETTING = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_PYTHON = re.compile(r"python[\d.]*")
_IDLE_FLAGS = ("-u", "-B")  # every run has these anyway


@dataclass(frozen=True)
class RunCommand:
    text: str
    file: Path  # relative to the source
    module: str
    arguments: list[str]
    environment: dict[str, str]
    is_source_the_package: bool  # so that the module is found from the folder above

    def on(self, stage: ScriptStage, file: Path) -> Script:
        """`file` is the script's name on that stage."""
        cwd = stage.root.parent if self.is_source_the_package else stage.root
        return Script(str(file), stage.root / file, sys.executable, cwd, self.module, self.environment, stage)


def parse_command(text: str, source: Path) -> RunCommand:
    """`source` is the project's folder, with links resolved."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise PorterError(f"Cannot read the command {text!r}: {str(error).lower()}.", _FORM) from error
    environment = {}
    while words and (setting := _SETTING.fullmatch(words[0])):
        environment[setting[1]] = setting[2]
        del words[0]
    while words and (_PYTHON.fullmatch(Path(words[0]).name) or words[0] in _IDLE_FLAGS):
        del words[0]
    is_module = words[:1] == ["-m"]
    if is_module:
        del words[0]
    if not words:
        raise PorterError(f"The command {text!r} names no script.", _FORM)
    name, *arguments = words
    if name in _LAUNCHERS:
        raise PorterError(f"The command starts the launcher {name}.", _ONE_PROCESS)
    if not is_module:
        return RunCommand(text, _script_file(name, source), "", arguments, environment, is_source_the_package=False)
    for base in (source, source / "src", source.parent):
        file = _module_file(name, base)
        if file and file.is_relative_to(source):
            return RunCommand(text, file.relative_to(source), name, arguments, environment, base == source.parent)
    raise PorterError(f"{source} has no module {name}.", _FORM)


def _script_file(name: str, source: Path) -> Path:
    for given in (source / name, Path(name)):
        file = Path(os.path.realpath(given.parent), given.name)
        if not (file.is_file() and file.is_relative_to(source)):
            continue
        if file.suffix not in ("", ".py", ".pyw"):
            raise PorterError(f"{name} is no Python script.", _FORM)
        return file.relative_to(source)
    raise PorterError(f"{source} has no script {name}.", _FORM)


def _module_file(name: str, base: Path) -> Path | None:
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    path = base.joinpath(*name.split("."))
    return next((file for file in (path / "__main__.py", path.with_suffix(".py")) if file.is_file()), None)
