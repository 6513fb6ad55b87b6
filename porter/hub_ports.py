"""A port of transformers alone, for commands that are given a Hugging Face model and no port."""

from pathlib import Path

from platformdirs import user_cache_path

from porter.hub import CONFIG
from porter.runtime.hub_models import HubModel, has_transformers
from porter.runtime.watching import Progress

_PROGRAM = "from transformers import AutoConfig, AutoModel\n\nUSED = AutoConfig, AutoModel\n"


def ported_model(original: str, ported: str, progress: Progress | None = None) -> str:
    """As a MODEL. For a Hugging Face model, `ported` may also be only the port's folder, or only the model."""
    if has_transformers(Path(ported)) and HubModel.parse(original):
        return f"{ported}:{original}"
    model = HubModel.parse(ported)
    if model is None or model.port:
        return ported
    return f"{_port_for(model.folder_with_config(), progress)}:{ported}"


def _port_for(model_folder: Path, progress: Progress | None) -> Path:
    """It stays in the user's cache, so that the next model converts only its own files."""
    from porter.project.convert import convert

    home = user_cache_path("porter") / "transformers"
    source = home / "source"
    source.mkdir(parents=True, exist_ok=True)
    (source / "models.py").write_text(_PROGRAM)
    (source / CONFIG).write_bytes((model_folder / CONFIG).read_bytes())
    convert(source, home / "port", force=True, progress=progress)
    return home / "port"
