"""Node names, from a request's bytes to rows and back into a reply, with no Python object a name."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import orjson
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from extender.cluster.nodes import UNKNOWN, Nodes
from extender.jit import Bytes, Ints, kernel

MAX_NAMES = 100_000

Words = NDArray[np.uint64]

_QUOTE, _COMMA, _OPEN, _CLOSE, _SPACE = b'",[] '
_NOT_NAMES, _TOO_MANY = -1, -2
_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_QUOTES = np.uint64(0x2222222222222222)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class TooManyNames(ValueError):
    pass


@kernel
def _word_at(words: Words, offset: int) -> np.uint64:
    """The eight bytes from any offset, the first in the lowest bits."""
    index, shift = np.uint64(offset >> 3), np.uint64((offset & 7) * 8)
    low, high = (
        words[index] >> shift,
        (words[index + np.uint64(1)] << np.uint64(1)) << (np.uint64(63) - shift),
    )
    return np.uint64(low | high)


@kernel
def _scan(text: Bytes, words: Words, length: int, spans: Ints, hashes: Words) -> int:
    """Find each string of a JSON array that has no escaped quote. Returns how many there are."""
    at, count, expected = 0, 0, _OPEN
    while at < length:
        byte = text[at]
        at += 1
        if byte == _QUOTE and expected == _QUOTE:
            if count == len(hashes):
                return _TOO_MANY
            spans[count, 0], mixed = at, np.uint64(0)
            while at < length:
                word = _word_at(words, at)
                other = word ^ _QUOTES
                quotes = (other - _ONES) & ~other & _HIGH_BITS
                if quotes:
                    size = np.int64(trailing_zeros(quotes)) >> 3
                    mixed = (mixed ^ (word & ((np.uint64(1) << np.uint64(size * 8)) - np.uint64(1)))) * _MIXER
                    at += int(size)
                    break
                mixed = (mixed ^ word) * _MIXER
                mixed ^= mixed >> np.uint64(32)
                at += 8
            spans[count, 1], hashes[count] = at, (mixed ^ (mixed >> np.uint64(32))) * _MIXER >> np.uint64(32)
            at, count, expected = at + 1, count + 1, _COMMA
        elif byte == expected:
            expected = _QUOTE
        elif byte == _CLOSE and (expected == _COMMA or (expected == _QUOTE and count == 0)):
            return count
        elif byte > _SPACE:
            break
    return _NOT_NAMES


@kernel
def _index(spans: Ints, hashes: Words, slots: NDArray[np.int32]) -> None:
    last = len(slots) - 1
    for row in range(len(hashes)):
        if spans[row, 1] > spans[row, 0]:  # a free row has no name
            slot = np.int64(hashes[row]) & last
            while slots[slot] != UNKNOWN:
                slot = (slot + 1) & last
            slots[slot] = row


@kernel
def _look_up(
    words: Words, spans: Ints, hashes: Words, known_words: Words, known_spans: Ints, slots: NDArray[np.int32]
) -> Ints:
    rows, last = np.empty(len(hashes), np.int64), len(slots) - 1
    for index in range(len(rows)):
        start, size = spans[index, 0], spans[index, 1] - spans[index, 0]
        slot = np.int64(hashes[index]) & last
        while slots[slot] != UNKNOWN:
            row = slots[slot]
            known_start = known_spans[row, 0]
            if known_spans[row, 1] - known_start == size:  # the hash only says where to look; the bytes decide
                differing, done = np.uint64(0), 0
                while done + 8 <= size:
                    differing |= _word_at(words, start + done) ^ _word_at(known_words, known_start + done)
                    done += 8
                tail = _word_at(words, start + done) ^ _word_at(known_words, known_start + done)
                if not differing | (tail & ((np.uint64(1) << np.uint64((size - done) * 8)) - np.uint64(1))):
                    break
            slot = (slot + 1) & last
        rows[index] = slots[slot]
    return rows


@kernel
def _render(text: Bytes, spans: Ints, picks: Ints, head: Bytes, tails: Bytes, cuts: Ints, kinds: Ints) -> Bytes:
    size = 0
    for index, pick in enumerate(picks):
        size += len(head) + spans[pick, 1] - spans[pick, 0] + cuts[kinds[index] + 1] - cuts[kinds[index]]
    out, at = np.empty(size, np.uint8), 0
    for index, pick in enumerate(picks):
        for source, start, end in (
            (head, 0, len(head)),
            (text, spans[pick, 0], spans[pick, 1]),
            (tails, cuts[kinds[index]], cuts[kinds[index] + 1]),
        ):
            for place in range(start, end):
                out[at] = source[place]
                at += 1
    return out


class Template:
    """Text to put around each name in a reply: one head, and a choice of tails."""

    def __init__(self, head: bytes, tails: Sequence[bytes]) -> None:
        closed = [b'"' + tail + b"," for tail in tails]
        self.head = np.frombuffer(bytearray(head + b'"'), np.uint8)
        self.tails = np.frombuffer(bytearray(b"".join(closed)), np.uint8)
        self.cuts = np.cumsum([0, *map(len, closed)])


class Names(NamedTuple):
    """A JSON array of strings, and where each one stands in it."""

    words: Words
    spans: Ints
    hashes: Words

    def render(self, picks: Ints, template: Template, kinds: Ints | None = None) -> bytes:
        """The picked names, comma-separated, each with the tail that `kinds` gives it."""
        kinds = np.zeros(len(picks), np.int64) if kinds is None else kinds
        text = self.words.view(np.uint8)
        return _render(text, self.spans, picks, template.head, template.tails, template.cuts, kinds)[:-1].tobytes()


def scan_names(raw: bytes | msgspec.Raw) -> Names:
    """`raw` is one JSON value whose syntax has been checked. Raises ValueError unless it lists strings."""
    array = bytes(raw)
    if b"\\" in array or not array.isascii():
        # One spelling for each string, and no quote inside one. Real node names never come this way.
        array = orjson.dumps(orjson.loads(array)).replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022")
    words = np.empty(len(array) // 8 + 2, np.uint64)
    words[-2:] = 0
    text = words.view(np.uint8)
    text[: len(array)] = np.frombuffer(array, np.uint8)
    room = min(len(array) // 3 + 1, MAX_NAMES)
    spans, hashes = np.empty((room, 2), np.int64), np.empty(room, np.uint64)
    count = _scan(text, words, len(array), spans, hashes)
    if count == _TOO_MANY:
        raise TooManyNames(f"more than {MAX_NAMES:,} nodes")
    if count == _NOT_NAMES:
        raise ValueError("expected an array of strings")
    return Names(words, spans[:count], hashes[:count])


class NameTable:
    """A hash table of the cluster's node names, rebuilt when one comes or goes."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._version = -1

    def _rebuild(self) -> None:
        self._version = self._nodes.names_version
        self._known = scan_names(orjson.dumps(self._nodes.names))
        self._slots = np.full(4 << len(self._nodes.names).bit_length(), UNKNOWN, np.int32)
        _index(self._known.spans, self._known.hashes, self._slots)

    def rows(self, names: Names) -> Ints:
        if self._version != self._nodes.names_version:
            self._rebuild()
        return _look_up(*names, self._known.words, self._known.spans, self._slots)
