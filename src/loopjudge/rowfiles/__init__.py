"""Label files: one row a run, as JSONL, CSV or Parquet."""

from loopjudge.rowfiles.cells import spreadsheet_safe
from loopjudge.rowfiles.lines import row_line
from loopjudge.rowfiles.reading import read_rows
from loopjudge.rowfiles.writing import writer_for

__all__ = ["read_rows", "row_line", "spreadsheet_safe", "writer_for"]
