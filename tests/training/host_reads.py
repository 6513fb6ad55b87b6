"""Counts the reads of a tensor's values on the host. On a device, each waits for all the work before it."""

import sys
from contextlib import contextmanager

import mindspore as ms

_READS = ("asnumpy", "numpy", "item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__array__", "__str__")


@contextmanager
def host_reads():
    """Gives a list that gets the file and the function of each read. One read that calls another counts once."""
    readers, running = [], []
    originals = {name: getattr(ms.Tensor, name) for name in _READS}

    def counted(read):
        def run(*args, **kwargs):
            if not running:
                code = sys._getframe(1).f_code
                readers.append(f"{code.co_filename.rpartition('/')[2]}:{code.co_name}")
            running.append(read)
            try:
                return read(*args, **kwargs)
            finally:
                running.pop()

        return run

    for name, read in originals.items():
        setattr(ms.Tensor, name, counted(read))
    try:
        yield readers
    finally:
        for name, read in originals.items():
            setattr(ms.Tensor, name, read)
