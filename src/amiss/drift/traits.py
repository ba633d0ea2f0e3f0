"""What a kind says of its items, so that batches of them can be compared whatever the method."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints, Objects, Singles, owners_of
from amiss.core.formatting import shortened
from amiss.items.rows import Column

WIDTH = 512  # Words, and the columns of a sparse matrix, are hashed into so many axes.
WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|\b[^\W\d_]+\b")  # A script without spaces goes by pairs.
LONGEST = 20_000  # Only so many characters of a text are read, which bounds the time.
LONGEST_QUOTE = 60  # A reason quotes so many characters.


class Points(NamedTuple):
    """The items as directions, among which clusters are found."""

    matrix: Singles  # (items, axes)
    example: Callable[[int], str] | None = None  # shows an item. By default its row does.
    axes: Mapping[int, str] = {}  # for an axis, a phrase for the items that lie high on it
    needs_scaling: bool = False  # its axes have units of their own
    column: str = ""  # of a table, if the items are its cells
    words: Callable[[int, int], str] | None = None  # a phrase for what puts an item on an axis

    @classmethod
    def of_sparse(cls, values: Any, keys: Any, starts: Any) -> "Points":
        """Make points from the three arrays of a CSR matrix. Its columns are folded into `WIDTH` axes."""
        items = len(starts) - 1
        cells = owners_of(starts) * WIDTH + (keys % WIDTH).astype(np.int64)
        matrix = np.bincount(cells, values, items * WIDTH).reshape(-1, WIDTH)
        return cls(matrix.astype(np.float32))

    @classmethod
    def of_texts(cls, texts: Objects, column: str = "") -> "Points":
        """Each text as the set of its words. Those with digits are mostly ids, and are left out."""
        words = [set(WORD.findall(text[:LONGEST].casefold())) for text in texts]
        counts = Counter(word for of_text in words for word in of_text)
        axis = {word: zlib.crc32(word.encode()) % WIDTH for word in counts}
        keys = np.array([axis[word] for of_text in words for word in of_text], np.int64)
        starts = np.cumsum([0, *map(len, words)])
        within = f" in {column}" if column else ""

        def example(row: int) -> str:
            text = " ".join(texts[row].split())
            return f'"{shortened(text, LONGEST_QUOTE)}"{within}'

        def word_on_axis(row: int, place: int) -> str:
            word = min(word for word in words[row] if axis[word] == place)
            return f'"{word[:LONGEST_QUOTE]}"{within}'

        rising = sorted(counts, key=lambda word: (counts[word], word))  # so the commonest word names its axis
        axes = {axis[word]: f'with "{word[:LONGEST_QUOTE]}"{within}' for word in rising}
        matrix = cls.of_sparse(np.ones(len(keys)), keys, starts).matrix.clip(max=1)
        return cls(matrix, example, axes, column=column, words=word_on_axis)


class Traits(NamedTuple):
    """A batch's items as directions, numbers and categories. A kind may give any of the three."""

    spaces: Sequence[Points]
    amounts: Floats  # (items, numeric)
    codes: Ints  # (items, categories)
    numeric: Sequence[Column] = ()
    categories: Sequence[Column] = ()

    @classmethod
    def of(cls, points: Points, **amounts: Any) -> "Traits":
        """Make the traits of items with one space and no categories. Each keyword gives a number for each item."""
        count = len(points.matrix)
        values = np.column_stack([np.empty((count, 0)), *amounts.values()])
        return cls([points], values, np.empty((count, 0), np.int64), [Column(name) for name in amounts])
