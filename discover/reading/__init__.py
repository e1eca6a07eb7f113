"""From files, tables and arrays to a `Dataset`, with an account of how each was read."""

from discover.columns import Columns
from discover.reading.like import read_like
from discover.reading.reader import read
from discover.reading.records import ColumnRole, Reading, Source

__all__ = ["ColumnRole", "Columns", "Reading", "Source", "read", "read_like"]
