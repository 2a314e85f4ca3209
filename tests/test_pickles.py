"""Pickles are read as data."""

import io
import os
import pickle
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from outlearn.errors import OutlearnError
from outlearn.files.pickles import Stub, load_plain

DTYPES = st.sampled_from(["?", "u1", "<i8", ">i4", "<f4", ">f8", "<U3"])
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0))
LEAVES = (
    st.none() | st.booleans() | st.integers() | st.text() | st.binary() | ARRAYS | ARRAYS.map(np.transpose)
)
VALUES = st.recursive(
    LEAVES, lambda each: st.lists(each) | st.tuples(each) | st.dictionaries(st.text(), each)
)


def reread(value, protocol=4):
    return load_plain(io.BytesIO(pickle.dumps(value, protocol)))


class Calls:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@given(VALUES, st.integers(2, 5))
def test_plain_values_come_back(value, protocol):
    np.testing.assert_equal(reread([value, value], protocol), [value, value])


def test_an_array_whose_axes_were_reordered():
    frames = np.arange(24).reshape(1, 2, 4, 3).transpose(0, 3, 1, 2)  # As Stable-Baselines3 keeps images.
    assert np.array_equal(reread(frames, 5), frames)


def test_object_arrays_scalars_and_ordered_dicts():
    cells = np.empty((2, 2), object, order="F")
    cells[0, 0], cells[0, 1], cells[1, 0] = np.ones(3), OrderedDict(a=np.float32(2)), [1, 2]
    back = reread(cells)
    assert back.shape == (2, 2) and back[0, 0].tolist() == [1, 1, 1]
    assert (back[0, 1], back[1, 0], back[1, 1]) == ({"a": 2.0}, [1, 2], None)


@pytest.mark.parametrize("protocol", range(6))
def test_nothing_is_called(protocol):
    back = reread([Calls(os.mkdir, ("ran",)), Calls(np.ndarray, ((1,), "O", b"12345678"))], protocol)
    assert all(isinstance(each, Stub) for each in back) and not Path("ran").exists()


def test_an_array_cannot_be_larger_than_its_data():
    function, arguments, state = np.zeros(2).__reduce__()
    with pytest.raises(OutlearnError, match="holds 16 bytes"):
        reread(Calls(function, arguments, (1, (2**40,), *state[2:])))


@given(st.data())
def test_damage_is_one_kind_of_error(data):
    content = bytearray(pickle.dumps({"a": np.arange(3.0), "b": np.array([{}, "x"]), "c": np.int64(1)}))
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    try:
        load_plain(io.BytesIO(content))
    except OutlearnError as error:
        assert "damaged" in str(error)
