"""Text out of a file, in whatever encoding it was saved."""

import codecs
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from loopjudge.errors import InputError
from loopjudge.files.limits import MAX_RUN_SIZE, too_large
from loopjudge.files.streams import BLOCK, CUT_SHORT, naming, open_bytes, was_cut

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE = 1 << 16


class NotTextError(InputError):
    """A binary file."""


def _wide_encoding(block: bytes) -> str | None:
    """The encoding that a byte order mark, or the zero bytes of UTF-16 without one, give away."""
    for mark, encoding in _MARKS:
        if block.startswith(mark):
            return encoding
    head = block[:1024]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) <= max(even, odd) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    if b"\0" in head[:64] or even + odd > len(head) / 2:
        raise NotTextError("not a text file")
    return None


def _narrow_encoding(block: bytes) -> str:
    """UTF-8, unless most of what is not ASCII is invalid in it."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(block)
    invalid = text.count("\ufffd") - block.count("\ufffd".encode())
    if not invalid or invalid * 2 <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    lines = [line for line in block.splitlines() if not line.isascii()]
    sample = b"\n".join(lines)[:_SAMPLE]
    # Western text has its accents one at a time. Detectors often mistake a short sample of it.
    high = bytes(byte > 127 for byte in sample)
    if high.count(b"\1\1") * 4 < high.count(1):
        return "cp1252"
    import charset_normalizer

    usual = ["cp1252", "cp1251", "cp932", "gb18030", "cp949", "big5", "cp1253", "cp1255", "cp1256"]
    guess = charset_normalizer.from_bytes(sample, cp_isolation=usual).best()
    return guess.encoding if guess else "cp1252"


def decode(stream: IO[bytes]) -> Iterator[str]:
    """The stream's text in blocks. The first block that is not ASCII settles the encoding."""
    block = stream.read(BLOCK)
    encoding = _wide_encoding(block)
    while block and not encoding and block.isascii():
        yield block.decode("ascii")
        block = stream.read(BLOCK)
    decoder = codecs.getincrementaldecoder(encoding or _narrow_encoding(block))("replace")
    while block:
        yield decoder.decode(block)
        block = stream.read(BLOCK)


def join_blocks(blocks: Iterable[str]) -> str:
    kept, size = [], 0
    for block in blocks:
        kept.append(block)
        if (size := size + len(block)) > MAX_RUN_SIZE:
            raise too_large()
    return "".join(kept)


def read_text(path: Path) -> str:
    """The whole file as text with plain newlines, or an InputError that names the cause."""
    with naming(path), open_bytes(path) as stream:
        text = join_blocks(decode(stream))
        if was_cut(stream):
            raise InputError(CUT_SHORT)
    return text.replace("\r\n", "\n").replace("\r", "\n")
