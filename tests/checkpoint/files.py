"""Checkpoints that today's `torch.save` does not write."""

import collections
import dataclasses
import datetime
import enum
import io
import pickle
import struct
import tarfile

import torch

from tests.checkpoint.common import raw

Point = collections.namedtuple("Point", "x y")


class Mode(enum.Enum):
    FAST = "fast"
    SLOW = (2, 3)


@dataclasses.dataclass(frozen=True)
class Settings:
    class Stage(enum.IntEnum):
        WARM = 1

    rate: float
    mode: Mode
    stage: Stage
    origin: Point


@dataclasses.dataclass(slots=True)
class Slotted:
    epoch: int


@dataclasses.dataclass(slots=True, frozen=True)
class FrozenSlotted:
    name: str
    size: int


def settings_objects():
    return {
        "settings": Settings(0.1, Mode.SLOW, Settings.Stage.WARM, Point(1, 2.5)),
        "mode": Mode.FAST,
        "recent": collections.deque([1.0, 2.0], maxlen=5),
        "steps": range(2, 9, 3),
        "root": 1j,
        "slotted": [Slotted(3), FrozenSlotted("a", 2)],
        "started": datetime.datetime(2020, 2, 3, 4, 5),
    }


def write_tar(path, state, use_views=False):
    """PyTorch 0.1's format. With `use_views`, each tensor lies on a view that skips its storage's first element."""
    storages, views, tensors = io.BytesIO(), [], io.BytesIO()
    for stream in (storages, tensors):
        pickle.dump(len(state), stream, 2)
    keys = {id(tensor): 10 * number for number, tensor in enumerate(state.values())}
    for tensor in state.values():
        key, skipped = keys[id(tensor)], int(use_views)
        count = tensor.untyped_storage().nbytes() // tensor.element_size()
        storage_class = {torch.float32: torch.FloatStorage, torch.int64: torch.LongStorage}[tensor.dtype]
        pickle.dump((key + 1, "cpu", storage_class), storages, 2)
        storages.write(struct.pack("<q", skipped + count) + bytes(skipped * tensor.element_size()))
        storages.write(raw(tensor.as_strided((count,), (1,), 0)))
        views += [(key + 2, key + 1, 1, count)] * use_views
        pickle.dump((key, key + 1 + use_views, torch.Tensor), tensors, 2)
        layout = (*tensor.shape, *tensor.stride(), tensor.storage_offset())
        tensors.write(struct.pack(f"<i4x{len(layout)}q", tensor.ndim, *layout))
    pickle.dump(views, storages, 2)

    class Pickler(pickle.Pickler):
        def persistent_id(self, node):
            return str(keys[id(node)]) if isinstance(node, torch.Tensor) else None

    pickled = io.BytesIO()
    Pickler(pickled, 2).dump(collections.OrderedDict(state))
    members = {"sys_info": io.BytesIO(pickle.dumps({}, 2)), "pickle": pickled, "tensors": tensors, "storages": storages}
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content.getvalue())
            archive.addfile(member, io.BytesIO(content.getvalue()))
    return path


def write_distributed(folder, state, cut_axis=None):
    """With `cut_axis`, each matrix is saved as two chunks, as two ranks would."""
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex
    from torch.distributed.checkpoint.planner import WriteItemType

    class CuttingPlanner(dcp.DefaultSavePlanner):
        def create_local_plan(self):
            plan = super().create_local_plan()
            self.plan = dataclasses.replace(plan, items=[part for item in plan.items for part in self.cut(item)])
            return self.plan

        def cut(self, item):
            if cut_axis is None or item.tensor_data is None or len(item.tensor_data.size) != 2:
                return [item]
            parts = []
            for start, length in ((0, 1), (1, item.tensor_data.size[cut_axis] - 1)):
                offsets, sizes = [0, 0], list(item.tensor_data.size)
                offsets[cut_axis], sizes[cut_axis] = start, length
                data = dataclasses.replace(
                    item.tensor_data, chunk=ChunkStorageMetadata(torch.Size(offsets), torch.Size(sizes))
                )
                parts.append(
                    dataclasses.replace(
                        item, index=MetadataIndex(item.index.fqn, offsets), tensor_data=data, type=WriteItemType.SHARD
                    )
                )
            return parts

        def resolve_data(self, item):
            if item.tensor_data is None:
                return super().resolve_data(item)
            chunk = item.tensor_data.chunk
            region = tuple(slice(start, start + size) for start, size in zip(chunk.offsets, chunk.sizes, strict=True))
            return self.state_dict[item.index.fqn][region].clone()

    dcp.save(state, storage_writer=dcp.FileSystemWriter(folder, thread_count=2), planner=CuttingPlanner(), no_dist=True)
    return folder
