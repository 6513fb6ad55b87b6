"""The table in `mappings/`: its schema, loading it, and binding a call to a row."""

from porter.mapping.schema import Row
from porter.mapping.table import Table, load_table, settings

__all__ = ["Row", "Table", "load_table", "settings"]
