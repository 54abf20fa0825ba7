"""Rows of a Parquet file."""

from collections.abc import Iterator
from typing import IO, Any

from loopjudge.errors import InputError, import_extra
from loopjudge.files.limits import MAX_RUN_SIZE, too_large
from loopjudge.files.streams import BLOCK

_BATCH_SIZE = 8 * BLOCK
_MAX_BATCH_ROWS = 16


def parquet_rows(stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    parquet = import_extra("pyarrow.parquet", "parquet")
    import pyarrow

    try:
        file = parquet.ParquetFile(stream, buffer_size=BLOCK, pre_buffer=False)
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            row_size = group.total_byte_size // max(group.num_rows, 1) + 1
            if row_size > MAX_RUN_SIZE:
                raise too_large()
            rows = min(max(_BATCH_SIZE // row_size, 1), _MAX_BATCH_ROWS)
            for batch in file.iter_batches(rows, row_groups=[index], use_threads=False):
                if batch.nbytes > MAX_RUN_SIZE * batch.num_rows:
                    raise too_large()
                yield from batch.to_pylist(maps_as_pydicts="lossy")
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"the Parquet file is damaged or cut short ({error})") from None
