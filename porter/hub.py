"""Hugging Face models on this machine: folders, and the cache that downloads go to. Nothing here uses the network."""

import os
import re
from pathlib import Path

CONFIG = "config.json"
LEFT_OUT = "left_out.json"  # in a ported library: what the port lacks of it
HUB_NAME = re.compile(r"(?:[A-Za-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*")


def _cache() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    home = os.environ.get("HF_HOME", f"{caches}/huggingface")
    return Path(os.environ.get("HF_HUB_CACHE", f"{home}/hub")).expanduser()


def cached_config(name: str) -> str | None:
    """The text of config.json for a folder's path, or for a Hub name that was downloaded."""
    files = [Path(name, CONFIG)] if "/" in name else []
    if HUB_NAME.fullmatch(name):
        files += sorted(_cache().glob(f"models--{name.replace('/', '--')}/snapshots/*/{CONFIG}"))
    readable = (file for file in files if os.path.isfile(file) and os.access(file, os.R_OK))
    return next((file.read_text("utf-8", "replace") for file in readable), None)
