"""A kernel's entry point takes the types that it was made for, and no others."""

import sys

import numpy as np
import pytest

from fastevals.kernels.coding.codes import _take
from fastevals.kernels.coding.keys import _key_range
from fastevals.runtime.entries import entry_for, keeps_machine_code
from fastevals.runtime.signatures import signature_of
from tests.checks import assert_equal

pytestmark = pytest.mark.skipif(not keeps_machine_code(), reason="Numba's dispatcher runs kernels")

TABLE, INDEX = np.arange(10, 20, dtype=np.uint64), np.array([3, 1])
OUT = np.zeros(2, np.uint64)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype)


MISMATCHES = {
    "a narrower type": (TABLE.astype(np.uint32), INDEX, OUT),
    "another kind": (TABLE.astype(float), INDEX, OUT),
    "the other byte order": (TABLE.astype(">u8"), INDEX, OUT),
    "gaps between entries": (TABLE[::2], INDEX, OUT),
    "a second axis": (TABLE[None], INDEX, OUT),
    "a read-only output": (TABLE, INDEX, read_only(OUT)),
    "a list": (list(TABLE), INDEX, OUT),
    "none": (TABLE, None, OUT),
    "a tuple": (TABLE, (INDEX,), OUT),
    "too few": (TABLE, INDEX),
    "too many": (TABLE, INDEX, OUT, OUT),
}


@pytest.fixture(scope="module")
def take():
    return entry_for(_take.__wrapped__, (TABLE, INDEX, OUT), outputs={2})


@pytest.mark.parametrize("arguments", MISMATCHES.values(), ids=MISMATCHES)
def test_other_types_never_reach_the_kernel(take, arguments):
    assert take(*arguments) is NotImplemented
    assert not OUT.any()


@pytest.mark.parametrize("table", [TABLE, read_only(TABLE), TABLE.astype(np.ulonglong)])
def test_one_entry_serves_every_spelling_of_an_input(take, table):
    out = OUT.copy()
    assert take(table, INDEX, out) is None
    assert_equal(out, [13, 11])


def test_a_call_keeps_every_count_of_references(take):
    held = None, NotImplemented, TABLE, (out := OUT.copy())
    before = list(map(sys.getrefcount, held))
    for _ in range(1000):
        take(TABLE, INDEX, out)
        take(None, INDEX, out)
    assert np.abs(np.subtract(list(map(sys.getrefcount, held)), before)).max() < 100


def test_a_kernel_finds_its_own_entry_for_each_layout():
    for table in (TABLE, TABLE[::2], TABLE):
        _take(table, INDEX, out := OUT.copy())
        assert_equal(out, table[INDEX])


def test_a_number_that_does_not_fit_is_an_error():
    bits, ends = np.arange(3), np.zeros(2, np.int64)
    _key_range(bits, np.int64(0), ends)
    assert_equal(ends, [0, 2])
    with pytest.raises(OverflowError):
        _key_range(bits, 2**70, ends)


@pytest.mark.parametrize("argument", ["text", np.array(["text"]), TABLE.astype(">u8")], ids=repr)
def test_what_no_kernel_can_take_is_refused(argument):
    with pytest.raises(TypeError, match="A kernel cannot take"):
        signature_of((argument,), outputs=())
