"""Rows of CSV and its relatives, whatever the separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from loopjudge.errors import InputError
from loopjudge.files.limits import MAX_RECORDS, MAX_RUN_SIZE, LimitError, too_large
from loopjudge.files.window import TextWindow

_SEPARATORS = ",\t;|"
_SAMPLE = 1 << 18
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_NAME = re.compile(r'[^"{}\[\],;|\t]{1,80}')
# The csv module keeps four bytes a character, in a buffer that doubles.
_MAX_ROW = MAX_RUN_SIZE // 4


def _fit(sample: str, separator: str) -> tuple[int, int]:
    """How many of the first rows are as wide as a header that this separator would give."""
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    rows = [row for row in islice(reader, 50) if len(row) > 1]
    widths = Counter(map(len, rows))
    headers = (row for row in rows[:20] if all(_NAME.fullmatch(cell) for cell in row if cell))
    return max(((widths[len(row)], len(row)) for row in headers), default=(0, len(rows)))


def delimited_rows(window: TextWindow) -> Iterator[list[str]]:
    # The limit is the process's own, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RUN_SIZE))
    window.fill(_SAMPLE)
    if hint := _EXCEL_HINT.match(window.text, window.position):
        window.take(hint.end())
    sample = window.text[window.position : window.position + _SAMPLE]
    if hint and hint[1] in _SEPARATORS:
        separator = hint[1]
    else:
        separator = max(_SEPARATORS, key=lambda separator: _fit(sample, separator))
    size = separators = blanks = 0
    ended = False

    def lines() -> Iterator[str]:
        nonlocal size, separators, ended
        while line := window.take_line():
            size += len(line) + 64  # a short line costs more time than its length says
            separators += line.count(separator)
            if size > _MAX_ROW or separators > MAX_RECORDS * 10:
                raise LimitError(f"too large: the limit is {_MAX_ROW >> 20} MiB a row of CSV")
            yield line
        ended = True

    start = window.line
    for row in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
        if ended:
            raise InputError(f"line {start}: a quoted cell is never closed")
        blanks = 0 if any(row) else blanks + 1
        if blanks > MAX_RECORDS * 4:
            raise too_large()
        yield row
        size, separators, start = 0, 0, window.line
