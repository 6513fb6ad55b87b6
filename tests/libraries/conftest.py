import textwrap

import pytest

# A small library of our own, laid out as timm and torchvision are.
ZOO = {
    "zoo/__init__.py": """
        from . import layers, models
        from .models import create
        from .native import kernel
        """,
    "zoo/native.py": "import torch\n\nkernel = torch.ops.zoo.load_kernel()\n",
    "zoo/layers/__init__.py": "from .scaling import Scale, exported\n",
    "zoo/layers/scaling.py": """
        import torch
        from torch import nn


        class Scale(nn.Module):
            def __init__(self, factor):
                super().__init__()
                self.factor = factor

            def forward(self, x):
                return x.mul(self.factor).view(x.size(0), -1)

            def quantised(self):
                return torch.no_such_quantiser(self)


        def exported(layer):
            return torch.no_such_exporter(layer)
        """,
    "zoo/models/__init__.py": "from .broken import *\nfrom .registry import create\nfrom .small import *\n",
    "zoo/models/registry.py": """
        BUILDERS = {}


        def register(builder):
            BUILDERS[builder.__name__] = builder
            return builder


        def create(name):
            return BUILDERS[name]()
        """,
    "zoo/models/small.py": """
        from pathlib import Path

        from ..layers import Scale
        from .registry import register


        @register
        def small():
            return Scale(int(Path(__file__).with_name("factor.txt").read_text()))
        """,
    "zoo/models/broken.py": """
        import torch

        from .registry import register


        @register
        def broken():
            return torch.no_such_model()
        """,
    "zoo/models/factor.txt": "3\n",
    "zoo_models-1.5.dist-info/RECORD": "zoo/__init__.py,,\n",
    "zoo_models-1.5.dist-info/licenses/LICENSE": "The zoo's terms.\n",
    "zoo_models-1.5.dist-info/METADATA": """
        Name: zoo-models
        Version: 1.5
        Requires-Dist: torch>=2
        Requires-Dist: pyyaml
        Requires-Dist: pytest; extra == "test"
        """,
}
PACK = """
    version = 1

    [libraries.zoo]
    tested = "1.5"
    thin = true
    registries = { "zoo.models.registry.create" = "zoo.models" }
    """


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(textwrap.dedent(text).lstrip("\n"))
    return root


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """The library is installed, and `pack` in the current folder is its pack."""
    write(tmp_path, {"pack/pack.toml": PACK})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path.parent / "cache"))
    monkeypatch.syspath_prepend(write(tmp_path / "site", ZOO))
    return tmp_path / "site"
