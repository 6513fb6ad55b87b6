"""NumPy's .npz archives."""

import io
import zipfile
from pathlib import Path
from typing import Any

from porter.checkpoint.dtypes import BY_NAME
from porter.checkpoint.formats.archives import member_storage
from porter.checkpoint.storage import Damaged, Storage, read_range
from porter.checkpoint.tensors import StoredTensor, from_numpy
from porter.checkpoint.tree import Checkpoint, Unread

_LONGEST_HEADER = 12_000  # NumPy refuses more than 10,000 bytes


def read_npz(path: Path, archive: zipfile.ZipFile) -> Checkpoint:
    tree = {name.removesuffix(".npy"): _array(member_storage(path, archive, name)) for name in archive.namelist()}
    return Checkpoint(tree, "npz", None)


def _array(storage: Storage) -> Any:
    import numpy as np

    head = io.BytesIO(read_range(storage, 0, min(storage.size, _LONGEST_HEADER)))
    try:
        major, _ = np.lib.format.read_magic(head)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(head)
    except Exception as error:  # NumPy lets the errors of Python's tokenizer through
        raise Damaged(f"an array's header is invalid ({str(error)[:120]})") from error
    if dtype.name not in BY_NAME:
        return Unread(f"a NumPy array of {dtype.name}")
    tensor = StoredTensor.over(storage, BY_NAME[dtype.name], shape[::-1] if fortran else shape, start=head.tell())
    if dtype.byteorder == ">":
        swapped = from_numpy(np.frombuffer(tensor.read(), dtype))
        tensor = StoredTensor.over(swapped.storage, tensor.dtype, tensor.shape)
    return tensor.transposed() if fortran else tensor
