"""Recognising a file by its content."""

import zipfile
from enum import Enum
from pathlib import Path

import h5py

from outlearn.errors import OutlearnError
from outlearn.files.journal import is_journal


class Kind(Enum):
    """Each value completes the sentence "this is ..."."""

    FOLDER = "a folder"
    EMPTY = "an empty file"
    HDF5 = "an HDF5 file of demonstrations"
    JOURNAL = "an unfinished recording"
    CHECKPOINT = "a checkpoint"
    AGENT = "a Stable-Baselines3 agent"
    NPZ = "a NumPy archive"
    BROKEN_ZIP = "a zip file that is cut short or damaged"
    OTHER = "some other kind of file"


def kind_of(path: Path) -> Kind:
    if path.is_dir():
        return Kind.FOLDER
    with path.open("rb") as file:
        head = file.read(10)
    if not head:
        return Kind.EMPTY
    if head.startswith(b"PK"):
        try:
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            return Kind.BROKEN_ZIP
        if any(name.endswith(".npy") for name in names):
            return Kind.NPZ
        return Kind.AGENT if "data" in names else Kind.OTHER
    if head[4:] == b'\0\0\0\0{"':  # The upper half of a safetensors header's length, and its JSON.
        return Kind.CHECKPOINT
    if is_journal(path):
        return Kind.JOURNAL
    return Kind.HDF5 if h5py.is_hdf5(path) else Kind.OTHER


def expect(path: Path, wanted: Kind) -> None:
    if (kind := kind_of(path)) != wanted:
        raise OutlearnError(f"this is {kind.value}; give {wanted.value} here")
