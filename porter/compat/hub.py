"""Downloading pretrained weights. They are kept in PyTorch's cache folder, so neither framework fetches them twice."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
import tempfile
import zipfile
from typing import Any
from urllib.parse import urlparse
from urllib.request import Request, urlopen

from .serialization import load
from .whole_files import written_whole

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")  # the start of the SHA-256 in a name such as resnet18-f37072fd.pth
_DOWNLOAD_CHUNK_BYTES = 128 << 10
_chosen_folders: dict[str, str] = {}  # a dict, so that set_hub_dir needs no `global`


def torch_home() -> str:
    cache = os.getenv("XDG_CACHE_HOME", "~/.cache")
    return os.path.expanduser(os.getenv("TORCH_HOME", os.path.join(cache, "torch")))


def get_hub_dir() -> str:
    return _chosen_folders.get("hub", os.path.join(torch_home(), "hub"))


def set_hub_dir(d: str | os.PathLike[str]) -> None:
    _chosen_folders["hub"] = os.path.expanduser(d)


def _show_progress(received: int, expected: int | None) -> None:
    share = f" ({received / expected:.0%})" if expected else ""
    print(f"\r{received / 2**20:.1f} MiB{share}", end="", file=sys.stderr, flush=True)


def download_url_to_file(url: str, dst: Any, hash_prefix: str | None = None, progress: bool = True) -> None:
    """`dst` appears only if the download is complete, and its SHA-256 starts with `hash_prefix`."""
    shows_progress = progress and sys.stderr.isatty()
    digest = hashlib.sha256()
    received = 0
    request = Request(url, headers={"User-Agent": "torch.hub"})
    with urlopen(request) as response, written_whole(os.path.expanduser(dst)) as file:
        length = response.headers.get("Content-Length")
        expected = None if length is None else int(length)
        while chunk := response.read(_DOWNLOAD_CHUNK_BYTES):
            file.write(chunk)
            digest.update(chunk)
            received += len(chunk)
            if shows_progress:
                _show_progress(received, expected)
        if shows_progress:
            print(file=sys.stderr)
        if expected is not None and received < expected:
            raise RuntimeError(f"The download of {url} broke off after {received} of {expected} bytes.")
        if hash_prefix is not None and not digest.hexdigest().startswith(hash_prefix):
            raise RuntimeError(f'invalid hash value (expected "{hash_prefix}", got "{digest.hexdigest()}")')


def _load_download(path: str) -> Any:
    """Before PyTorch 1.6, weights were also published as a zip archive around one checkpoint."""
    if not zipfile.is_zipfile(path):
        return load(path)
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if len(members) != 1:
            return load(path)
        with archive.open(members[0]) as packed, tempfile.TemporaryFile(dir=os.path.dirname(path)) as unpacked:
            shutil.copyfileobj(packed, unpacked)
            unpacked.seek(0)
            return load(unpacked)


def load_state_dict_from_url(
    url: str,
    model_dir: Any = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """The file's content, with PyTorch's keys. Whatever `weights_only` says, no code from a download is run."""
    if model_dir is None:
        model_dir = os.path.join(get_hub_dir(), "checkpoints")
    if file_name is None:
        file_name = os.path.basename(urlparse(url).path)
    os.makedirs(model_dir, exist_ok=True)
    cached = os.path.join(model_dir, file_name)
    if not os.path.exists(cached):
        print(f'Downloading: "{url}" to {cached}')
        named_hash = HASH_REGEX.search(file_name) if check_hash else None
        download_url_to_file(url, cached, named_hash[1] if named_hash else None, progress)
    return _load_download(cached)


def parse_url(url: str, scheme: str = "", allow_fragments: bool = True) -> Any:
    """Libraries import `urlparse` from `torch.hub`."""
    return urlparse(url, scheme, allow_fragments)
