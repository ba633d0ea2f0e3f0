"""What the user, and a model, can say about how an input is written."""

import codecs
from dataclasses import dataclass
from typing import Literal, TypedDict

from amiss.errors import AmissError

DateOrder = Literal["dmy", "mdy", "ymd"]

Content = Literal["series", "table", "lines", "log", "graphs"]
"""What a reader should expect. Series are a table that may come in long form, and lines or a log as a table."""


class ReadKeywords(TypedDict, total=False):
    """Keywords that every reading function takes. Each settles what a file leaves ambiguous."""

    encoding: str
    delimiter: str
    header: bool
    decimal: str
    day_first: bool
    year_first: bool
    sheet: str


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
        return None if self.day_first is None else "dmy" if self.day_first else "mdy"
