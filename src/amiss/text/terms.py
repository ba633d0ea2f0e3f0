"""Cut texts into terms: character 1- to 3-grams, words, or both."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from amiss.core.arrays import Bools, Ints
from amiss.core.compiled import inlined, kernel
from amiss.core.options import check_flag
from amiss.text.masking import hash_of

Cut = Literal["characters", "words", "both"]

UNSPACED_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"  # with kana
PUNCTUATION = r"!-/:-@\[-`{-\xbf" + "\u2000-\u2bff\u3000-\u303f"
WORDS = {
    "words": re.compile(r"\w+"),  # as the published method has them
    # An ideograph is about a word. A run of letters without spaces is none, and is left to the n-grams.
    "both": re.compile(rf"[{IDEOGRAPHS}]|[^\s{PUNCTUATION}{IDEOGRAPHS}{UNSPACED_LETTERS}]+"),
}
SIGN = np.int64(-(2**63))  # beside n-grams, whose keys are positive, a word's key is negative
MAX_COUNT = 30_000  # of one term in one text, so that it fits 16 bits
LONGEST_GRAM = 3  # characters
CODE_BITS = 21  # hold any code point, so the characters of an n-gram fit one key
MIN_TABLE = 1024  # slots of the hash table in which a text's terms are counted

_hash_of_word = lru_cache(2**16)(hash_of)


class Terms(NamedTuple):
    """Text i has the distinct terms `keys[starts[i]:starts[i + 1]]`, each `counts` times."""

    starts: Ints
    keys: Ints
    counts: NDArray[np.int16]


def terms_of(texts: Sequence[str], cut: Cut) -> Terms:
    """Count each text's terms. For its n-grams, a text is padded with a space at each end."""
    padded = [""] * len(texts) if cut == "words" else [f" {text} " for text in texts]
    words = [[]] * len(texts) if cut == "characters" else list(map(WORDS[cut].findall, texts))
    word_keys = _keys_of(list(chain.from_iterable(words)), cut)
    return Terms(*_count(_codes("".join(padded)), _lengths(padded), word_keys, _lengths(words)))


def cut_by(words: bool) -> Cut:
    """What the option `words` asks for."""
    return "words" if check_flag("words", words) else "characters"


def are_words(keys: Ints, cut: Cut) -> Bools:
    """Which keys are those of words, and not of n-grams."""
    return np.asarray((keys < 0) | (cut == "words"))


def spans_of(text: str, cut: Cut) -> tuple[Ints, Ints, Ints]:
    """Every occurrence of a term in one text: its key, and where it starts and stops."""
    spans = []
    if cut != "words":
        spans.append(_spans_of_grams(text))
    if cut != "characters":
        words = list(WORDS[cut].finditer(text))
        starts, stops = np.array([word.span() for word in words], np.int64).reshape(-1, 2).T
        spans.append((_keys_of([word[0] for word in words], cut), starts, stops))
    keys, starts, stops = map(np.concatenate, zip(*spans, strict=True))
    return keys, starts, stops


def _spans_of_grams(text: str) -> tuple[Ints, Ints, Ints]:
    single = _codes(f" {text} ")
    double = single[:-1] << CODE_BITS | single[1:]
    triple = double[:-1] << CODE_BITS | single[2:]
    keys = single, double, triple
    starts = np.concatenate([np.arange(len(grams)) - 1 for grams in keys])  # the padding is at −1
    sizes = np.repeat([1, 2, 3], [len(grams) for grams in keys])
    return np.concatenate(keys), starts.clip(0, len(text)), (starts + sizes).clip(0, len(text))


def _keys_of(words: list[str], cut: Cut) -> Ints:
    keys = np.fromiter(map(_hash_of_word, words), np.int64, len(words))
    return keys | SIGN if cut == "both" else keys


def _lengths(sequences: Sequence[Sequence[str]]) -> Ints:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))


def _codes(text: str) -> Ints:
    """Code points plus 1. None is 0, so an n-gram's key can be just its codes, side by side."""
    return np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.int64) + 1


@kernel
def _count(codes: Ints, lengths: Ints, word_keys: Ints, word_counts: Ints) -> tuple[Ints, Ints, NDArray[np.int16]]:
    """Count each text's n-grams and words. The texts' `codes` lie end to end, and so do their `word_keys`."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    keys = np.empty(LONGEST_GRAM * len(codes) + len(word_keys), np.int64)
    counts = np.ones(len(keys), np.int16)
    size = MIN_TABLE
    for text in range(len(lengths)):
        while size < 2 * (LONGEST_GRAM * lengths[text] + word_counts[text]):
            size *= 2
    table = np.full(size, -1)

    first_code = first_word = used = 0
    for text in range(len(lengths)):
        stop = first_code + lengths[text]
        for at in range(first_code, stop):
            key = 0
            for last in range(at, min(at + LONGEST_GRAM, stop)):
                key = key << CODE_BITS | codes[last]
                used = _tally(key, table, keys, counts, starts[text], used)
        for at in range(first_word, first_word + word_counts[text]):
            used = _tally(word_keys[at], table, keys, counts, starts[text], used)
        first_code = stop
        first_word += word_counts[text]
        starts[text + 1] = used
    return starts, keys[:used].copy(), counts[:used].copy()


@inlined
def _tally(key: int, table: Ints, keys: Ints, counts: NDArray[np.int16], first: int, used: int) -> int:
    """Count a term of the text whose entries are those from `first` up to `used`. Returns the new `used`.

    `table` is an open hash table of entries, in which a slot is free if its entry is from an earlier text.
    """
    slot = (key * 0x2545F4914F6CDD1D >> 40) & (len(table) - 1)
    while table[slot] >= first:
        if keys[table[slot]] == key:
            counts[table[slot]] = min(counts[table[slot]] + 1, MAX_COUNT)
            return used
        slot = (slot + 1) & (len(table) - 1)
    table[slot] = used
    keys[used] = key
    return used + 1
