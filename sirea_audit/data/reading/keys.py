"""Looking up millions of ids a batch at a time.

Arrow's `index_in` builds its hash table anew for each batch, and a join in DuckDB takes twice as long as
this. So an id becomes a 64-bit key, which is looked up in a hash table that lasts for the whole input.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sirea_audit.arrays import IntArray
from sirea_audit.data.reading.cells import as_text
from sirea_audit.data.reading.source import Column, is_text

Keys = NDArray[np.uint64]

ABSENT = -1
_SMALL_KEYS = 2**24
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
#: Keeps the first 0, 1, ... 8 bytes of a little-endian word.
_FIRST_BYTES = np.array([2 ** (8 * size) - 1 for size in range(9)], dtype=np.uint64)


def mixed(keys: Keys) -> Keys:
    """SplitMix64's finaliser: a one-to-one map in which each bit of the input changes half of the output."""
    keys = keys ^ (keys >> np.uint64(30))
    keys *= np.uint64(0xBF58476D1CE4E5B9)
    keys ^= keys >> np.uint64(27)
    keys *= np.uint64(0x94D049BB133111EB)
    keys ^= keys >> np.uint64(31)
    return keys


def text_keys(text: Column) -> Keys:
    """A hash of each string, taken eight bytes at a time. Null counts as the empty string.

    The chance that any two of a million different strings share a key is under 1 in 30 million.
    """
    text = (text.fill_null("") if text.null_count else text).cast(pa.large_string())
    _, offset_buffer, data = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[text.offset : text.offset + len(text) + 1]
    padded = np.append(np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]], np.zeros(8, np.uint8))
    word_at: Keys = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    starts, lengths = offsets[:-1] - offsets[0], np.diff(offsets)

    keys: Keys = lengths.astype(np.uint64) * _GOLDEN_RATIO
    keys = mixed(keys ^ (word_at[starts] & _FIRST_BYTES.take(lengths, mode="clip")))
    rows = np.flatnonzero(lengths > 8)
    for done in range(8, int(lengths.max(initial=0)), 8):
        rows = rows[lengths[rows] > done]
        word = word_at[starts[rows] + done] & _FIRST_BYTES.take(lengths[rows] - done, mode="clip")
        keys[rows] = mixed(keys[rows] ^ word)
    return keys


def row_keys(columns: Mapping[str, Column], names: Sequence[str]) -> Keys:
    """A hash of each row's cells in these columns. A number has the key of its digits."""
    keys = np.zeros(len(columns[names[0]]), dtype=np.uint64)
    for name in names:
        cells = columns[name]
        is_plain = is_text(cells) or pa.types.is_integer(cells.type)
        keys = mixed(keys) ^ text_keys(cells.cast(pa.large_string()) if is_plain else as_text(cells))
    return keys


class KeyTable:
    """Maps keys to numbers of 0 or more: a hash table with linear probing, kept at most half full."""

    def __init__(self) -> None:
        self._size = 0
        #: A row a slot: its key, and its number or `ABSENT`. Side by side, they cost one read of memory.
        self._slots = np.full((2, 2), ABSENT, dtype=np.int64)

    def __len__(self) -> int:
        return self._size

    def get(self, keys: Keys) -> IntArray:
        """Each key's number, or `ABSENT`."""
        wanted, slot = keys.view(np.int64), self._home(keys)
        held = self._slots.take(slot, axis=0)
        numbers = held[:, 1].copy()
        rows = np.flatnonzero(held[:, 0] != wanted)
        while len(rows := rows[numbers[rows] != ABSENT]):
            slot[rows] += 1
            held = self._slots.take(slot[rows], axis=0, mode="wrap")
            numbers[rows] = held[:, 1]
            rows = rows[held[:, 0] != wanted[rows]]
        return numbers

    def put(self, keys: Keys, numbers: IntArray) -> None:
        """Add keys that are distinct, and not in the table yet."""
        self._size += len(keys)
        entries = np.column_stack([keys.view(np.int64), numbers])
        if 2 * self._size > len(self._slots):
            entries = np.vstack([self._slots[self._slots[:, 1] != ABSENT], entries])
            self._slots = np.full((2 ** (3 * self._size).bit_length(), 2), ABSENT, dtype=np.int64)
        slot = self._home(entries[:, 0].view(np.uint64))
        while len(entries):
            # Of several keys that try one free slot, one stays. The others move on.
            free = self._slots[slot, 1] == ABSENT
            self._slots[slot[free]] = entries[free]
            waiting = self._slots[slot, 0] != entries[:, 0]
            entries, slot = entries[waiting], (slot[waiting] + 1) % len(self._slots)

    def number(self, keys: Keys) -> IntArray:
        """Each key's number. New keys get the next ones."""
        numbers = self.get(keys)
        new = numbers == ABSENT
        if new.any():
            distinct, inverse = np.unique(keys[new], return_inverse=True)
            numbers[new] = self._size + inverse
            self.put(distinct, self._size + np.arange(len(distinct)))
        return numbers

    def keys(self) -> Keys:
        """The keys, in the order of their numbers."""
        entries = self._slots[self._slots[:, 1] != ABSENT]
        return np.asarray(entries[np.argsort(entries[:, 1]), 0].view(np.uint64))

    def _home(self, keys: Keys) -> IntArray:
        """Fibonacci hashing, under which ids that count upwards hardly ever collide."""
        slot = keys * _GOLDEN_RATIO
        slot >>= np.uint64(65 - len(self._slots).bit_length())
        return slot.view(np.int64)


class IntegerTable:
    """Maps keys to numbers too. A small key, as an id that counts upwards is, is a place in an array."""

    def __init__(self) -> None:
        self._small = np.full(1, ABSENT, dtype=np.int32)
        self._large = KeyTable()

    def get(self, keys: Keys) -> IntArray:
        numbers = self._small.take(keys.view(np.int64), mode="clip").astype(np.int64)
        if keys.max(initial=0) >= len(self._small):
            rows = np.flatnonzero(keys >= len(self._small))
            numbers[rows] = self._large.get(keys[rows])
        return numbers

    def put(self, keys: Keys, numbers: IntArray) -> None:
        is_small = keys < _SMALL_KEYS
        missing = int(keys[is_small].max(initial=0)) + 1 - len(self._small)
        if missing > 0:
            self._small = np.pad(self._small, (0, missing), constant_values=ABSENT)
        self._small[keys[is_small]] = numbers[is_small]
        self._large.put(keys[~is_small], numbers[~is_small])
