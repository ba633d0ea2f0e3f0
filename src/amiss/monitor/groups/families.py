"""Which groups are replicas of one thing, as the pods of a deployment are, and which has replaced which."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from amiss.schema.batch import Key

# The labels whose values name one copy of a program.
REPLICA_LABEL = re.compile(
    r"(?i)(^|[_.])(pod|instance|replica|task|host|hostname|node|ip|uid|id|endpoint_address)([_.]?(name|id|ip|uid))?$"
    r"|(template|revision)_hash$"
)
# Kubernetes draws a pod's suffix, and its replica set's hash, from these characters.
POD_SUFFIX = re.compile(r"(-[bcdfghjklmnpqrstvwxz2-9]{8,10})?-[bcdfghjklmnpqrstvwxz2-9]{5}$")
GENERATED = re.compile(r"\D*\d.*|[^aeiouy]{5,}", re.DOTALL)  # a word with a digit, or a long one without a vowel
MAX_OVERLAP = 12  # pauses, and so an hour by default: how long before its own end a successor may have begun


def is_replica_label(label: str) -> bool:
    """Whether its values name copies of one program, which come and go."""
    return bool(REPLICA_LABEL.search(label))


@lru_cache(2**17)
def family_of(by: tuple[str, ...], name: Key) -> Key:
    """What a group's siblings share: its name, less what was generated for each replica.

    >>> family_of(("pod",), ("cart-7d9f8b6c5-x2x4z",)), family_of(("job", "instance"), ("db", "10.0.0.7:9187"))
    (('cart',), ('db', '#.#.#.#:9187'))
    """
    has_other_labels = not all(map(is_replica_label, by))
    return tuple(_stem(label, word, has_other_labels) for label, word in zip(by, name, strict=True))


def _stem(label: str, word: str, has_other_labels: bool) -> str:
    """What one label's value shares with those of the same program's other replicas."""
    if not is_replica_label(label):
        return POD_SUFFIX.sub("", word)
    host, port = re.fullmatch(r"(.*?)(:\d+)?", word, re.DOTALL).groups("")  # type: ignore[union-attr]
    if "-" in host and "." not in host:  # such as cart-7d9f8b6c5-x2x4z or db-0, whose last word is the replica's own
        return _without_generated_words(host.rpartition("-")[0]) + port
    if has_other_labels and not port:  # the other labels say what it is
        return ""
    return re.sub(r"\d+", "#", host) + port


def _without_generated_words(name: str) -> str:
    """The name without the generated words at its end. Its first word always stays."""
    words = name.split("-")
    fewest = 1 if words[0] else 2
    while len(words) > fewest and GENERATED.fullmatch(words[-1]):
        words.pop()
    return "-".join(words)


def successors(
    spans: Mapping[Key, tuple[float, float]], by: tuple[str, ...], end: float, pause: float
) -> dict[Key, Key]:
    """Each group that has been replaced, and by which. `spans` holds the times of each one's first and last rows.

    A group is replaced if it had stopped a `pause` before the `end`, and a younger sibling began about then or later.
    Each replaces only one, so a replica that is lost stays missed.
    """
    families = defaultdict(list)
    for key in sorted(spans, key=lambda key: spans[key]):
        families[family_of(by, key)].append(key)
    successor_of = {}
    for unclaimed in families.values():
        for old in sorted(unclaimed, key=lambda key: spans[key][1]):  # in the order in which they stopped
            first, last = spans[old]
            earliest_start = max(first + pause / 2, last - MAX_OVERLAP * pause)
            candidates = [key for key in unclaimed if spans[key][0] > earliest_start and spans[key][1] > last]
            if last < end - pause and candidates:
                successor_of[old] = min(candidates, key=lambda key: abs(spans[key][0] - last))
                unclaimed.remove(successor_of[old])
    return successor_of
