"""Node names, from a request's bytes to rows and back into a reply, with no Python object a name."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import msgspec
import numba
import numpy as np
import orjson
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from extender.base.jit import Bytes, Ints, kernel, unsigned
from extender.state import UNKNOWN
from extender.state.nodes.rows import Rows

MAX_NAMES = 100_000

Words = Annotated[NDArray[np.uint64], numba.uint64[:]]
Text = Annotated[NDArray[np.uint64], numba.types.Array(numba.uint64, 1, "A", readonly=True)]  # as words
Known = Annotated[NDArray[np.uint64], numba.uint64[::1]]
Hashes = Annotated[NDArray[np.uint32], numba.uint32[::1]]
Slots = Annotated[NDArray[np.uint32], numba.uint32[::1]]
Spans = Annotated[NDArray[np.int32], numba.int32[:, ::1]]  # where each name starts, and where its closing quote is

_QUOTE, _COMMA, _OPEN, _CLOSE, _BACKSLASH = b'",[]\\'
_BLANKS = tuple(b" \t\r\n")
_NOT_PLAIN, _TOO_MANY = -1, -2
_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_QUOTES = np.uint64(0x2222222222222222)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
PADDING = b" " * 16  # so that a whole word can be read or copied from the last byte of a text


class TooManyNames(ValueError):
    pass


def _words(text: bytes | Bytes) -> Words:
    """Item n is the eight bytes from offset n."""
    return np.ndarray((len(text) - 7,), "<u8", text, 0, (1,))


@kernel
def _scan(words: Text, at: int, spans: Spans, hashes: Hashes) -> tuple[int, int]:
    """Read a JSON array of strings with no escaped quote. Returns how many there are, and where the array ends."""
    count, expected = 0, _OPEN
    while at < len(words):
        byte = np.int64(words[unsigned(at)] & unsigned(0xFF))
        at += 1
        if byte == _QUOTE and expected == _QUOTE:
            if count == len(hashes):
                return _TOO_MANY, at
            start, mixed, word, quotes = at, unsigned(0), unsigned(0), unsigned(0)
            while at < len(words):
                word = words[unsigned(at)]
                quotes = ((word ^ _QUOTES) - _ONES) & ~(word ^ _QUOTES) & _HIGH_BITS
                if quotes:
                    break
                mixed = (mixed ^ word) * _MIXER
                mixed ^= mixed >> unsigned(32)
                at += 8
            if not quotes:
                break
            mixed = (mixed ^ (word & (quotes ^ (quotes - unsigned(1))))) * _MIXER
            hashes[unsigned(count)] = (mixed ^ (mixed >> unsigned(32))) * _MIXER >> unsigned(40)
            at += int(np.int64(trailing_zeros(quotes))) >> 3
            spans[unsigned(count), 0], spans[unsigned(count), 1] = start, at
            at, count, expected = at + 1, count + 1, _COMMA
        elif byte == expected:
            expected = _QUOTE
        elif byte == _CLOSE and (expected == _COMMA or (expected == _QUOTE and count == 0)):
            return count, at
        elif byte not in _BLANKS:
            break
    return _NOT_PLAIN, at


@kernel
def _look_up(words: Text, spans: Spans, hashes: Hashes, slots: Slots, known: Known) -> tuple[Ints, bool]:
    """Each name's row, and whether the unknown ones are plain: no escape, control or non-ASCII byte."""
    rows, last_slot, are_plain = np.empty(len(spans), np.int64), unsigned(len(slots) - 1), True
    for index in range(len(rows)):  # only warms the processor's cache: in so short a loop, the misses overlap
        rows[index] = known[slots[hashes[index] & last_slot]]
    for index in range(len(rows)):
        start, end = int(np.int64(spans[index, 0])), int(np.int64(spans[index, 1]))
        tail = start + ((end - start) & ~7)
        spare = unsigned(8 * (tail + 7 - end))
        last_word = words[unsigned(tail)] << spare >> spare  # up to and with the closing quote, which fixes the length
        slot, row = hashes[index] & last_slot, UNKNOWN
        while slots[slot]:  # the hash only says where to look; the bytes decide
            place, offset = np.int64(slots[slot]), start
            while offset < tail and known[unsigned(place)] == words[unsigned(offset)]:
                place, offset = place + 1, offset + 8
            if offset == tail and known[unsigned(place)] == last_word:
                row = int(np.int64(known[unsigned(place + 1)]))
                break
            slot = (slot + unsigned(1)) & last_slot
        rows[index] = row
        if row == UNKNOWN:  # a known name's bytes are valid already
            for offset in range(start, end):
                byte = np.int64(words[offset] & unsigned(0xFF))
                if not 0x20 <= byte < 0x80 or byte == _BACKSLASH:
                    are_plain = False
    return rows, are_plain


@kernel
def _index(words: Text, spans: Spans, hashes: Hashes, slots: Slots, known: Known) -> None:
    """A slot points into `known`, at a name's words with the closing quote, followed by its row."""
    place = 1
    for row in range(len(spans)):
        start, end = spans[row, 0], spans[row, 1]
        if end > start:  # a free row has no name
            slot = np.int64(hashes[row]) % len(slots)
            while slots[slot]:
                slot = (slot + 1) % len(slots)
            slots[slot] = place
            for offset in range(start, end + 1, 8):
                spare = unsigned(8 * max(offset + 7 - end, 0))
                known[place] = words[offset] << spare >> spare
                place += 1
            known[place] = row
            place += 1


@kernel
def _render(words: Text, spans: Spans, picks: Ints, parts: Text, cuts: Ints, kinds: Ints, out: Words) -> int:
    """Copies by whole words: each overshoots, and the next one overwrites the excess."""
    at = 0
    for index in range(len(picks)):
        for offset in range(0, cuts[0], 8):
            out[unsigned(at + offset)] = parts[unsigned(offset)]
        at += cuts[0]
        start, end = spans[unsigned(picks[index]), 0], spans[unsigned(picks[index]), 1]
        for offset in range(0, end - start, 8):
            out[unsigned(at + offset)] = words[unsigned(start + offset)]
        at += end - start
        start, end = cuts[unsigned(kinds[index])], cuts[unsigned(kinds[index] + 1)]
        for offset in range(0, end - start, 8):
            out[unsigned(at + offset)] = parts[unsigned(start + offset)]
        at += end - start
    return at


@kernel
def _in_row_order(rows: Ints, row_count: int) -> Ints:
    order, place_of, taken = np.empty(len(rows) + 1, np.int64), np.full(row_count, -1, np.int32), 0
    for place in range(len(rows)):
        row = unsigned(rows[place])
        if place_of[row] < 0:
            place_of[row] = place
        else:  # unknown nodes share a row
            order[taken] = place
            taken += 1
    for first in place_of:
        order[unsigned(taken)] = first
        taken += int(first >= 0)
    return order[:taken]


class Template:
    """Text to put around each name in a reply: one head, and a choice of tails."""

    def __init__(self, head: bytes, tails: Sequence[bytes]) -> None:
        parts = [head + b'"', *(b'"' + tail + b"," for tail in tails)]
        self.parts = _words(b"".join(parts) + PADDING)
        self.cuts = np.cumsum(list(map(len, parts)))
        self.longest = len(parts[0]) + max(map(len, parts[1:]))


class Names(NamedTuple):
    """A JSON array of strings: where each one stands in the text, and its node's row."""

    words: Text
    spans: Spans
    rows: Ints
    end: int

    def render(self, picks: Ints, template: Template, kinds: Ints | None = None) -> bytes:
        """The picked names, each at most once, comma-separated, with the tails that `kinds` gives them."""
        kinds = np.zeros(len(picks), np.int64) if kinds is None else kinds
        out = np.empty(self.end + len(picks) * template.longest + len(PADDING), np.uint8)
        size = _render(self.words, self.spans, picks, template.parts, template.cuts, kinds, _words(out))
        return out[: max(size - 1, 0)].tobytes()


def _one_spelling(array: bytes | msgspec.Raw) -> bytes:
    """Checked by a real parser, and with no quote inside a string."""
    return orjson.dumps(orjson.loads(bytes(array))).replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022")


class NameTable:
    """A hash table of the cluster's node names, rebuilt when one comes or goes."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._version = -1
        self._spans, self._hashes = np.empty((MAX_NAMES, 2), np.int32), np.empty(MAX_NAMES, np.uint32)

    def _rebuild(self) -> None:
        names = self._rows.names
        self._version, text = self._rows.version, _one_spelling(orjson.dumps(names))
        self._slots = np.zeros(4 << len(names).bit_length(), np.uint32)
        self._known = np.zeros(len(text) // 8 + 2 * len(names) + 1, np.uint64)
        listed = self._read(text, 0, is_valid=True)
        assert listed
        _index(listed.words, listed.spans, self._hashes, self._slots, self._known)

    def _read(self, text: bytes, start: int, *, is_valid: bool) -> Names | None:
        if self._version != self._rows.version:
            self._rebuild()
        words = _words(text if text.endswith(PADDING) else text + PADDING)
        count, end = _scan(words, start, self._spans, self._hashes)
        if count == _TOO_MANY:
            raise TooManyNames(f"more than {MAX_NAMES:,} nodes")
        if count == _NOT_PLAIN:
            return None
        spans = self._spans[:count].copy()
        rows, are_plain = _look_up(words, spans, self._hashes, self._slots, self._known)
        return Names(words, spans, rows, end) if are_plain or is_valid else None

    def in_row_order(self, names: Names) -> Ints:
        """Indexes into the names. In this order, the rules read their columns twice as fast."""
        return _in_row_order(names.rows, len(self._rows.names))

    def resolve_in_place(self, text: bytes, start: int) -> Names | None:
        """The array that begins at `start`. None unless it lists plain strings, as real node names are."""
        return self._read(text, start, is_valid=False)

    def resolve(self, array: bytes | msgspec.Raw) -> Names:
        """Any JSON value. Raises ValueError unless it lists strings."""
        names = self.resolve_in_place(bytes(array), 0) or self._read(_one_spelling(array), 0, is_valid=True)
        if names is None:
            raise ValueError("expected an array of strings")
        return names
