"""Telling a sheet's header from the titles above it."""

import re
from collections import Counter

_ID_NAME = re.compile(
    r"(?:(?:run|trace|trajectory|task|case|instance|sample|session)[ _-]?)?id", re.IGNORECASE
)


def width(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def names_an_id(row: list[str]) -> bool:
    return width(row) > 1 and any(_ID_NAME.fullmatch(cell.strip()) for cell in row)


def header_index(rows: list[list[str]]) -> int:
    """The row that names an id column, else the first as wide as the table: titles are narrower."""
    widths = [width(row) for row in rows]
    for index, row in enumerate(rows):
        # Further down, "id" may be a value, such as the code for Indonesian.
        above_are_titles = all(above <= 2 for above in widths[:index]) and index < 6
        if above_are_titles and names_an_id(row):
            return index
    usual = max(Counter(widths).items(), key=lambda pair: (pair[0] > 1, pair[1], pair[0]))[0]
    # A header may lack one name: pandas leaves its index column without.
    return next(
        index
        for index, row in enumerate(rows)
        if widths[index] >= usual or (widths[index] == usual - 1 > 1 and not row[0].strip())
    )
