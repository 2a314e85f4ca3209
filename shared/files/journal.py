"""An append-only record of paid work, which survives a kill or a full disk at any byte.

The file is a magic line and then records. A record is a JSON note and some arrays, behind their sizes and
checksums. The first record describes the job. A record cut short at the end was never acknowledged, and is
dropped; damage anywhere else is an error.
"""

import json
import os
import struct
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from outlearn.data.columns import Column
from outlearn.errors import OutlearnError
from outlearn.files.versions import naming

MAGIC = b"outlearn journal 1\n"
_SIZES = struct.Struct("<IQI")  # Bytes of the note, bytes of the arrays, checksum of both.
_HEADER_BYTES = _SIZES.size + 4  # The sizes have a checksum of their own.
_SYNC_SECONDS = 0.5  # A kill loses nothing that was written; this bounds what a power cut can.


@dataclass(frozen=True)
class Record:
    """A note, and where its arrays lie. They are read on demand, as together they may not fit in memory."""

    note: dict[str, Any]
    path: Path
    offset: int
    size: int

    def arrays(self) -> dict[str, np.ndarray]:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return safetensors.numpy.load(file.read(self.size))


class Journal:
    """Open for appending. `header` is the first note, and `records` are those after it."""

    def __init__(self, path: Path, header: Mapping[str, Any], *, resume: bool) -> None:
        self.path = path
        self.records: list[Record] = []
        self._synced = 0.0
        with naming(path):
            earlier = read_journal(path) if resume and path.exists() else []
            self._file = path.open("r+b" if len(earlier) > 1 else "wb", buffering=0)
            if len(earlier) > 1:
                self.header, self.records = earlier[0].note, earlier[1:]
                self._file.seek(self._file.truncate(earlier[-1].offset + earlier[-1].size))
                return
            self._write(MAGIC)
        self.header = self.append(header).note
        self.records.clear()

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        if not self.records:
            self.path.unlink(missing_ok=True)

    def append(self, note: Mapping[str, Any], arrays: Mapping[str, Column] | None = None) -> Record:
        text = json.dumps(note).encode()
        body = safetensors.numpy.save({k: np.ascontiguousarray(v[:]) for k, v in (arrays or {}).items()})
        sizes = _SIZES.pack(len(text), len(body), zlib.crc32(body, zlib.crc32(text)))
        try:
            self._write(sizes + _checksum(sizes) + text + body)
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as error:
            raise OutlearnError(
                f"{self.path}: cannot write it ({error.strerror}); fix that, and continue with --resume"
            ) from error
        self.records.append(Record(json.loads(text), self.path, self._file.tell() - len(body), len(body)))
        return self.records[-1]

    def drop_last(self) -> None:
        """Take back the last record."""
        self.records.pop()
        last = self.records[-1] if self.records else read_journal(self.path)[0]
        self._file.seek(self._file.truncate(last.offset + last.size))

    def _write(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            left = left[self._file.write(left) :]


def is_journal(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def holds_paid_work(path: Path) -> bool:
    if not (path.is_file() and is_journal(path)):
        return False
    try:
        return len(read_journal(path)) > 1
    except OutlearnError:
        return True


def read_journal(path: Path) -> list[Record]:
    """Every whole record, the job's description first."""
    with path.open("rb") as file:
        if not MAGIC.startswith(file.read(len(MAGIC))):
            raise OutlearnError("another tool left this unfinished work; start again without --resume")
        return list(_scan(file, path))


def _scan(file: BinaryIO, path: Path) -> Iterator[Record]:
    end = path.stat().st_size
    while len(header := file.read(_HEADER_BYTES)) == _HEADER_BYTES:
        sizes = header[: _SIZES.size]
        text_size, body_size, checksum = _SIZES.unpack(sizes)
        if header != sizes + _checksum(sizes):
            break
        if file.tell() + text_size + body_size > end:
            return
        text = file.read(text_size)
        if zlib.crc32(file.read(body_size), zlib.crc32(text)) != checksum:
            break
        yield Record(json.loads(text), path, file.tell() - body_size, body_size)
    # After a power cut, the unwritten end of a file reads as zeros.
    if any(block.strip(b"\0") for block in iter(lambda: file.read(2**20), b"")):
        raise OutlearnError("the unfinished work is damaged; restore it, or start again with --force")


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")
