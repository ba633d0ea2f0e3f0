"""The normal graphs as an inverted index of their tokens, and their min-max similarity to any graph."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numba import config
from numba.extending import intrinsic
from numpy.typing import NDArray

from amiss.core.arrays import Floats, Ints, Singles
from amiss.core.compiled import inlined, kernel
from amiss.core.storage.records import Record, Shape, are_indices
from amiss.errors import AmissError
from amiss.graphs.colours import ROUNDS, Hashes, tokens_of
from amiss.items.duplicates import DuplicateCounts
from amiss.items.graphs import Shapes
from amiss.search.postings import Compressed, Postings

OWNER_BITS = 24
OWNER = np.uint64(2**OWNER_BITS - 1)  # the mask of a posting's graph
WORDS = 4  # of 64 bits: so many of the commonest tokens are compared by popcount
BLOCK = 20_000  # graphs at a time
POSTINGS_BLOCK = 2**22  # postings at a time
COMMON_ONE_IN = 200  # a token that fewer than one graph in so many have is quicker to count by its postings
MIN_CANDIDATES = 128  # graphs share most tokens with many others, so the rare ones are a rough guide
SHORTLIST = 8  # graphs with the best cosines, of which a quick search takes those with the best min-max similarities


class GraphIndex(Record):
    """A posting is a token's top 40 bits, then the number of a graph that has it. One sort makes the index."""

    postings: Annotated[Hashes, Shape("postings")]
    sizes: Annotated[Ints, Shape("graphs")]  # each graph's count of tokens
    ids: list[str]
    duplicates: DuplicateCounts

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.uint64), np.empty(0, np.int64), [], DuplicateCounts.empty())

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def node_counts(self) -> Ints:
        return self.sizes // (ROUNDS + 1)

    def is_consistent(self) -> bool:
        return (
            len(self.ids) == len(self.duplicates) == len(self) > 0
            and len(self.postings) == self.sizes.sum()
            and all(are_indices(block & OWNER, len(self)) for block in self._posting_blocks())
        )

    def added(self, shapes: Shapes, ids: NDArray[Any]) -> tuple[Self, Ints]:
        """The index with more graphs, and the place of each in it. Equal graphs share a place."""
        hashes = hashes_of(shapes)
        duplicates, new = self.duplicates.added(hashes, hashes)
        if len(duplicates) > OWNER:
            raise AmissError(f"a model holds at most {int(OWNER):,} distinct graphs; fit on a sample")
        sizes = shapes.sizes[new] * (ROUNDS + 1)
        filled = len(self.postings)
        postings = np.empty(filled + sizes.sum(), np.uint64)
        postings[:filled] = self.postings
        for rows, tokens in _blocks(shapes, new):
            owners = np.repeat((len(self) + rows).astype(np.uint64), sizes[rows])
            postings[filled : filled + len(tokens)] = tokens & ~OWNER | owners
            filled += len(tokens)
        postings.sort()
        index = type(self)(postings, np.r_[self.sizes, sizes], [*self.ids, *map(str, ids[new])], duplicates)
        return index, pd.Index(duplicates.keys).get_indexer(pd.Index(hashes))

    def tokens(self, rows: Ints) -> tuple[Hashes, Ints]:
        """The tokens and the sizes of the indexed graphs at `rows`, which ascend, as a query for `nearest`."""
        is_wanted = np.zeros(len(self), dtype=bool)
        is_wanted[rows] = True
        blocks = [block[is_wanted[(block & OWNER).view(np.int64)]] for block in self._posting_blocks()]
        postings = np.concatenate(blocks)
        return postings[np.argsort(postings & OWNER, kind="stable")], self.sizes[rows]

    def frequencies(self, colours: Hashes) -> Ints:
        """How many graphs have each colour."""
        starts, stops = self._posting_ranges(colours)
        return stops - starts

    def similarities(self, tokens: Hashes, sizes: Ints) -> Floats:
        """(queries, indexed graphs): the min-max kernel. Tokens never seen count in its denominator."""
        return self.nearest(tokens, sizes, 0)[1]

    def most_similar(self, shapes: Shapes) -> tuple[Ints, Floats]:
        """For each of some graphs, the place of the most similar indexed one, and their similarity."""
        nearest, similarities = self.nearest(*query_of(shapes), 1)
        return nearest[:, 0], similarities[:, 0]

    def nearest(self, tokens: Hashes, sizes: Ints, count: int) -> tuple[Ints, Floats]:
        """(queries, count): the most similar graphs, or −1 where there are too few; and their similarities.

        With a count of 0, it gives the similarities to all the graphs, in the index's order.
        """
        common, bits = self._common
        starts, stops = self._posting_ranges(tokens)
        bit_places = np.searchsorted(common, starts)
        is_common = (np.r_[common, -1][bit_places] == starts) & (stops > starts)
        bit_places[~is_common] = -1
        return _compare(starts, stops, bit_places, sizes, self.postings, bits, self._sizes, count)

    def likely_nearest(self, tokens: Hashes, sizes: Ints, count: int, effort: int) -> tuple[Ints, Floats]:
        """As `nearest`, by a quick search that may miss a graph. Each similarity is still exact."""
        distinct, postings = self._by_cosine
        columns = distinct.get_indexer(pd.Index(tokens >> OWNER_BITS))
        columns[columns < 0] = len(distinct)
        queries = Compressed(np.r_[0, np.cumsum(sizes)], columns.astype(np.int32), _unit_values(sizes).repeat(sizes))
        which, distances = postings.nearest(queries, max(SHORTLIST, count), effort)

        # Graphs are sets of tokens, so a cosine tells how many two of them share.
        other_sizes = self.sizes[which]
        shared = np.rint((1 - distances) * np.sqrt(sizes[:, None] * other_sizes))
        unions = sizes[:, None] + other_sizes - shared
        similarities = np.divide(shared, unions, out=np.ones(which.shape), where=unions > 0)
        similarities[which < 0] = -1
        best = np.argsort(-similarities, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(which, best, axis=1), np.take_along_axis(similarities, best, axis=1)

    @cached_property
    def _by_cosine(self) -> tuple["pd.Index[int]", Postings]:
        """The distinct tokens; and the graphs as unit rows, with a column for each and one for those never seen."""
        tokens = self.postings >> OWNER_BITS
        firsts = np.flatnonzero(np.r_[True, tokens[1:] != tokens[:-1]][: len(tokens)])
        owners = (self.postings & OWNER).astype(np.int32)
        columns = Compressed(np.r_[firsts, len(tokens), len(tokens)], owners, _unit_values(self.sizes)[owners])
        return pd.Index(tokens[firsts]), Postings(columns.transposed(len(self)), len(firsts) + 1, MIN_CANDIDATES)

    def _posting_blocks(self) -> list[Hashes]:
        """The postings in parts, so that temporary arrays stay small."""
        return np.array_split(self.postings, 1 + len(self.postings) // POSTINGS_BLOCK)

    def _posting_ranges(self, tokens: Hashes) -> tuple[Ints, Ints]:
        """Where each token's postings start and stop. The range of a token never seen is empty."""
        return np.searchsorted(self.postings, tokens & ~OWNER), np.searchsorted(self.postings, tokens | OWNER, "right")

    @cached_property
    def _sizes(self) -> NDArray[np.int32]:
        return self.sizes.astype(np.int32)

    @cached_property
    def _common(self) -> tuple[Ints, Hashes]:
        """Where the commonest tokens' postings start, and each graph's bits for them."""
        frequent = _frequent_tokens(self.postings, max(2, len(self) // COMMON_ONE_IN))
        starts, stops = np.array(frequent, np.int64).reshape(-1, 2).T
        chosen = np.sort(np.argsort(starts - stops, kind="stable")[: 64 * WORDS])
        bits = np.zeros((WORDS, len(self)), np.uint64)
        for place, run in enumerate(chosen):
            owners = (self.postings[starts[run] : stops[run]] & OWNER).view(np.int64)
            bits[place // 64, owners] |= np.uint64(1 << place % 64)
        return starts[chosen], np.ascontiguousarray(bits.T)


def query_of(shapes: Shapes) -> tuple[Hashes, Ints]:
    """The graphs' tokens, end to end, and how many each has: the first arguments of `GraphIndex.nearest`."""
    return tokens_of(shapes).ravel(), shapes.sizes * (ROUNDS + 1)


def hashes_of(shapes: Shapes) -> Ints:
    """A number for each graph, which graphs with equal counts of colours share."""
    sizes = shapes.sizes * (ROUNDS + 1)
    hashes = []
    for rows, tokens in _blocks(shapes, np.arange(len(shapes))):
        totals = np.r_[np.uint64(0), np.cumsum(tokens)]
        hashes.append(np.diff(totals[np.r_[0, np.cumsum(sizes[rows])]]))
    return np.concatenate(hashes).view(np.int64)


def _unit_values(sizes: Ints) -> Singles:
    """What each token weighs in a graph with so many, for the graph to have length 1."""
    return np.asarray(1 / np.sqrt(np.maximum(sizes, 1)), np.float32)


def _blocks(shapes: Shapes, chosen: Ints) -> Iterator[tuple[Ints, Hashes]]:
    """The tokens of the `chosen` graphs, a block at a time, each with its positions among the chosen."""
    for start in range(0, len(chosen), BLOCK):
        rows = np.arange(start, min(start + BLOCK, len(chosen)))
        yield rows, tokens_of(shapes.take(chosen[rows])).ravel()


@kernel
def _frequent_tokens(postings: Hashes, least: int) -> list[tuple[int, int]]:
    """The start and the stop of the postings of each token that `least` graphs or more have."""
    ranges = [(0, 0)][:0]  # empty, but typed
    start = 0
    for at in range(1, len(postings) + 1):
        if at == len(postings) or postings[at] ^ postings[start] > OWNER:
            if at - start >= least:
                ranges.append((start, at))
            start = at
    return ranges


@intrinsic  # type: ignore[untyped-decorator]
def _popcount_instruction(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_popcount = np.bitwise_count if config.DISABLE_JIT else _popcount_instruction


@kernel
def _compare(
    starts: Ints, stops: Ints, bit_places: Ints, sizes: Ints,
    postings: Hashes, bits: Hashes, indexed_sizes: NDArray[np.int32], count: int,
) -> tuple[Ints, Floats]:  # fmt: skip
    """The loop of `GraphIndex.nearest`. Shared rare tokens are counted by postings, and common ones by popcount.

    Each token of the queries has the postings `starts:stops`, and a place among the `bits`, or −1 if it is rare.
    """
    nearest = np.full((len(sizes), count), -1)
    similarities = np.full((len(sizes), count or len(bits)), -1.0)
    shared_rare = np.zeros(len(bits), np.int32)
    first = 0
    for row, size in enumerate(sizes):
        query_bits = np.zeros(WORDS, np.uint64)
        for token in range(first, first + size):
            if bit_places[token] >= 0:
                query_bits[bit_places[token] // 64] |= np.uint64(1) << np.uint64(bit_places[token] % 64)
            else:
                for at in range(starts[token], stops[token]):
                    shared_rare[postings[at] & OWNER] += 1
        first += size

        best = similarities[row]
        chosen = nearest[row]
        cutoff = -1.0
        for other in range(len(bits)):
            shared = np.int64(shared_rare[other])
            shared_rare[other] = 0  # for the next query
            for word in range(WORDS):
                shared += np.int64(_popcount(query_bits[word] & bits[other, word]))
            union = size + indexed_sizes[other] - shared
            if not count:
                best[other] = shared / union if union else 1.0
            elif shared > cutoff * union or not union:
                _insert(shared / union if union else 1.0, other, best, chosen)
                cutoff = best[count - 1]
    return nearest, similarities


@inlined
def _insert(similarity: float, graph: int, best: Floats, chosen: Ints) -> None:
    """Put a graph in its place among the `chosen`, whose similarities `best` descend, and drop the last."""
    place = len(best) - 1
    while place > 0 and best[place - 1] < similarity:
        best[place] = best[place - 1]
        chosen[place] = chosen[place - 1]
        place -= 1
    best[place] = similarity
    chosen[place] = graph
