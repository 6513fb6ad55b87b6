"""Planting the faults of zoo/faults.toml; benchmarks/verify_faults.py uses this too."""

from pathlib import Path
from typing import NamedTuple

from porter.mapping.toml_files import read_toml

ZOO = Path(__file__).parent / "zoo"
_MODELS = read_toml(ZOO / "faults.toml")
INPUTS = {name: model["input"] for name, model in _MODELS.items()}


class Fault(NamedTuple):
    model: str
    kind: str
    shows: str
    layer: str
    old: str
    new: str


FAULTS = [Fault(name, *fault) for name, model in _MODELS.items() for fault in model["faults"]]


def models(name, folder, *faults):
    """The MODEL strings of an original and of its port with these faults, and its input."""
    source = (ZOO / "ported.py").read_text()
    for fault in faults:
        assert source.count(fault.old) == 1, fault
        source = source.replace(fault.old, fault.new)
    (folder / "ported.py").write_text(source)
    return f"{ZOO / 'original.py'}:{name}()", f"{folder / 'ported.py'}:{name}()", INPUTS[name]
