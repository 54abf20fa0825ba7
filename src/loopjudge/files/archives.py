"""Zip files, such as Inspect's logs."""

import io
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from loopjudge.errors import InputError
from loopjudge.files.limits import MAX_RUN_SIZE, too_large
from loopjudge.files.streams import BLOCK
from loopjudge.files.text import decode, join_blocks

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")
_FAULTS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError, RuntimeError)


@contextmanager
def open_zip(stream: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(stream) as archive:
            yield archive
    except (*_FAULTS, ValueError, OverflowError) as error:
        raise InputError(f"the zip archive is damaged or cut short ({error})") from None


def member_text(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> str:
    if member.file_size > MAX_RUN_SIZE or member.compress_size > MAX_RUN_SIZE:
        raise too_large()
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        try:
            with archive.open(member) as stream:
                return join_blocks(decode(stream))
        except _FAULTS as error:
            raise InputError(f"the compressed data is damaged ({error})") from None
    if member.compress_type != _ZSTANDARD or archive.fp is None:
        raise InputError(f"zip compression method {member.compress_type} is not supported")
    # zipfile reads this method only from Python 3.14.
    import zstandard

    archive.fp.seek(member.header_offset)
    archive.fp.seek(sum(_LOCAL_HEADER.unpack(archive.fp.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
    data = archive.fp.read(member.compress_size)
    try:
        reader = zstandard.ZstdDecompressor().stream_reader(data, BLOCK, read_across_frames=True)
        return join_blocks(decode(reader))
    except zstandard.ZstdError as error:
        raise InputError(f"the compressed data is damaged ({error})") from None
