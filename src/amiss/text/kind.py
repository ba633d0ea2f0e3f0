"""The kind `text`: an item is a message or a log line."""

import numpy as np
import pandas as pd

from amiss.core.arrays import Ints, Objects
from amiss.core.formatting import listing
from amiss.detector import Items
from amiss.drift.traits import Points, Traits
from amiss.errors import AmissError
from amiss.io.table import Table, plain_name
from amiss.io.values import cells, times
from amiss.schema.columns import Candidates
from amiss.schema.kinds import Kind
from amiss.schema.schema import Schema
from amiss.text import embedding
from amiss.text.corpus import Texts
from amiss.text.masking import template

LOG_NUMBERS = 3  # beside a message, such as a status and a duration: more make a table of metrics
MAX_BURST_SHARE = 0.25  # of a file that one burst may span, and that all bursts together may fill
BURST_CHANCE = 0.01  # repeats are a burst if chance would put them so close less often than this
FIRST_LOOK = 200  # rows that usually show that a column varies, without a pass over all


class TextKind(Kind):
    """Recognises a column of free text, and turns it into `Texts`."""

    name = "text"
    noun = "text"
    content = "lines"

    def recognises(self, columns: Candidates) -> bool:
        """Whether these are a log's records, or phrases beside no numbers that vary, or words alone."""
        frame = columns.table.frame
        if _messages(columns) and len(columns.numeric) <= LOG_NUMBERS and not columns.chosen:
            return True
        if any(cells.is_free_text(frame[name]) for name in columns.prose):
            return not any(_varies(frame[name]) for name in columns.numeric)
        return bool(columns.prose) and not columns.numeric

    def choose_columns(self, columns: Candidates) -> Schema:
        used = _messages(columns) or columns.prose or columns.usable
        if len(used) != 1:
            problem = f"has several columns that may hold the text ({listing(used)})"
            raise AmissError(f"{columns.table.name} {problem}; name one with --columns")
        return columns.using_features(used, columns.ids, "not the text")

    def fit_columns(self, columns: Candidates, schema: Schema) -> Schema:
        name = columns.choices.embed
        return schema if name is None else schema.replace(embed=embedding.identify(str(name)))

    def find_columns(self, table: Table, schema: Schema) -> tuple[Table, list[str]]:
        """Texts may come as bare lines at one time, and as a table at another."""
        name = schema.columns[0].name
        if (table.named or table.kind == "log") and table.spelling(name):
            return table, [name]
        unknown = schema.unknown_columns(table)
        is_alone = len(unknown) == 1
        candidates = [other for other in unknown if not cells.holds_numbers(table.frame[other])]
        if table.named or not is_alone:
            candidates = [other for other in candidates if _may_be_text(other, table.frame[other], is_alone)]
        if len(candidates) == 1:
            table = table.renamed({candidates[0]: name})
        return table, [name]

    def items(self, table: Table, schema: Schema, times: times.Times | None) -> Texts:
        return Texts(cells.texts(table.frame[schema.columns[0].name]), _embedder(schema))

    def bare_item(self, item: object, schema: Schema) -> tuple[Texts, dict[str, object]] | None:
        if not isinstance(item, str):
            return None
        return Texts(np.array([item.encode(errors="replace").decode()], object), _embedder(schema)), {}

    def traits(self, items: Items) -> Traits:
        return Traits.of(Points.of_texts(self.texts(items)))

    def originals(self, items: Items) -> Ints:
        """The repeats in a burst of one message go with its first. A file that is mostly bursts is just sorted."""
        codes, distinct = pd.factorize(self.texts(items))
        template_codes, _ = pd.factorize(np.array([template(text) for text in distinct], dtype=object))
        rows = pd.Series(np.arange(len(items)))
        repeats = rows.groupby(template_codes[codes])
        first, last, count = (repeats.transform(how) for how in ("min", "max", "size"))
        share = (last - first + 1) / len(items)
        chance = count * share ** (count - 1)  # that so many rows would lie so close together
        is_burst = (share <= MAX_BURST_SHARE) & (chance < BURST_CHANCE)
        if is_burst.mean() > MAX_BURST_SHARE:
            return np.asarray(rows)
        return np.asarray(rows.mask(is_burst, first))

    def texts(self, items: Items) -> Objects:
        assert isinstance(items, Texts)
        return items.texts

    def message_of(self, text: str) -> str:
        return template(text)


def _embedder(schema: Schema) -> embedding.Embedder | None:
    return None if schema.embed is None else embedding.load(schema.embed)


def _messages(columns: Candidates) -> list[str]:
    """The columns of free text that are named as a log's message is."""
    named = [name for name in columns.prose if plain_name(name) in ("message", "msg")]
    return [name for name in named if cells.is_free_text(columns.table.frame[name])]


def _varies(column: pd.Series) -> bool:
    return bool(cells.hashable(column[:FIRST_LOOK]).nunique() > 1 or cells.hashable(column).nunique() > 1)


def _may_be_text(name: str, column: pd.Series, is_alone: bool) -> bool:
    """Times and amounts are never the text. Among other new columns, it must hold phrases."""
    if times.is_time(name, column) or times.is_meant_as_time(name, column) or cells.is_numeric(column):
        return False
    return cells.is_free_text(column) or (is_alone and not cells.is_nested(column))
