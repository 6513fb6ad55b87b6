"""Opening whatever the user has: a file of any format, told by its content, or a folder."""

import re
from pathlib import Path
from typing import Any

from porter.checkpoint.choosing import TRUST_REMEDY
from porter.checkpoint.folders import file_in, weight_map
from porter.checkpoint.formats.distributed import METADATA_NAME, metadata_beside, read_distributed
from porter.checkpoint.formats.npz import read_npz
from porter.checkpoint.formats.torch_trusted import read_trusted
from porter.checkpoint.storage import BytesOnDisk, damaged_file, file_named_by
from porter.checkpoint.tree import Checkpoint, Side, TreeValues, Unread
from porter.compat import torch_files
from porter.compat.byte_sources import ByteSource, DamagedFile, ZipMembers, read_source
from porter.compat.ckpt_files import read_ckpt, starts_as_ckpt
from porter.compat.ckpt_manifests import NewerFormat
from porter.compat.safetensors_files import SafetensorsReader, starts_as_safetensors
from porter.compat.torch_pickles import TorchPickleDecoder
from porter.errors import PorterError
from porter.mapping import settings

_HEAD_BYTES = 512  # one block of a tar archive
_SIDE_OF_SAFETENSORS: dict[str, Side] = {"pt": "torch", "ms": "mindspore"}


def open_checkpoint(source: Path, trust_pickle: bool = False) -> Checkpoint:
    try:
        path = file_in(source) if source.is_dir() else metadata_beside(source) or source
        if _is_json(_head(BytesOnDisk(path))):
            return _read_shards(path, trust_pickle)
        return _read_file(path, trust_pickle)
    except FileNotFoundError as error:
        raise PorterError(f"{error.filename or source} does not exist.", "Check the path.") from error
    except OSError as error:
        raise PorterError(f"Cannot read {error.filename or source}: {error.strerror or error}.") from error


def _head(source: ByteSource) -> bytes:
    return bytes(read_source(source, 0, _HEAD_BYTES))


def _is_json(head: bytes) -> bool:
    return head.lstrip().startswith(b"{") and b"\0" not in head and not starts_as_ckpt(head)


def _read_file(path: Path, trust_pickle: bool) -> Checkpoint:
    try:
        checkpoint = read_distributed(path) if path.name == METADATA_NAME else _read_by_content(path, trust_pickle)
    except DamagedFile as error:
        raise damaged_file(path, error) from error
    except NewerFormat as error:
        raise PorterError(f"{path} {error}.", "Upgrade porter.") from error
    except torch_files.SeveralArchives as error:
        raise PorterError(f"{path} {error}.", f"Pass its folder, with the hidden file {METADATA_NAME}.") from error
    except torch_files.UnsupportedFile as error:
        raise PorterError(f"{path} {error}.", "Pass --trust-pickle to have PyTorch read it.") from error
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError) as error:
        # Pickles and headers can put any value where the format has a number, a name or a tuple.
        raise damaged_file(path, f"its structure is invalid ({type(error).__name__}: {str(error)[:120]})") from error
    if isinstance(checkpoint.tree, Unread) and not trust_pickle:
        raise PorterError(f"{path} holds a pickled {checkpoint.tree.what}, which only code can rebuild.", TRUST_REMEDY)
    checkpoint.files = (path, *checkpoint.files)
    return checkpoint


def _read_by_content(path: Path, trust_pickle: bool) -> Checkpoint:
    source = BytesOnDisk(path)
    head = _head(source)
    if torch_files.starts_as_zip(head):
        return _read_zip(path, ZipMembers(source), trust_pickle)
    if starts_as_safetensors(head):
        reader = SafetensorsReader(source)
        side = _SIDE_OF_SAFETENSORS.get((reader.metadata or {}).get("format", ""))
        return Checkpoint(reader.tensors(TreeValues()), "safetensors", side)
    if torch_files.starts_as_pickle(head):
        if trust_pickle:
            return read_trusted(path)
        return _torch_checkpoint(torch_files.read_torch_stream(source), "torch-legacy")
    if torch_files.starts_as_tar(head) and (members := torch_files.torch_tar_members(source)):
        if trust_pickle:
            return read_trusted(path)
        return _torch_checkpoint(torch_files.read_torch_tar(members), "torch-tar")
    for known in settings("checkpoints")["other_files"]:
        if re.match(known["start"], head.decode("latin1"), re.DOTALL):
            raise PorterError(f"{path} is {known['is']}, not a checkpoint that porter can read.", known["remedy"])
    if starts_as_ckpt(head):
        return Checkpoint(read_ckpt(source, TreeValues()), "ckpt", "mindspore")
    raise PorterError(
        f"{path} is in no format that porter knows (it starts with {head[:12]!r}).",
        "Porter reads PyTorch files, safetensors, .npz and MindSpore .ckpt files that are not encrypted.",
    )


def _read_zip(path: Path, members: ZipMembers, trust_pickle: bool) -> Checkpoint:
    if torch_files.torch_zip_folder(members) is not None:
        if trust_pickle and not members.follows_other_archives:
            return read_trusted(path)
        return _torch_checkpoint(torch_files.read_torch_zip(members), "torch")
    if all(name.endswith(".npy") for name in members.names):
        return read_npz(members)
    raise PorterError(f"{path} is a zip archive, but no checkpoint.", "Unpack it and pass the weights file inside.")


def _torch_checkpoint(records: Any, format_name: str) -> Checkpoint:
    return Checkpoint(TorchPickleDecoder(TreeValues()).decode(records), format_name, "torch")


def _read_shards(index: Path, trust_pickle: bool) -> Checkpoint:
    shard_of = weight_map(index)
    paths = {name: file_named_by(index, name) for name in shard_of.values()}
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
