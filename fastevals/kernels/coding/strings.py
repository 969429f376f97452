"""Coding strings that take few distinct values, several times as fast as a general hash table.

A string is known by its length and by its head and tail: its first and last word of eight bytes.
Only for longer strings is the middle compared.
"""

from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.kernels.resampling.draws import GOLDEN
from fastevals.runtime.jit import Out, helper, kernel

_SLOTS_A_CODE = 8
_WORD = 8
_HEAD, _TAIL, _SIZE, _CODE = range(4)  # a slot's fields. Size is length + 1, or 0 if it is free.
# By length, up to one past a word: the bytes to keep of a string's first and of its last word.
_MASKS = np.array([[256 ** min(n, _WORD) - 1, (2**64 - 1) * (n > _WORD)] for n in range(10)], "u8")


@helper
def _same_middle(words: Array, start: Any, known_start: int, length: int) -> bool:
    same = True
    for step in range(_WORD, length - _WORD, _WORD):
        same &= words[start + step] == words[known_start + step]
    return same


@kernel
def _code_strings(
    offsets: Array, words: Array, shift: int, table: Out, firsts: Out, codes: Out
) -> int:
    """Returns the number of codes, or 0 if there are too many. `firsts` gets each one's first row.

    `words` has the word that starts at each byte, and `table` is slots by fields, probed linearly.
    """
    distinct, unsigned = 0, np.uint64
    for row in range(unsigned(0), unsigned(len(codes))):
        start = np.int64(offsets[row])
        length = offsets[row + unsigned(1)] - start
        excess = length - _WORD - 1
        if_short = excess >> 63  # all ones within one word: a branch would be mispredicted
        masks = _MASKS[unsigned((excess & if_short) + _WORD + 1)]
        head = words[unsigned(start)] & masks[0]
        tail = words[unsigned(start + (excess + 1 & ~if_short))] & masks[1]
        size = unsigned(length + 1)
        slot = (head + tail + tail + size) * GOLDEN >> unsigned(shift)  # Fibonacci hash
        while True:
            entry = table[slot]
            alike = not (entry[_HEAD] ^ head) | (entry[_TAIL] ^ tail) | (entry[_SIZE] ^ size)
            if alike and length <= 2 * _WORD:
                break
            if alike and _same_middle(words, start, offsets[firsts[entry[_CODE]]], length):
                break
            if not entry[_SIZE]:
                if distinct == len(firsts):
                    return 0
                entry[_HEAD], entry[_TAIL], entry[_SIZE], entry[_CODE] = head, tail, size, distinct
                firsts[distinct] = row
                distinct += 1
                break
            slot = (slot + unsigned(1)) & unsigned(len(table) - 1)
        codes[row] = entry[_CODE]
    return distinct


def code_strings(
    offsets: Array, data: Array, codes: Array, most: int
) -> list[tuple[slice, Array]] | None:
    """Fill `codes` in parts, each by order of first appearance, unless there are over `most`.

    Returns each part's rows and those first appearances. The last part is the few strings that a
    word would overrun, which are read from a padded copy.
    """
    last_word = offsets.dtype.type(offsets[-1] - _WORD)
    safe_rows = min(int(offsets.searchsorted(last_word, "right")), len(codes))
    padded = np.append(data[offsets[safe_rows] : offsets[-1]], np.zeros(_WORD, np.uint8))
    parts, slot_bits = [], (most * _SLOTS_A_CODE).bit_length()
    for start, bounds, buffer in (
        (0, offsets[: safe_rows + 1], data),
        (safe_rows, offsets[safe_rows:] - offsets[safe_rows], padded),
    ):
        if len(bounds) > 1:
            words = np.ndarray(len(buffer) - _WORD + 1, "<u8", buffer, strides=(1,))
            table = np.zeros((1 << slot_bits, 4), np.uint64)
            rows, firsts = slice(start, start + len(bounds) - 1), np.empty(most, np.int64)
            distinct = _code_strings(bounds, words, 64 - slot_bits, table, firsts, codes[rows])
            if not distinct:
                return None
            parts.append((rows, start + firsts[:distinct]))
    return parts
