"""Moved: use `table.helpers`."""

from porter.mapping.helpers import built_in_helpers as helper_index

__all__ = ["helper_index"]
