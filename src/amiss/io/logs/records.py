"""Lines of JSON, whose fields come and go."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from amiss.core import json_text
from amiss.io import frames
from amiss.io.values import cells

Fields = dict[str, Any]

# The usual keys, in lower case and the likeliest first.
MESSAGES = "message", "msg", "log", "event", "body", "@m", "@mt", "@message", "short_message", "textpayload"
TIMES = (
    *("time", "ts", "timestamp", "@timestamp", "t", "@t", "t.$date", "datetime", "date", "asctime"),
    *("timeunixnano", "time_unix_nano", "timemillis"),
)
MAX_COLUMNS = 64  # fields that get a column each. Some programs use ids as keys, which never end.
RARE_FIELDS = "rarer fields"  # a column for those beyond the commonest, as lines of `key=value`


def decoded(texts: Sequence[str]) -> list[Fields | None]:
    """Decode each line that is a record, and give None for the others. Nested ones give keys such as `http.status`."""
    records = [(json_text.decode_record(text) or None) if text[:1] == "{" else None for text in texts]
    record_count = len(records) - records.count(None)
    may_be_nested = "".join(texts).count("{") > record_count
    if may_be_nested:
        for row, record in enumerate(records):
            if record and dict in map(type, record.values()):
                records[row] = frames.flat_record(record)
    return records


def key_among(keys: Iterable[str], wanted: Iterable[str]) -> str | None:
    """Find the first of the `wanted` keys, and return it in the case in which `keys` has it."""
    spellings = {key.lower(): key for key in keys}
    return next((spellings[key.lower()] for key in wanted if key.lower() in spellings), None)


def columns_of(records: Sequence[Fields | None]) -> dict[str, list[Any]]:
    """Make a column of each common key, without lists. The others share one, so ids as keys cost linear time."""
    whole = [record or {} for record in records]
    keys = dict.fromkeys(chain.from_iterable(whole))
    rare = set()
    if len(keys) > MAX_COLUMNS:
        rare = {key for key, _ in Counter(chain.from_iterable(whole)).most_common()[MAX_COLUMNS:]}
    columns = {key: [record.get(key) for record in whole] for key in keys if key not in rare}
    for key, values in columns.items():
        if list in map(type, values):
            columns[key] = [None if isinstance(value, list) else value for value in values]
    if rare:
        columns[RARE_FIELDS] = ["\n".join(_pairs(record, rare)) for record in whole]
    return columns


def _pairs(record: Fields, keys: set[str]) -> Iterable[str]:
    for key, value in record.items():
        if key in keys and not isinstance(value, list):
            word = cells.spelling(value)
            if word:
                yield f"{key}={word}".replace("\n", " ")
