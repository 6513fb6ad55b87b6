"""Building a MODEL: `file.py:EXPRESSION`, `package.module:EXPRESSION`, or a Hugging Face name or folder."""

import ast
import difflib
import importlib
import importlib.util
import inspect
import os
import re
import sys
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from types import CodeType, ModuleType

from porter.compat.processor import avoid_slow_convolutions
from porter.errors import PorterError
from porter.runtime.failures import describe_failure, is_users_file
from porter.runtime.hub_models import HubModel
from porter.runtime.tensors import Layer, is_model
from porter.runtime.tree import SourceTree

_SPEC = re.compile(r"(?:(?P<file>.+?\.py)|(?P<module>\w+(?:\.\w+)*)):\s*(?P<expression>\S.*)", re.DOTALL)
_FORM = "Write file.py:EXPRESSION or package.module:EXPRESSION, such as 'models/resnet.py:resnet18(num_classes=10)'."
EXPRESSION_FILE = "<model expression>"
_trees: dict[int, SourceTree] = {}  # by id, since a model may define its own equality


def load_model(spec: str, root: Path | None = None) -> Layer:
    """Import the module afresh, evaluate the expression in it, and return the Module or Cell.

    The path is relative to `root`, by default the working directory. A bare class or function is called.
    """
    if from_hub := HubModel.parse(spec, root or Path()):
        tree = SourceTree([from_hub.port] if from_hub.port else [])
        with tree.active():
            return _remembered(from_hub.build(), tree)
    match = _SPEC.fullmatch(spec.strip())
    if match is None:
        raise PorterError(f"{spec!r} is not a MODEL.", _FORM)
    expression, where = match["expression"], match["file"] or match["module"]
    code = _compiled(expression)
    folder = Path(os.path.abspath(root or "."))
    if match["file"]:
        file = Path(os.path.abspath(folder / Path(where).expanduser()))
        tree, name = _tree_around(file, folder)
    else:
        file, tree, name = None, SourceTree([folder]), where

    with tree.active(), _as_script(where):
        module = _imported(name, file, where)
        if "mindspore" in sys.modules:
            avoid_slow_convolutions()  # a constructor may run the model, to learn its strides
        model = _evaluated(code, module, f"{expression} from {where}")
    if not is_model(model):
        cause = f"{expression} gives a {type(model).__name__}, not a torch.nn.Module or a mindspore.nn.Cell."
        raise PorterError(cause, "Give an expression that builds the model.")
    return _remembered(model, tree)


def _remembered(model: Layer, tree: SourceTree) -> Layer:
    _trees[id(model)] = tree
    weakref.finalize(model, _trees.pop, id(model), None)
    return model


def imports_of(model: Layer) -> AbstractContextManager[None]:
    """Inside this block, imports resolve as they did while `model` was built. Does nothing for a live model."""
    tree = _trees.get(id(model))
    return tree.active() if tree else nullcontext()


def source_files(model: str | os.PathLike[str] | Layer, root: str | os.PathLike[str] | None = None) -> list[Path]:
    """Where the code of a MODEL or a live model lies, as far as that can be told without running any."""
    if is_model(model):
        return _files_of_live(model)
    if from_hub := HubModel.parse(model, Path(root or ".")):
        return [from_hub.port / "transformers/__init__.py"] if from_hub.port else []
    match = _SPEC.fullmatch(model.strip()) if isinstance(model, str) else None
    if match is None:
        return []
    folder = Path(os.path.abspath(root or "."))
    if match["file"]:
        return [folder / Path(match["file"]).expanduser()]
    return [folder.joinpath(*match["module"].split(".")).with_suffix(".py")]


def _files_of_live(model: Layer) -> list[Path]:
    """By its methods' code, since its module may no longer be in `sys.modules`."""
    layers = model.modules() if hasattr(type(model), "named_modules") else (cell for _, cell in model.cells_and_names())
    files = set()
    for kind in set(map(type, layers)):
        for method in filter(inspect.isfunction, vars(kind).values()):
            files.add(method.__code__.co_filename)
    return [Path(file) for file in sorted(files) if is_users_file(file)]


def _compiled(expression: str) -> CodeType:
    try:
        return compile(expression, EXPRESSION_FILE, "eval")
    except (SyntaxError, ValueError) as error:
        raise PorterError(f"The model expression {expression!r} is not Python: {error.args[0]}.", _FORM) from error


def _imported(name: str, file: Path | None, where: str) -> ModuleType:
    try:
        return _import(name, file)
    except (Exception, SystemExit) as error:
        remedy = "The module must import on its own: install what it needs, and keep script code under a main guard."
        raise PorterError(f"Importing {where} raised {describe_failure(error)}", remedy) from error


def _evaluated(code: CodeType, module: ModuleType, title: str) -> object:
    try:
        value = eval(code, dict(vars(module)))
        if callable(value) and not is_model(value):
            return value()
        return value
    except (Exception, SystemExit) as error:
        cause = f"Building {title} raised {describe_failure(error)}"
        raise PorterError(cause, _expression_remedy(error, module)) from error


def _tree_around(file: Path, root: Path) -> tuple[SourceTree, str]:
    """The tree that `file` belongs to, and its module name there."""
    if not file.is_file():
        raise PorterError(f"The model file {file} does not exist.", f"The path in a MODEL is relative to {root}.")
    base = _import_base(file)
    parts = file.relative_to(base).with_suffix("").parts
    is_package = parts[-1] == "__init__" and len(parts) > 1
    modules = parts[:-1] if is_package else parts
    name = ".".join(part.replace(".", "_") for part in modules)
    above = [folder for folder in base.parents if folder.is_relative_to(root)]
    # The file may also be written to run from its own folder, or from the one above.
    fallbacks = [*file.parents[: len(parts) + 1], root]
    return SourceTree([base, *above], fallbacks), name


def _import_base(file: Path) -> Path:
    """The folder above the outermost package that holds the file."""
    base = file.parent
    for _ in range(_relative_import_depth(file)):
        base = base.parent
    while (base / "__init__.py").is_file() and base != base.parent and "." not in base.name:
        base = base.parent
    return base


def _relative_import_depth(file: Path) -> int:
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError, OSError):
        return 0  # importing it will say why
    return max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)


def _import(name: str, file: Path | None) -> ModuleType:
    if file is None or "." in name or file.name == "__init__.py":
        return importlib.import_module(name)
    if name in sys.modules or name in sys.stdlib_module_names:
        name = f"_users_{name}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def _as_script(name: str) -> Iterator[None]:
    """A module that parses its command line on import must not see porter's."""
    arguments, sys.argv = sys.argv, [name]
    try:
        yield
    finally:
        sys.argv = arguments


def _expression_remedy(error: BaseException, module: ModuleType) -> str:
    if isinstance(error, NameError) and error.name:
        near = difflib.get_close_matches(error.name, [name for name in vars(module) if not name.startswith("_")])
        if near:
            return f"Did you mean {' or '.join(near)}?"
    return "The expression is evaluated among that module's names; check its spelling and arguments."
