"""Which file of a folder holds the model. Where that is not clear, the user is asked."""

import json
import re
from collections import defaultdict
from pathlib import Path

from porter.checkpoint.formats.distributed import METADATA_NAME
from porter.checkpoint.storage import damaged_file, file_named_by
from porter.errors import PorterError
from porter.mapping import settings

_SHARD_NUMBER = re.compile(r"-\d{5}-of-\d{5,6}(?=\.)")


def file_in(folder: Path) -> Path:
    """The weights file or the index. A model hub's copies of one model in several formats count as one."""
    if (folder / METADATA_NAME).is_file():
        return folder / METADATA_NAME
    models = _models_in(folder)
    if not models:
        raise PorterError(f"{folder} holds no checkpoint.", "Pass a weights file, or a folder with a shard index.")
    if len(models) > 1:
        names = ", ".join(sorted(path.name for path in models))
        raise PorterError(f"{folder} holds several checkpoints: {names}.", "Pass one of them.")
    if _SHARD_NUMBER.search(models[0].name):
        raise PorterError(f"{folder} holds shards, but no index file.", "Fetch its *.index.json too.")
    return models[0]


def _models_in(folder: Path) -> list[Path]:
    """The best file of each model."""
    known = settings("checkpoints")["folders"]
    copies: dict[str, list[Path]] = defaultdict(list)
    for pattern in known["patterns"]:
        for path in sorted(folder.glob(pattern)):
            if not path.name.startswith(".") and not re.match(known["not_weights"], path.name):
                copies[_model_name(path.name)].append(path)
    best = [min(paths, key=_inferiority) for paths in copies.values()]
    indexes = [path for path in best if path.suffix == ".json"]
    shards = {file_named_by(index, name) for index in indexes for name in weight_map(index).values()}
    return [path for path in best if path not in shards]  # an index may give its shards any name


def _model_name(file_name: str) -> str:
    """Equal for the copies of one model."""
    name = _SHARD_NUMBER.sub("", file_name)
    for pattern, replacement in settings("checkpoints")["folders"]["same_model"].items():
        name = re.sub(pattern, replacement, name)
    return name


def _inferiority(path: Path) -> tuple[bool, bool]:
    is_shard = bool(_SHARD_NUMBER.search(path.name))
    is_narrower_variant = bool(re.search(settings("checkpoints")["folders"]["variant"], path.name))
    return is_narrower_variant, is_shard


def weight_map(index: Path) -> dict[str, str]:
    """The shard of each tensor."""
    try:
        document = json.loads(index.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged_file(index, f"it is not valid JSON ({error})") from error
    shard_of = document.get("weight_map", document)  # MindSpore's param_name_map.json is the bare map
    required_ending = "" if "weight_map" in document else "safetensors"
    names = list(shard_of.values()) if isinstance(shard_of, dict) else []
    if not names or not all(isinstance(name, str) and name.endswith(required_ending) for name in names):
        raise PorterError(f"{index} is JSON, but no shard index.", "Pass the weights file, or its *.index.json.")
    return dict(shard_of)
