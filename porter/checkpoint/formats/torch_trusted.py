"""Reading a file with PyTorch's own unpickler, which runs the code that the file names."""

import os
import sys
import warnings
import zipfile
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from porter.checkpoint.dtypes import BY_NAME
from porter.checkpoint.tensors import from_numpy, from_torch
from porter.checkpoint.tree import Checkpoint, Unread
from porter.errors import PorterError


def read_trusted(path: Path) -> Checkpoint:
    models: list[Any] = []
    tree = _plain(_load(path), models)
    return Checkpoint(tree, "torch-pickle", "torch", model=models[0] if len(models) == 1 else None)


def _load(path: Path) -> Any:
    import torch

    sys.path.insert(0, os.getcwd())  # the model's classes are imported as its training script would
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")
            return torch.load(file, map_location="cpu", weights_only=False)
    except (ImportError, AttributeError) as error:
        raise PorterError(
            f"Unpickling {path} needs code that cannot be imported: {error}.",
            "Run porter in the folder of the PyTorch project, or save model.state_dict() there and convert that.",
        ) from error
    except Exception as error:
        kind = "archive" if zipfile.is_zipfile(path) else "file"
        raise PorterError(f"PyTorch cannot load the {kind} {path}: {error}".splitlines()[0]) from error
    finally:
        sys.path.remove(os.getcwd())


def _plain(node: Any, models: list[Any]) -> Any:
    import numpy as np
    import torch

    if isinstance(node, torch.nn.Module):
        if not isinstance(node, torch.jit.ScriptModule):  # whose layers have lost their types
            models.append(node)
        return _plain(node.state_dict(), models)
    if isinstance(node, torch.Tensor):
        return from_torch(node.dequantize() if node.is_quantized else node)
    if isinstance(node, np.ndarray) and node.dtype.name in BY_NAME:
        return from_numpy(node)
    if isinstance(node, np.ndarray | np.generic):
        return _plain(node.tolist(), models)
    if isinstance(node, Namespace):
        return Namespace(**_plain(vars(node), models))
    if isinstance(node, Mapping):
        items = {_plain(key, models): _plain(value, models) for key, value in node.items()}
        return Counter(items) if isinstance(node, Counter) else items
    for kind in (list, tuple, set):
        if isinstance(node, kind):
            return kind(_plain(element, models) for element in node)
    if isinstance(node, torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler):
        return _plain(node.state_dict(), models)
    if isinstance(node, str | os.PathLike | torch.device):
        return str(node)
    if node is None or type(node) in (bool, int, float, bytes):
        return node
    return Unread(f"{type(node).__module__}.{type(node).__qualname__}")
