"""The interpreter's settings while a tree is ported."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_RECURSION_LIMIT = 10_000  # several frames for each of the 1,000 levels that a syntax tree may have
# These count the objects that are still alive. A full cache of trees has fewer, so only a leak starts a collection.
_ALLOCATIONS_PER_COLLECTION = 9_000_000  # within one file
_ALLOCATIONS_BETWEEN_FILES = 6_000_000  # fewer, so that most collections fall between files
_YOUNG_COLLECTIONS_PER_OLDER = 10_000  # in effect never


@contextmanager
def tuned_interpreter() -> Iterator[None]:
    """Syntax trees are deep, and so many that the garbage collector must look at each at most once."""
    limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, _YOUNG_COLLECTIONS_PER_OLDER, 2)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        gc.set_threshold(*thresholds)


def collect_between_files() -> None:
    """Few trees are alive here, so this is the cheapest moment."""
    if gc.get_count()[0] > _ALLOCATIONS_BETWEEN_FILES:
        gc.collect(0)
