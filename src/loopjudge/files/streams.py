"""Bytes out of a file, decompressed according to its content."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from loopjudge.errors import InputError
from loopjudge.files.limits import MAX_RUN_SIZE, too_large

BLOCK = 1 << 20
CUT_SHORT = "the compressed file is cut short"
_MAX_LAYERS = 3

Stream: TypeAlias = "io.BufferedReader[Any]"


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put the file's name, or a place in it, before the message of any fault in reading."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None
    except OSError as error:
        raise InputError(f"{place}: {error.strerror or error}") from None


class _Decompressed(io.RawIOBase):
    """Ends quietly where a compressed file was cut short, and remembers that it was."""

    def __init__(self, stream: Any, faults: tuple[type[Exception], ...] = ()) -> None:
        self._stream = stream
        self._faults: tuple[type[Exception], ...] = (OSError, zlib.error, lzma.LZMAError, *faults)
        self.cut = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = b"" if self.cut else self._stream.read1(len(buffer))
        except EOFError:
            self.cut, data = True, b""
        except self._faults as error:
            raise InputError(f"the compressed data is damaged ({error})") from None
        buffer[: len(data)] = data
        return len(data)


def _decompressor(stream: Stream) -> _Decompressed | None:
    magic = stream.peek(10)[:10]
    if magic.startswith(b"\x1f\x8b"):
        return _Decompressed(gzip.GzipFile(fileobj=stream))
    if magic.startswith(b"BZh") and magic[4:] == b"1AY&SY":
        return _Decompressed(bz2.BZ2File(stream))
    if magic.startswith(b"\xfd7zXZ\x00"):
        return _Decompressed(lzma.LZMAFile(stream))
    if magic.startswith(b"\x28\xb5\x2f\xfd"):
        import zstandard

        reader = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
        return _Decompressed(reader, (zstandard.ZstdError,))
    return None


@contextmanager
def open_bytes(path: Path) -> Iterator[Stream]:
    with ExitStack() as stack:
        stream: Stream = stack.enter_context(path.open("rb"))
        # Browsers sometimes gzip a download that was gzipped already.
        for _ in range(_MAX_LAYERS):
            if (layer := _decompressor(stream)) is None:
                break
            stream = stack.enter_context(io.BufferedReader(layer, 1 << 16))
        yield stream


def seekable(stream: Stream) -> Stream:
    """Zip and Parquet are read from the end, so one that is compressed or piped goes to memory."""
    if stream.seekable():
        return stream
    copy = io.BytesIO()
    while block := stream.read(BLOCK):
        copy.write(block)
        if copy.tell() > MAX_RUN_SIZE:
            raise too_large()
    copy.seek(0)
    return io.BufferedReader(copy)


def was_cut(stream: Stream) -> bool:
    """Whether the stream, read to its end, came from a compressed file with its end missing."""
    return isinstance(stream.raw, _Decompressed) and stream.raw.cut
