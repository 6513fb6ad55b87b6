"""Opening whatever the user has: a file of any format, told by its content, or a sharded folder."""

import json
import re
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from porter.checkpoint.formats.archives import open_archive
from porter.checkpoint.formats.ckpt import looks_like_ckpt, read_ckpt
from porter.checkpoint.formats.npz import read_npz
from porter.checkpoint.formats.safetensors import read_safetensors
from porter.checkpoint.formats.torch_objects import WholeModel
from porter.checkpoint.formats.torch_reader import read_legacy, read_zip
from porter.checkpoint.formats.torch_trusted import read_trusted
from porter.checkpoint.storage import Damaged, damaged_file
from porter.checkpoint.tree import Checkpoint, Unread
from porter.errors import PorterError
from porter.mapping import settings

_TRUST_REMEDY = (
    "Save model.state_dict() in PyTorch and convert that; or, if you trust the file to run code on this machine, "
    "pass --trust-pickle."
)
_SHARD_NAME = re.compile(r"-\d{5}-of-\d{5}\.")


def open_checkpoint(source: Path, trust_pickle: bool = False) -> Checkpoint:
    try:
        path = _file_in(source) if source.is_dir() else source
        if _is_json(_head(path)):
            return _read_shards(path, trust_pickle)
        return _read_file(path, trust_pickle)
    except FileNotFoundError as error:
        raise PorterError(f"{error.filename or source} does not exist.", "Check the path.") from error
    except OSError as error:
        raise PorterError(f"Cannot read {error.filename or source}: {error.strerror or error}.") from error


def _head(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise PorterError(f"{path} is not a regular file.", "Save the checkpoint to disk first.")
    with path.open("rb") as file:
        return file.read(512)


def _is_safetensors(head: bytes) -> bool:
    return head[8:10] in (b'{"', b"{}", b"{ ", b"{\n") and not head[:8].decode("latin1").strip().isprintable()


def _is_json(head: bytes) -> bool:
    return head.lstrip().startswith(b"{") and b"\0" not in head and not looks_like_ckpt(head)


def _read_file(path: Path, trust_pickle: bool) -> Checkpoint:
    try:
        checkpoint = _read_by_content(path, trust_pickle)
    except WholeModel as error:
        raise PorterError(f"{path} holds a whole pickled model ({error}), not only weights.", _TRUST_REMEDY) from None
    except Damaged as error:
        raise damaged_file(path, error) from error
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError) as error:
        # Pickles and headers can put any value where the format has a number, a name or a tuple.
        raise damaged_file(path, f"its structure is invalid ({type(error).__name__}: {str(error)[:120]})") from error
    if isinstance(checkpoint.tree, Unread) and not trust_pickle:
        raise PorterError(f"{path} holds a pickled {checkpoint.tree.what}, which only code can rebuild.", _TRUST_REMEDY)
    checkpoint.files = (path,)
    return checkpoint


def _read_by_content(path: Path, trust_pickle: bool) -> Checkpoint:
    head = _head(path)
    if head.startswith(b"PK\x03\x04"):
        archive = open_archive(path)
        names = archive.namelist()
        if pickles := [name for name in names if PurePosixPath(name).parts[1:] == ("data.pkl",)]:
            return read_trusted(path) if trust_pickle else read_zip(path, archive, pickles[0].removesuffix("data.pkl"))
        if all(name.endswith(".npy") for name in names):
            return read_npz(path, archive)
        raise PorterError(f"{path} is a zip archive, but no checkpoint.", "Unpack it and pass the weights file inside.")
    if _is_safetensors(head):
        return read_safetensors(path)
    if re.match(rb"\x80[\x02-\x05]", head):
        return read_trusted(path) if trust_pickle else read_legacy(path)
    for known in settings("checkpoints")["other_files"]:
        if re.match(known["start"], head.decode("latin1"), re.DOTALL):
            raise PorterError(f"{path} is {known['is']}, not a checkpoint that porter can read.", known["remedy"])
    if looks_like_ckpt(head):
        return read_ckpt(path)
    raise PorterError(
        f"{path} is in no format that porter knows (it starts with {head[:12]!r}).",
        "Porter reads PyTorch files, safetensors, .npz and MindSpore .ckpt files that are not encrypted.",
    )


def _file_in(folder: Path) -> Path:
    """The index or the weights file of a folder. A model hub's copies in several formats count as one."""
    for pattern in settings("checkpoints")["folder_patterns"]:
        found = sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
        if any(_SHARD_NAME.search(path.name) for path in found):
            raise PorterError(f"{folder} holds shards, but no index file.", "Fetch its *.index.json too.")
        if len(found) > 1:
            names = ", ".join(path.name for path in found)
            raise PorterError(f"{folder} holds several checkpoints: {names}.", "Pass one of them.")
        if found:
            return found[0]
    raise PorterError(f"{folder} holds no checkpoint.", "Pass a weights file, or a folder with a shard index.")


def _weight_map(index: Path) -> dict[str, str]:
    try:
        document = json.loads(index.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged_file(index, f"it is not valid JSON ({error})") from error
    shards = document.get("weight_map", document)  # MindSpore's param_name_map.json is the bare map
    is_map = isinstance(shards, dict) and shards and all(isinstance(name, str) for name in shards.values())
    if not is_map or ("weight_map" not in document and not all(n.endswith("safetensors") for n in shards.values())):
        raise PorterError(f"{index} is JSON, but no shard index.", "Pass the weights file, or its *.index.json.")
    return dict(shards)


def _shard_path(index: Path, name: str) -> Path:
    # Judged by the name and not by where links lead: a model hub's cache links every file to a blob elsewhere.
    spelled = PureWindowsPath(name)
    if spelled.anchor or ".." in spelled.parts or "\0" in name:
        raise PorterError(f"{index} names a shard outside its folder: {name!r}.", "Do not use this index.")
    path = index.parent / name
    if not path.exists():
        raise PorterError(
            f"The shard {name} is missing from {index.parent}.", f"Fetch every file that {index.name} lists."
        )
    return path


def _read_shards(index: Path, trust_pickle: bool) -> Checkpoint:
    shard_of = _weight_map(index)
    paths = {name: _shard_path(index, name) for name in shard_of.values()}
    shards = {name: _read_file(path, trust_pickle) for name, path in paths.items()}
    tree: dict[str, Any] = {}
    for key, name in shard_of.items():
        if not isinstance(shards[name].tree, dict) or key not in shards[name].tree:
            raise PorterError(f"The shard {name} lacks {key!r}, which {index.name} puts there.", "Fetch both again.")
        tree[key] = shards[name].tree[key]
    for shard in shards.values():  # what the index forgot is still accounted for
        tree |= {key: value for key, value in shard.tree.items() if key not in tree}
    first = next(iter(shards.values()))
    return Checkpoint(tree, f"sharded {first.format}", first.side, (index, *paths.values()))
