"""From what the caller gave to a model that is ready to run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.runtime import Framework, Inputs, framework_of, load_model, to_numpy
from porter.runtime.tensors import dtype_name
from porter.verify import values
from porter.verify.outline import Sites, noting_sites
from porter.verify.runner import MakeArguments
from porter.verify.sides import Side, side_of

_BASES = {"torch": "Module", "mindspore": "Cell"}


def build(model: Any, framework: Framework, root: Path | None, seed: int) -> tuple[Side, Sites]:
    """A MODEL string is built, with a note of the line that makes each layer."""
    role, sites = "original" if framework == "torch" else "port", Sites()
    if isinstance(model, str):
        try:
            base = getattr(import_module(f"{framework}.nn"), _BASES[framework])
        except ImportError as error:
            remedy = "Install it, or run `porter record` where PyTorch is, and verify that file where MindSpore is."
            raise PorterError(f"The {role} needs {framework}, which does not import: {error}.", remedy) from error
        with _seeded_torch(framework, seed), noting_sites(base) as sites:
            model = load_model(model, root)
    if framework_of(model) != framework:
        cause = f"The {role} must be a {framework}.nn.{_BASES[framework]}, but is a {framework_of(model)} model."
        raise PorterError(cause, "Give the PyTorch model first and the MindSpore model second.")
    return side_of(model), sites


@contextmanager
def _seeded_torch(framework: Framework, seed: int) -> Iterator[None]:
    if framework != "torch":
        yield
        return
    torch = sys.modules["torch"]
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def arguments_from(inputs: Inputs) -> MakeArguments:
    def make(side: Side) -> tuple[list[Any], dict[str, Any]]:
        arguments = inputs.tensors(side.framework)
        tensors = [side.tensor(to_numpy(tensor), dtype_name(tensor)) for _, tensor in values.tensors_in(arguments)]
        args, kwargs = values.replace_tensors(arguments, iter(tensors))
        return args, kwargs

    return make


def title_of(model: Any) -> str:
    return model if isinstance(model, str) else type(model).__name__
