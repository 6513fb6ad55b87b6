"""Convert a small training program, and run the original and the port in this process."""

import runpy
import sys
import textwrap
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import mindspore as ms
import numpy as np
from mindspore.ops.composite.base import _pynative_executor

from porter.analysis.names.modules import Project
from porter.analysis.source.file import Source
from porter.doctor.sides import plain
from porter.mapping import load_table
from porter.rewrite.file import port_file
from porter.rewrite.helper_package import helper_package

IMPORTS = """import copy

import torch
import torch.nn.functional as F
from parts import Net, batches, draw, seeded, weights
from torch import nn

"""
PARTS = """import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

rng = np.random.default_rng(0)


def draw(*shape):
    return torch.from_numpy(rng.normal(size=shape).astype("float32"))


def batches(count=4):
    for _ in range(count):
        yield draw(5, 3), draw(5, 2)


def seeded(model):
    for p in model.parameters():
        p.data = draw(*p.shape) * 0.5
    return model


def weights(*models):
    return [p for model in models for p in model.parameters()]


class Net(nn.Module):
    def __init__(self, inputs=3, outputs=2):
        super().__init__()
        self.hidden = nn.Linear(inputs, 4)
        self.head = nn.Linear(4, outputs)
        self.unused = nn.Linear(1, 1)

    def forward(self, x):
        return self.head(F.relu(self.hidden(x)))
"""


@contextmanager
def fresh_tape():
    """Leaves MindSpore as it was found, which is not recording."""
    ms.runtime.launch_blocking()
    try:
        yield
    finally:
        _pynative_executor.clear_res()
        threading.setprofile(None)


@dataclass
class Converted:
    sources: dict
    ports: dict

    @property
    def text(self):
        return self.ports["main.py"].text

    @property
    def loops(self):
        return [loop for port in self.ports.values() for loop in port.loops]

    @property
    def forms(self):
        return {loop.form for loop in self.loops}

    @property
    def findings(self):
        return [finding for port in self.ports.values() for finding in port.findings]

    def original(self, folder):
        return _run(folder / "original", self.sources)

    def ported(self, folder):
        helpers = {name for port in self.ports.values() for name in port.helpers}
        adapters = {name: row for port in self.ports.values() for name, row in port.adapters.items()}
        files = {f"ms_compat/{name}": text for name, text in helper_package(load_table(), helpers, adapters).items()}
        with fresh_tape():
            return _run(folder / "ported", files | {name: port.text for name, port in self.ports.items()})

    def assert_trains_the_same(self, folder, tolerance=2e-5):
        assert not any(finding.level == "todo" for finding in self.findings), self.findings
        assert_close(self.ported(folder), self.original(folder), tolerance)


def converted(main, **others):
    """`main` sets `result`. Each of `others` is another file, by its module's name."""
    sources = {"main.py": IMPORTS + textwrap.dedent(main).lstrip("\n"), "parts.py": PARTS}
    sources |= {f"{name}.py": textwrap.dedent(text) for name, text in others.items()}
    project = Project(map(PurePosixPath, sources), lambda path: Source(sources[str(path)]))
    return Converted(sources, {name: port_file(project, load_table(), PurePosixPath(name)) for name in sources})


def _run(folder: Path, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    roots = {name.partition("/")[0].removesuffix(".py") for name in files}
    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in roots}
    sys.path.insert(0, str(folder))
    try:
        return plain(runpy.run_path(str(folder / "main.py"), run_name="__main__")["result"])
    finally:
        sys.path.remove(str(folder))
        for name in [name for name in sys.modules if name.partition(".")[0] in roots]:
            del sys.modules[name]
        sys.modules.update(hidden)


def assert_close(got, want, tolerance=2e-5):
    if isinstance(want, list):
        assert isinstance(got, list) and len(got) == len(want), (got, want)
        for pair in zip(got, want, strict=True):
            assert_close(*pair, tolerance)
    elif want is None or isinstance(want, str):
        assert got == want
    else:
        assert got is not None and np.shape(got) == np.shape(want)
        scale = np.abs(np.nan_to_num(want, posinf=0, neginf=0).astype("f8")).max(initial=0.01)
        np.testing.assert_allclose(np.asarray(got, "f8"), np.asarray(want, "f8"), rtol=0, atol=tolerance * scale)
