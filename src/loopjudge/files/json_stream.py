"""The records of a JSON file, one at a time: its lines, its array's items, or its documents."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from json import JSONDecodeError
from typing import Any

from loopjudge.errors import InputError
from loopjudge.files.json_text import DECODER, parse_json
from loopjudge.files.limits import MAX_JSON_VALUES, IdleRows, LimitError, check_json_size, too_deep
from loopjudge.files.record import Record
from loopjudge.files.window import TextWindow

# Keys under which a document keeps its rows.
ROW_KEYS = ("samples", "results", "rows", "runs", "records", "data", "simulations", "episodes")
_LOOKAHEAD = 1 << 22
_UNFINISHED_TOKEN = re.compile(r'[^\s"{}\[\],:]{0,12}"?\s*')
_RECORD_LINE = re.compile(r"^(?:\{.*\}|\[.*\])[ \t\r]*$", re.MULTILINE)


class _CutError(InputError):
    """The file ends in the middle of a value."""


def _ran_out(error: JSONDecodeError) -> bool:
    """Whether more text could have made it valid."""
    return error.msg.startswith("Unterminated") or bool(
        _UNFINISHED_TOKEN.fullmatch(error.doc, error.pos)
    )


def _complaint(error: JSONDecodeError) -> str:
    return f"invalid JSON ({error.msg.removesuffix(' at').removesuffix(' starting').lower()})"


def _look_further(window: TextWindow) -> bool:
    grown = window.grow()
    if grown and window.available > MAX_JSON_VALUES:
        check_json_size(window.text[window.position :])
    return grown


def _value(window: TextWindow) -> Record:
    line = window.line
    while True:
        try:
            value, end = DECODER.raw_decode(window.text, window.position)
            # A number at the window's edge may go on.
            if end < len(window.text) or not _look_further(window):
                return Record(value, f"line {line}", window.take(end))
        except RecursionError:
            raise LimitError(f"line {line}: {too_deep()}") from None
        except JSONDecodeError as error:
            line_at_fault = line + error.doc.count("\n", window.position, error.pos)
            if not _ran_out(error):
                place = f"line {line_at_fault}, column {error.colno}"
                raise InputError(f"{place}: {_complaint(error)}") from None
            if not _look_further(window):
                raise _CutError(f"line {line_at_fault}: the JSON is cut short") from None


def _members(window: TextWindow, closer: str) -> Iterator[None]:
    """Stops at the start of each member of the array or object that opens here."""
    window.take(window.position + 1)
    while (mark := window.skip_space()) != closer:
        if not mark:
            raise _CutError(f"line {window.line}: the JSON is cut short")
        yield
        if (mark := window.skip_space()) == ",":
            window.take(window.position + 1)
        elif mark and mark != closer:
            raise InputError(f"line {window.line}: invalid JSON (expecting ',' or '{closer}')")
    window.take(window.position + 1)


def _items(window: TextWindow) -> Iterator[Record]:
    for _ in _members(window, "]"):
        yield _value(window)


def _large_document(window: TextWindow, is_row: Callable[[Any], bool]) -> Iterator[Record]:
    """An object too long to take in at once. Where it has rows, they stream."""
    members: dict[str, Any] = {}
    has_rows, window.held = False, True
    for _ in _members(window, "}"):
        key = _value(window).value
        if not isinstance(key, str) or window.skip_space() != ":":
            raise InputError(f"line {window.line}: invalid JSON (expecting a key and ':')")
        window.take(window.position + 1)
        if window.skip_space() != "[":
            members[key] = _value(window).value
            continue
        items = _items(window)
        head = list(islice(items, 1))
        if head and key in ROW_KEYS and not has_rows and is_row(head[0].value):
            has_rows, window.held = True, False
            yield from chain(head, items)
            window.held = True
        else:
            members[key] = [item.value for item in chain(head, items)]
    window.held = False
    if not has_rows:
        yield Record(members, "line 1")


def _lines(window: TextWindow) -> Iterator[Record]:
    comments = IdleRows()
    while window.skip_space():
        place = f"line {window.line}"
        text = window.take_line()
        comments.count(is_comment := text.startswith(("#", "//")))
        if is_comment:
            continue
        try:
            yield Record(parse_json(text.rstrip().removesuffix(",")), place, text)
        except JSONDecodeError as error:
            cut = _ran_out(error) and not window.skip_space()
            fault = "the JSON is cut short" if cut else _complaint(error)
            yield Record(None, place, text, fault=f"{place}: {fault}", cut=cut)
        except LimitError as error:
            yield Record(None, place, fault=f"{place}: {error}")


def _is_json(text: str) -> bool:
    try:
        parse_json(text)
    except (JSONDecodeError, LimitError):
        return False
    return True


def _has_a_record_a_line(head: str) -> bool:
    first, _, rest = head.partition("\n")
    if not rest.strip():
        return False
    if _is_json(first.rstrip().removesuffix(",")):
        return True
    # The first line is damaged, unless it opens a document that goes on in the next lines.
    if first.rstrip().endswith(("[", "{", "},", "],")) or first.startswith("[{"):
        return False
    second = _RECORD_LINE.match(rest.lstrip("\r\n"))
    return second is not None and _is_json(second.group())


def json_records(window: TextWindow, is_row: Callable[[Any], bool] = bool) -> Iterator[Record]:
    """A damaged line, or a log's cut end, is a record with a fault. Other faults raise."""
    opener = window.skip_space()
    whole = not window.fill(_LOOKAHEAD)
    head = window.text[window.position :]
    if _has_a_record_a_line(head):
        yield from _lines(window)
        return
    if whole and opener == "{":
        try:
            yield Record(parse_json(head), "line 1")
            return
        except JSONDecodeError:
            pass
    try:
        if opener == "[":
            yield from _items(window)
            if window.skip_space():
                raise InputError(f"line {window.line}: invalid JSON (text after the array)")
        elif not whole and not _ends_soon(head):
            start = window.line
            yield from _large_document(window, is_row)
            if window.line == start:
                yield from _lines(window)
        while window.skip_space():
            yield _value(window)
    except _CutError as error:
        # An array is written whole, unlike a log, so what is left of one is not the run so far.
        if opener == "[":
            raise
        yield Record(None, f"line {window.line}", fault=str(error), cut=True)


def _ends_soon(head: str) -> bool:
    try:
        DECODER.raw_decode(head)
    except (JSONDecodeError, RecursionError):
        return False
    return True
