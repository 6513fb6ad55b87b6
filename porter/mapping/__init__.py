"""The table in `mappings/`: its schema, packs and their helpers, loading, and binding a call to a row."""

from porter.mapping.loading import load_table, table_for
from porter.mapping.schema import Row
from porter.mapping.table import Table
from porter.mapping.targets import Target
from porter.mapping.toml_files import settings

__all__ = ["Row", "Table", "Target", "load_table", "settings", "table_for"]
