"""Progress bars."""

from __future__ import annotations

from typing import Any


def tqdm(*args: Any, **kwargs: Any) -> Any:
    """PyTorch passes this package's bar on. It is imported on use, so that only a download needs it."""
    from tqdm import tqdm as bar

    return bar(*args, **kwargs)
