"""The old name of `Ownership`, until the port has switched."""

from porter.analysis.names.modules import Module
from porter.analysis.storage.ownership import Ownership
from porter.analysis.values.inference import Inference


class Aliasing(Ownership):
    def __init__(self, inference: Inference, module: Module, apis: object) -> None:
        super().__init__(inference, module)
