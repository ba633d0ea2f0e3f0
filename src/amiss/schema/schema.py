"""What each column of the input means."""

from collections.abc import Iterator

from amiss import kinds
from amiss._utils.formatting import listing
from amiss.io.options import DateOrder
from amiss.io.values import cells
from amiss.items.rows import Column
from amiss.storage.records import Record
from amiss.text.embedding import EmbeddingModel

Key = tuple[str, ...]
"""What identifies a group: one word for each `by` column."""


class Schema(Record):
    kind: str
    columns: tuple[Column, ...]  # the features; none if they came as a bare matrix
    by: tuple[str, ...]
    time: str | None
    timezone: str
    ordered: bool
    ids: tuple[str, ...]
    label: str | None
    normal_label: str | None
    left_out: dict[str, str]  # column: why
    header: tuple[str, ...]  # every column of the training table, for input that has no names
    dated: bool | None = None  # whether the times are dates, rather than plain numbers
    date_order: DateOrder | None = None  # how training wrote its dates, if not with the whole year first
    width: int = 0  # of vectors
    embed: EmbeddingModel | None = None  # the embedding model for text
    decimal: str | None = None  # how training wrote its numbers, for later ones that cannot tell

    @property
    def noun(self) -> str:
        """What one item is called."""
        return kinds.NOUNS[self.kind]

    def describe(self) -> Iterator[str]:
        """The decisions, a line each."""
        if self.ordered:
            yield f"kind: {self.kind}, a stream in the order of {self.time or 'its ' + self.noun + 's'}"
        else:
            yield f"kind: {self.kind}, each {self.noun} judged alone"
        if self.time is not None:
            order = {"dmy": ", day first", "mdy": ", month first", "ymd": ", year first", None: ""}[self.date_order]
            yield f"time: {self.time}, " + (
                "plain numbers" if self.dated is False else f"in the zone {self.timezone}{order}"
            )
        if self.width:
            yield f"dimensions: {self.width:,}"
        if numbers := [c.name + f" (in {c.unit})" * bool(c.unit) for c in self.columns if c.levels is None]:
            yield f"columns: {listing(numbers, 30)}"
        if categories := [f"{c.name} ({listing(c.levels, 4)})" for c in self.columns if c.levels is not None]:
            yield f"categories: {listing(categories, 12)}"
        if self.embed is not None:
            yield f"embedding model: {self.embed.describe()}"
        if self.ids:
            yield f"ids, carried to the result: {listing(self.ids)}"
        if self.label is not None:
            yield f"label, never a feature: {self.label}"
        if self.left_out:
            yield f"left out: {listing((f'{name} ({why})' for name, why in self.left_out.items()), 12)}"


def key_of(name: Key) -> Key:
    return tuple(map(cells.key, name))


def title_of(name: Key) -> str:
    """A group's name in a sentence."""
    return "/".join(word or "(empty)" for word in name)
