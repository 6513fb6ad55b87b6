"""A MODEL that is a Hugging Face name or folder. `PORT:NAME` takes it from the transformers in that port."""

import importlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from porter.errors import PorterError
from porter.hub import CONFIG, HUB_NAME, LEFT_OUT
from porter.runtime.failures import describe_failure
from porter.runtime.tensors import Layer

_FILE_SUFFIX = re.compile(r"\.[a-z][a-z0-9]*$")  # "Qwen2.5" and "v0.1" are none


@dataclass(frozen=True)
class HubModel:
    name: str  # or the path of a folder
    port: Path | None

    @classmethod
    def parse(cls, spec: object, root: Path = Path()) -> "HubModel | None":
        """In a `root` that is a port with transformers, a bare name means that port's model."""
        if not isinstance(spec, str | os.PathLike):
            return None
        port, _, name = os.fspath(spec).rpartition(":")
        if port and not has_transformers(root / port):
            return None
        if os.path.isfile(root / name / CONFIG):
            name = os.path.abspath(root / name)
        elif not is_hub_name(name, root):
            return None
        return cls(name, Path(os.path.abspath(root / port)) if has_transformers(root / port) else None)

    def folder_with_config(self) -> Path:
        if os.path.isdir(self.name):
            return Path(self.name)
        try:
            from huggingface_hub import hf_hub_download

            return Path(hf_hub_download(self.name, CONFIG)).parent
        except (ImportError, OSError, ValueError) as error:
            cause = f"There is no folder {self.name}, and asking the Hub raised {describe_failure(error)}"
            raise PorterError(cause, "Check the name, and that transformers is installed.") from error

    def model_type(self) -> str:
        file = self.folder_with_config() / CONFIG
        try:
            return str(json.loads(file.read_bytes())["model_type"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise PorterError(f"{file} gives no model_type ({error!r}).", "Give a model of transformers.") from error

    def build(self) -> Layer:
        """In float32, with the head that it was saved with."""
        try:
            transformers = importlib.import_module("transformers")
        except ImportError as error:
            raise PorterError(f"Loading {self.name} needs transformers ({error}).", "Install it.") from error
        try:
            saved_as = transformers.AutoConfig.from_pretrained(self.name).architectures or ["AutoModel"]
            kind = getattr(transformers, saved_as[0], transformers.AutoModel)
            options = {} if transformers.__version__.startswith("4.") else {"dtype": "float32"}
            return kind.from_pretrained(self.name, **options)
        except Exception as error:
            remedy = "Give a model's name on the Hub, its folder, or file.py:EXPRESSION."
            raise PorterError(f"Loading {self.name} raised {describe_failure(error)}", remedy) from error


def has_transformers(port: Path) -> bool:
    return os.path.isfile(port / "transformers" / LEFT_OUT)


def is_hub_name(text: str, root: Path = Path()) -> bool:
    """A mistyped path or a plain word should not go to the network."""
    is_path = os.path.lexists(root / text.partition("/")[0]) or _FILE_SUFFIX.search(text)
    return bool(HUB_NAME.fullmatch(text) and re.search(r"[-/\d]", text) and not is_path)
