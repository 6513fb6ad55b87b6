"""Splitting a state dict into the files of a sharded checkpoint."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from ms_compat import memory_address


def hub_split_into_shards(
    state_dict: dict[str, ms.Tensor],
    *,
    filename_pattern: str = "model{suffix}.safetensors",
    max_shard_size: int | str = "5GB",
) -> Any:
    from huggingface_hub.serialization import split_state_dict_into_shards_factory

    return split_state_dict_into_shards_factory(
        state_dict,
        filename_pattern=filename_pattern,
        max_shard_size=max_shard_size,
        get_storage_size=lambda tensor: tensor.nbytes,
        get_storage_id=memory_address,
    )
