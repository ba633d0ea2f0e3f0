"""What the user, and a model, can say about how an input is written."""

import codecs
from dataclasses import dataclass
from typing import Literal, TypedDict

from amiss.core.storage.records import Record
from amiss.errors import AmissError

DateOrder = Literal["dmy", "mdy", "ymd"]
Quirk = Literal["words after the clock", "long names in the date", "a boxed level"]

Content = Literal["series", "table", "lines", "log", "graphs"]
"""What a reader should expect. Only "series" may be pivoted from long form. Lines and logs may also come as a table."""


class ReadKeywords(TypedDict, total=False):
    """Keywords that every reading function takes. Each settles what a file leaves ambiguous."""

    encoding: str
    delimiter: str
    header: bool
    decimal: str
    day_first: bool
    year_first: bool
    sheet: str


class Form(Record):
    """How a program writes its events."""

    record: Literal["", "JSON", "logfmt", "a time", "a clock", "a level"] = ""  # what each event begins with
    message: str | None = None  # the key of a JSON record's message
    time: str | None = None  # the key of a JSON record's time
    place: int = 0  # how many words stand before a line's time
    order: int = 2  # of day, month and year: a position in `logs.stamps.ORDERS`
    is_order_doubtful: bool = False  # another order fitted training's dates as well
    quirks: tuple[Quirk, ...] = ()  # what `logs.prefixes` must rewrite in each line

    @property
    def is_marked(self) -> bool:
        """Whether the start of an event can be told from a line that continues one."""
        return bool(self.record)


class Layers(Record):
    """How a log is written. A field that is None is detected anew in each input."""

    envelopes: tuple[str, ...] | None = None  # the outermost first, by their names in `logs.envelopes`
    form: Form | None = None
    encoding: str | None = None
    level_names: tuple[str, ...] | None = None  # of the fields that may hold the level, if not all the usual ones

    def describe(self) -> str:
        record = self.form.record if self.form else ""
        inner = {"": "a message", "JSON": "a record in JSON", "logfmt": "a record in logfmt"}
        return ", then ".join([*(self.envelopes or ()), inner.get(record, f"a message after {record}")])


@dataclass(frozen=True)
class ReadOptions:
    """The user's `ReadKeywords`, and what a model or the user's choice of columns tells. None leaves it to the file."""

    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    decimal: str | None = None
    day_first: bool | None = None
    year_first: bool | None = None
    sheet: str | None = None

    content: Content | None = None
    may_be_log: bool = True  # where the content is not known
    verbatim: tuple[str, ...] = ()  # columns that stay as they were written: `007` does not become 7
    columns: tuple[str, ...] = ()  # other names that should be there
    layers: Layers | None = None  # of the model's log, whose message and time are then the `columns`
    fitted_decimal: str | None = None  # training's mark, for numbers that cannot tell

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise AmissError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise AmissError(f"the delimiter must be one plain character, not {self.delimiter!r}")
        if self.year_first and self.day_first:
            raise AmissError("a date cannot have both the day and the year first; give one of the two")
        try:
            codecs.decode(b"", self.encoding or "utf-8").encode()
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise AmissError(f"unknown encoding {self.encoding!r}; give a name such as utf-8 or cp1252") from error

    @property
    def wants_lines(self) -> bool:
        return self.content in ("lines", "log")

    @property
    def is_log(self) -> bool:
        """Whether the input is known to be a log, whatever its lines look like."""
        return self.content == "log"

    @property
    def reads_logs(self) -> bool:
        """Whether lines that look like a log are read as one."""
        return self.is_log or (self.content is None and self.may_be_log)

    @property
    def date_order(self) -> DateOrder | None:
        if self.year_first:
            return "ymd"
        if self.day_first is None:
            return None
        return "dmy" if self.day_first else "mdy"
