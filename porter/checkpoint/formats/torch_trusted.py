"""Reading a file with PyTorch's own unpickler, which runs the code that the file names."""

import os
import pickle
import sys
import warnings
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from porter.checkpoint.choosing import is_loss
from porter.checkpoint.tensors import from_torch
from porter.checkpoint.tree import Checkpoint, KeyPath, TreeValues, Unread
from porter.compat.byte_sources import BytesInMemory, source_as_file
from porter.compat.inert_pickles import read_inert_pickle
from porter.compat.torch_files import is_plain_pickle
from porter.compat.torch_pickles import TorchPickleDecoder
from porter.errors import PorterError


def read_trusted(path: Path) -> Checkpoint:
    converter = _LiveObjects()
    tree = converter.as_tree(_load(path), ())
    only_model = converter.models[0] if len(converter.models) == 1 else None
    return Checkpoint(tree, "torch-pickle", "torch", model=only_model)


def read_model(model: Any) -> Checkpoint:
    """The state of a live Module."""
    return Checkpoint(_LiveObjects().as_tree(model, ()), "transformers", "torch", model=model)


def _load(path: Path) -> Any:
    import torch

    sys.path.insert(0, os.getcwd())  # the model's classes are imported as its training script would
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")
            if is_plain_pickle(file.peek()):
                return pickle.load(file)
            return torch.load(file, map_location="cpu", weights_only=False)
    except (ImportError, AttributeError) as error:
        raise PorterError(
            f"Unpickling {path} needs code that cannot be imported: {error}.",
            "Run porter in the folder of the PyTorch project, or save model.state_dict() there and convert that.",
        ) from error
    except Exception as error:
        raise PorterError(f"PyTorch cannot load {path}: {error}".splitlines()[0]) from error
    finally:
        sys.path.remove(os.getcwd())


class _LiveObjects:
    """Turns what PyTorch has loaded into a tree. A model, an optimizer and a scheduler become their state dicts."""

    def __init__(self) -> None:
        self.models: list[Any] = []

    def as_tree(self, node: Any, path: KeyPath) -> Any:
        import torch

        if isinstance(node, torch.Tensor):
            return from_torch(node.dequantize() if node.is_quantized else node)
        if isinstance(node, torch.nn.Module):
            return self._layer(node, path)
        if isinstance(node, torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler):
            return self.as_tree(node.state_dict(), path)
        if isinstance(node, Namespace):
            return Namespace(**self.as_tree(vars(node), path))
        if isinstance(node, dict):
            items = {self.as_tree(key, path): self.as_tree(value, (*path, key)) for key, value in node.items()}
            return Counter(items) if isinstance(node, Counter) else items
        if type(node) in (list, tuple, set):
            return type(node)(self.as_tree(element, path) for element in node)
        return _as_data(node)

    def _layer(self, layer: Any, path: KeyPath) -> Any:
        import torch

        state = layer.state_dict()
        if path and (not state or is_loss(path, type(layer).__name__)):
            return _as_data(layer)
        if not isinstance(layer, torch.jit.ScriptModule):  # whose layers have lost their types
            self.models.append(layer)
        return self.as_tree(state, path)


def _as_data(node: Any) -> Any:
    """What the reader that trusts nothing makes of this object."""
    if node is None or type(node) in (bool, int, float, str, bytes):
        return node
    try:
        content = pickle.dumps(node)
    except Exception:  # its own code may raise anything
        return Unread(f"{type(node).__module__}.{type(node).__qualname__}")
    return TorchPickleDecoder(TreeValues()).decode(read_inert_pickle(source_as_file(BytesInMemory(content))))
