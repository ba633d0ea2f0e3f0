"""Cut texts into terms: character 1- to 3-grams, or words."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from amiss._utils.arrays import Ints
from amiss._utils.compiled import kernel
from amiss.text.masking import hash_of

WORD = re.compile(r"\w+")


class Terms(NamedTuple):
    """Text i has the distinct terms `keys[starts[i]:starts[i + 1]]`, each `counts` times."""

    starts: Ints
    keys: Ints
    counts: NDArray[np.int16]


def terms_of(texts: Sequence[str], words: bool) -> Terms:
    if words:
        found = [np.unique_counts(np.array(list(map(hash_of, WORD.findall(text))), np.int64)) for text in texts]
        keys, counts = (np.concatenate([np.empty(0, np.int64), *(each[side] for each in found)]) for side in (0, 1))
        return Terms(np.cumsum([0, *(len(each.values) for each in found)]), keys, counts.astype(np.int16))
    lengths = np.array([len(text) + 2 for text in texts], dtype=np.int64)
    return Terms(*_count_grams(_codes("".join(f" {text} " for text in texts)), lengths))


def spans_of(text: str, words: bool) -> tuple[Ints, Ints, Ints]:
    """Every occurrence of a term in one text: its key, and where it starts and stops."""
    if words:
        found = np.array([(hash_of(word[0]), *word.span()) for word in WORD.finditer(text)], np.int64).reshape(-1, 3)
        return found[:, 0], found[:, 1], found[:, 2]
    single = _codes(f" {text} ")
    double = single[:-1] << 21 | single[1:]
    keys = single, double, double[:-1] << 21 | single[2:]
    starts = np.concatenate([np.arange(len(each)) - 1 for each in keys])
    sizes = np.repeat([1, 2, 3], [len(each) for each in keys])
    return np.concatenate(keys), starts.clip(0, len(text)), (starts + sizes).clip(0, len(text))


def _codes(text: str) -> Ints:
    """Code points plus 1, which fit 21 bits: so an n-gram's key is just its characters, side by side."""
    return np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.int64) + 1


@kernel
def _count_grams(codes: Ints, lengths: Ints) -> tuple[Ints, Ints, NDArray[np.int16]]:
    """Count each text's n-grams in an open hash table. A slot is free if its entry is from an earlier text."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    keys, counts = np.empty(3 * len(codes), np.int64), np.ones(3 * len(codes), np.int16)
    size = 1024
    for length in lengths:
        while size < 6 * length:
            size *= 2
    table, first, used = np.full(size, -1), 0, 0
    for text, length in enumerate(lengths):
        for at in range(first, first + length):
            key = 0
            for last in range(at, min(at + 3, first + length)):
                key = key << 21 | codes[last]
                slot = (key * 0x2545F4914F6CDD1D >> 40) & (size - 1)
                while table[slot] >= starts[text] and keys[table[slot]] != key:
                    slot = (slot + 1) & (size - 1)
                if table[slot] >= starts[text]:
                    counts[table[slot]] = min(counts[table[slot]] + 1, 30_000)
                else:
                    table[slot], keys[used] = used, key
                    used += 1
        first += length
        starts[text + 1] = used
    return starts, keys[:used].copy(), counts[:used].copy()
