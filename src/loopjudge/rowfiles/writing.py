"""Writing label files."""

import codecs
import csv
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

from loopjudge.errors import UsageError, import_extra
from loopjudge.rowfiles.cells import carried_heading, to_cells
from loopjudge.rowfiles.lines import row_line
from loopjudge.verdict import Row

Rows = Callable[[], Iterable[Row]]
"""Called once for each pass: a table's header needs the carried columns of every row."""
Writer = Callable[[BinaryIO, Rows], None]

_ROWS_IN_A_GROUP = 1000
_PARQUET_TYPES = {
    "int64": "schema steps start_step detected_step cycles run_tokens waste_steps waste_tokens",
    "float64": "confidence loop_probability judge_cost run_seconds run_cost waste_cost",
    "bool": "cached few_shot",
}


def writer_for(path: Path) -> Writer:
    """The writer that the file's extension asks for."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        import_extra("pyarrow.parquet", "parquet")
        return _write_parquet
    if suffix == ".csv":
        return _write_csv
    if suffix in (".jsonl", ".ndjson"):
        return _write_jsonl
    raise UsageError(f"{path}: the output's name must end in .jsonl, .csv or .parquet")


def _write_jsonl(file: BinaryIO, rows: Rows) -> None:
    file.writelines(row_line(row).encode() for row in rows())


def _write_csv(file: BinaryIO, rows: Rows) -> None:
    carried = list(_carried_types(rows))
    table = csv.writer(codecs.getwriter("utf-8")(file))
    table.writerow(to_cells(Row(id=""), carried))
    table.writerows(to_cells(row, carried).values() for row in rows())


def _write_parquet(file: BinaryIO, rows: Rows) -> None:
    import pyarrow as arrow
    from pyarrow.parquet import ParquetWriter

    carried = _carried_types(rows)
    types = dict.fromkeys(to_cells(Row(id=""), list(carried)), "string")
    types |= {name: kind for kind, names in _PARQUET_TYPES.items() for name in names.split()}
    types |= {carried_heading(name): kind for name, kind in carried.items()}
    schema = arrow.schema((name, arrow.type_for_alias(kind)) for name, kind in types.items())

    def record(row: Row) -> dict[str, Any]:
        return {
            name: str(cell) if types[name] == "string" and cell is not None else cell
            for name, cell in to_cells(row, list(carried)).items()
        }

    records = map(record, rows())
    with ParquetWriter(file, schema) as table:
        while group := list(itertools.islice(records, _ROWS_IN_A_GROUP)):
            table.write_table(arrow.Table.from_pylist(group, schema))


def _carried_types(rows: Rows) -> dict[str, str]:
    """Each carried column, with the Parquet type that holds all its values."""
    seen: dict[str, set[str]] = {}
    for row in rows():
        for name, value in row.columns.items():
            kinds = seen.setdefault(name, set())
            if value is not None:
                kinds.add(_parquet_type(value))
    return {name: _common_type(kinds) for name, kinds in seen.items()}


def _parquet_type(value: Any) -> str:
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int) and abs(value) <= 2**53:
        return "int64"
    return "float64" if isinstance(value, float) else "string"


def _common_type(kinds: set[str]) -> str:
    if len(kinds) == 1:
        return next(iter(kinds))
    return "float64" if kinds == {"int64", "float64"} else "string"
