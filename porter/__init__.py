"""Port PyTorch projects to native MindSpore. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from porter.errors import PorterError

if TYPE_CHECKING:
    from porter.checkpoint import convert_checkpoint
    from porter.project.convert import convert
    from porter.project.migrate import migrate
    from porter.verify import assert_parity, verify_port

__version__ = "0.1.0"
__all__ = ["PorterError", "assert_parity", "convert", "convert_checkpoint", "migrate", "verify_port"]

# Loaded on first use, so that converting code never pays for importing a framework.
_HOMES = {
    "assert_parity": "porter.verify",
    "convert": "porter.project.convert",
    "convert_checkpoint": "porter.checkpoint",
    "migrate": "porter.project.migrate",
    "verify_port": "porter.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'porter' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
