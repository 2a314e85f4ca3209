"""A state dict that `torch.save` wrote, as NumPy arrays: no torch to import, and nothing unpickled."""

import io
import math
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from outlearn.errors import OutlearnError
from outlearn.files.pickles import load_plain

MAX_MEMBER_BYTES = 2**30
_DTYPES = {"torch.FloatStorage": "<f4", "torch.DoubleStorage": "<f8", "torch.HalfStorage": "<f2"}


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    if (size := archive.getinfo(name).file_size) > MAX_MEMBER_BYTES:
        raise OutlearnError(f"its member {name} has {size:,} bytes, over the limit of {MAX_MEMBER_BYTES:,}")
    return archive.read(name)


def read_state_dict(content: bytes) -> dict[str, np.ndarray]:
    """Every tensor, as float32."""
    tensors, storage = (_open_zip if content.startswith(b"PK") else _open_legacy)(io.BytesIO(content))
    arrays = {}
    for name, tensor in tensors.items():
        reference, offset, shape, strides = tensor.args[:4]
        dtype, key = _describe(reference)
        data = storage(key)
        if math.prod(map(int, shape)) * dtype.itemsize > len(data):
            raise ValueError(f"{name} is larger than its storage")
        steps = [int(stride) * dtype.itemsize for stride in strides]
        arrays[name] = np.ndarray(shape, dtype, data, int(offset) * dtype.itemsize, steps).astype(np.float32)
    return arrays


def _describe(reference: Any) -> tuple[np.dtype[Any], str]:
    _, kind, key, *_ = reference.args[0]
    if kind.name not in _DTYPES:
        raise OutlearnError(f"its weights include a {kind.name}, which no standard policy has")
    return np.dtype(_DTYPES[kind.name]), key


def _open_zip(file: io.BytesIO) -> tuple[dict[str, Any], Callable[[str], bytes]]:
    archive = zipfile.ZipFile(file)
    folder = archive.namelist()[0].partition("/")[0]
    tensors = load_plain(io.BytesIO(read_member(archive, f"{folder}/data.pkl")))
    return tensors, lambda key: read_member(archive, f"{folder}/data/{key}")


def _open_legacy(file: io.BytesIO) -> tuple[dict[str, Any], Callable[[str], bytes]]:
    """Before torch 1.6: five pickles, and then each storage behind its number of elements."""
    _magic, _protocol, _system, tensors, keys = (load_plain(file) for _ in range(5))
    dtypes = {key: dtype for dtype, key in (_describe(tensor.args[0]) for tensor in tensors.values())}
    storages = {key: file.read(int.from_bytes(file.read(8), "little") * dtypes[key].itemsize) for key in keys}
    return tensors, storages.__getitem__
