"""NumPy's .npz archives."""

import io

from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.tree import Checkpoint, Unread
from porter.compat.byte_sources import ByteSource, DamagedFile, ZipMembers, read_source
from porter.compat.stored_values import TYPE_BY_NAME
from porter.compat.torch_pickles import stored_array

_LONGEST_HEADER = 12_000  # NumPy refuses more than 10,000 bytes


def read_npz(members: ZipMembers) -> Checkpoint:
    tree = {name.removesuffix(".npy"): _array(members.member(name)) for name in members.names}
    return Checkpoint(tree, "npz", None)


def _array(source: ByteSource) -> StoredTensor | Unread:
    import numpy as np

    head = io.BytesIO(read_source(source, 0, _LONGEST_HEADER))
    try:
        major, _ = np.lib.format.read_magic(head)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(head)
    except Exception as error:  # NumPy lets the errors of Python's tokenizer through
        raise DamagedFile(f"an array's header is invalid ({str(error)[:120]})") from error
    if dtype.name not in TYPE_BY_NAME:
        return Unread(f"a NumPy array of {dtype.name}")
    stored_shape = shape[::-1] if is_fortran else shape
    tensor = StoredTensor.over(source, TYPE_BY_NAME[dtype.name], stored_shape, start=head.tell())
    if dtype.byteorder == ">":
        tensor = StoredTensor.of(stored_array(np.frombuffer(tensor.read(), dtype).reshape(stored_shape)))
    return tensor.transposed() if is_fortran else tensor
