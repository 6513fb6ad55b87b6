"""Which packages a port has: MindSpore for torch, the libraries beside it, and none that would bring torch back."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .stand_ins import TORCH_VERSION

# Besides those whose names start with "torch".
_NEED_TORCH = (
    "accelerate", "bitsandbytes", "deepspeed", "diffusers", "kernels", "lightning", "lightning_fabric", "lomo_optim",
    "lpips", "megatron", "msamp", "peft", "piq", "pytorch_lightning", "schedulefree", "timm", "transformer_engine",
    "transformers", "triton",
)  # fmt: skip


def _import_name(name: str) -> str:
    return name.partition(".")[0].replace("-", "_")


def is_in_port(name: str) -> bool:
    return (Path(__file__).parents[1] / _import_name(name) / "__init__.py").is_file()


def _is_unusable(name: str) -> bool:
    package = _import_name(name)
    return (package.startswith("torch") or package in _NEED_TORCH) and not is_in_port(name)


def find_package(name: str) -> Any:
    """`importlib.util.find_spec`."""
    if name == "torch":
        return importlib.util.find_spec("mindspore")
    return None if _is_unusable(name) else importlib.util.find_spec(name)


def package_version(name: str) -> str:
    """`importlib.metadata.version`. A ported library has no metadata, and an installed one may be another release."""
    if name == "torch":
        return str(TORCH_VERSION)
    if _is_unusable(name):
        raise importlib.metadata.PackageNotFoundError(name)
    stated = is_in_port(name) and getattr(importlib.import_module(_import_name(name)), "__version__", None)
    return stated or importlib.metadata.version(name)


def probed_package(name: str) -> Any:
    """`importlib.import_module`, for code that only reads `__version__`."""
    if name == "torch":
        return SimpleNamespace(__version__=str(TORCH_VERSION))
    if _is_unusable(name):
        raise ModuleNotFoundError(f"{name} needs PyTorch, and is not in this port", name=name)
    return importlib.import_module(name)
