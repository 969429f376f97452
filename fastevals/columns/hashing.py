"""Hashes of values that are the same in every batch, process and machine.

State files depend on them, so they never change.
"""

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.columns.arrays import Values, as_values
from fastevals.columns.column import Column
from fastevals.columns.decimals import nearest_floats, spellings_of
from fastevals.runtime.blocks import offsets_of

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_OF_NULL = np.uint64(0x6E756C6C6E756C6C)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NANOSECONDS_A_DAY = 86_400 * 10**9
_WORD_BYTES = 8
_STRINGS_AT_ONCE = 1 << 15


def stable_hashes(columns: list[Column]) -> Array:
    """A non-negative int64 for each row's combination of values, whatever types hold them."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes += _words(column.values)
        hashes = mixed(hashes)
    hashes >>= np.uint64(1)
    return hashes.view(np.int64)


def mixed(words: Array) -> Array:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014), on uint64."""
    words = words + _GOLDEN_RATIO
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words


def _words(values: Values) -> Array:
    """A uint64 for each value."""
    if isinstance(values, np.ndarray):
        return _of_numbers(values)
    if pa.types.is_dictionary(values.type) or values.type == pa.string_view():
        values = values.cast(pa.large_string())  # Arrow cannot filter views
    if values.null_count:
        words = np.full(len(values), _OF_NULL)
        words[values.is_valid().to_numpy()] = _words(as_values(values.drop_null(), "A key"))
        return words
    if pa.types.is_temporal(values.type):
        return _of_times(values)
    if pa.types.is_decimal(values.type):
        return _of_decimals(values)
    strings = values.cast(pa.large_binary()).combine_chunks()
    starts = range(0, len(strings), _STRINGS_AT_ONCE)
    blocks = [_of_bytes(strings[start : start + _STRINGS_AT_ONCE]) for start in starts]
    return np.concatenate([np.empty(0, np.uint64), *blocks])


def _of_numbers(numbers: Array) -> Array:
    """A whole number is itself, and any other float its bits."""
    if numbers.dtype.kind != "f":
        return numbers.astype(np.int64, copy=False).view(np.uint64)
    floats = numbers.astype(float)
    is_whole = (floats == np.floor(floats)) & (np.abs(floats) < 2.0**63)
    words = np.where(
        is_whole, np.where(is_whole, floats, 0).astype(np.int64), floats.view(np.int64)
    )
    return np.where(np.isnan(floats), _OF_NULL, words.view(np.uint64))


def _of_decimals(decimals: pa.ChunkedArray) -> Array:
    """That of the integer or the float that stands for it alone, or else that of its digits."""
    text, fits_integer, fits_float = spellings_of(decimals)
    words = _of_numbers(nearest_floats(decimals))
    words[~fits_float] = _words(text.filter(~fits_float))
    words[fits_integer] = _of_numbers(decimals.filter(fits_integer).cast(pa.int64()).to_numpy())
    return words


def _of_times(times: pa.ChunkedArray) -> Array:
    """Nanoseconds, which may wrap around."""
    kind = times.type
    ticks = times.cast(pa.int32() if kind.bit_width == 32 else pa.int64()).to_numpy()
    tick = _NANOSECONDS_A_DAY if kind == pa.date32() else _NANOSECONDS[getattr(kind, "unit", "ms")]
    return _of_numbers(ticks) * np.uint64(tick)


def _of_bytes(strings: pa.LargeBinaryArray) -> Array:
    """The length, plus a hash of each little-endian word and its place. Zeros fill the last."""
    _validity, bounds, data = strings.buffers()
    offsets = np.frombuffer(bounds, np.int64, len(strings) + 1, strings.offset * _WORD_BYTES)
    text = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    padded = np.append(text, np.zeros(_WORD_BYTES, np.uint8))
    word_from_byte = np.ndarray(len(text) + 1, "<u8", padded, strides=(1,))

    lengths = np.diff(offsets)
    words_of_each = lengths // _WORD_BYTES + 1
    firsts = offsets_of(words_of_each)
    place = np.arange(firsts[-1]) - firsts[:-1].repeat(words_of_each)
    words = word_from_byte[(offsets[:-1] - offsets[0]).repeat(words_of_each) + place * _WORD_BYTES]
    bits_in_last = (lengths % _WORD_BYTES * 8).astype(np.uint64)
    words[firsts[1:] - 1] &= (np.uint64(1) << bits_in_last) - np.uint64(1)
    words = mixed(words + place.astype(np.uint64) * _GOLDEN_RATIO)
    return np.asarray(np.add.reduceat(words, firsts[:-1]) + lengths.astype(np.uint64))
