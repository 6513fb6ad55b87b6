"""Counts the collectives that a process starts."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from mindspore import nn, ops


@contextmanager
def collective_calls():
    """Gives a list that gets the name of each. The reducer is compiled, and sends each tensor that it is given."""
    names = []

    def counted(kind):
        call = kind.__call__

        def run(self, tensors):
            names.extend([kind.__name__] * (len(tensors) if isinstance(tensors, tuple) else 1))
            return call(self, tensors)

        return patch.object(kind, "__call__", run)

    with ExitStack() as stack:
        for kind in (ops.AllReduce, ops.AllGather, ops.Broadcast, nn.DistributedGradReducer):
            stack.enter_context(counted(kind))
        yield names
