"""The kernel that writes out an event's parts, against a naive version."""

import re
from itertools import pairwise

import numpy as np
import pytest

from amiss.logs.assembly import LEAST_PAIRS, LEVEL, MESSAGE, ROLES, STAMP, assembled

PAIR = re.compile(r'([\w.@-]+)=(?:"((?:[^"\\]|\\.)*)"(?= |$)|([^ ]*)) *')
PIECES = ['msg="a b"', "level=warn", "ts=12", "k=", "é=ü", 'q="x\\"y"', 'cut="ab', 'r="a"b', "a=b=c", "word", "E0302"]


def pairs_of(line):
    pairs, at = [], 0
    while at < len(line):
        if not (found := PAIR.match(line, at)):
            return []
        pairs.append((found[1], found[3] if found[2] is None else found[2]))
        at = found.end()
    return pairs


def naive_parts(head, level, fields):
    pairs = pairs_of(head)
    own = [re.sub(r"^([IWEF])\d{4} ", r"\1 ", head)]
    if len(pairs) >= LEAST_PAIRS:
        roles = [ROLES.get(key) for key, _ in pairs]
        firsts = {role: roles.index(role) for role in (LEVEL, MESSAGE) if role in roles}
        written, message = (pairs[firsts[role]][1] if role in firsts else "" for role in (LEVEL, MESSAGE))
        others = [pair for at, pair in enumerate(pairs) if at not in firsts.values() and roles[at] != STAMP]
        own = [f"{written.upper()} {message}", *map("=".join, others)]
    return [f"{level} {own[0]}", *own[1:], *(f"{name}={cell}" for name, cell in fields.items() if cell)]


@pytest.mark.parametrize("seed", range(3))
def test_the_parts_are_those_of_a_naive_version(seed):
    rng = np.random.default_rng(seed)
    heads = [" ".join(rng.choice(PIECES, rng.integers(0, 6))) for _ in range(500)]
    levels = rng.choice(["", "INFO"], 500).tolist()
    fields = {name: rng.choice(["", "7", "a b"], 500).tolist() for name in ("user", "größe")}

    found = assembled(heads, levels, fields, [], [])

    parts = [found.text[start:stop].tobytes().decode() for start, stop in pairwise(found.text_starts)]
    for at, (start, stop) in enumerate(pairwise(found.starts)):
        cells = {name: own[at] for name, own in fields.items()}
        assert parts[start:stop] == naive_parts(heads[at], levels[at], cells)
