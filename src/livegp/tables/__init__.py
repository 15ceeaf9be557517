"""The one reader of tables, and the writer. See docs/files.md for what they accept."""

from livegp.tables.opening import open_table
from livegp.tables.options import ReadOptions, TableError
from livegp.tables.table import Table
from livegp.tables.whole import WholeTable, read_table
from livegp.tables.writer import write_table

__all__ = ["ReadOptions", "Table", "TableError", "WholeTable", "open_table", "read_table", "write_table"]
