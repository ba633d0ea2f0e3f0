"""Write every row of a result, as CSV, JSON Lines or Parquet."""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from amiss.core import limits
from amiss.core.formatting import harmless
from amiss.core.storage import atomic
from amiss.core.storage.atomic import PathLike
from amiss.errors import AmissError
from amiss.io.paths import PARQUET_MAGIC
from amiss.io.values.amounts import TEXT

STANDARD_OUTPUT = "-"
# The columns that each command writes. They also tell an earlier result, which may be replaced, from any other file.
CHECK_COLUMNS = ("amiss", "cause", "reason", "score", "p_value", "alarm", "shifted", "incident")
OPTIONAL_COLUMNS = ("incident_reason", "incident_severity", "template", "outside")
SUSPECT_COLUMNS = ("score", "suspect", "metric", "before", "during", "onset", "reason")
CHANGE_COLUMNS = ("change", "channel", "before", "after", "strength")
DRIFT_COLUMNS = ("column", "amiss", "p_value", "size", "reason", "gaps_before", "gaps_after")
PAGE_COLUMNS = ("start", "told", "end", "level", "severity", "cause", "reason")
# The start of a cell that a spreadsheet would run. A signed number is harmless.
FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])(?![+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$)")
JSON = msgspec.json.Encoder(enc_hook=lambda cell: cell.isoformat() if isinstance(cell, pd.Timestamp) else str(cell))


def format_of(path: PathLike) -> str:
    """Give the suffix that selects the format. Standard output takes CSV."""
    suffix = ".csv" if path == STANDARD_OUTPUT else Path(path).suffix.lower()
    if suffix not in (".csv", ".jsonl", ".parquet"):
        raise AmissError(f"cannot tell the format of {path}; end its name with .csv, .jsonl or .parquet")
    return suffix


def check_destination(path: PathLike, in_use: Iterable[PathLike] = ()) -> None:
    """Refuse a path that `writing` would refuse, or one of the files `in_use`. Call it before long work."""
    format_of(path)
    if path != STANDARD_OUTPUT:
        atomic.check_destination(path, RESULT, in_use)


def _columns_of(path: Path) -> list[str]:
    """Read the column names of a CSV, JSON Lines or Parquet file. Any other file has none."""
    try:
        with path.open("rb") as file:
            if file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC:
                return list(pq.read_schema(path).names)
            file.seek(0)
            line = file.readline(limits.LINE_BYTES).decode()
            return list(msgspec.json.decode(line)) if line.startswith("{") else next(csv.reader([line]))
    except (ValueError, OSError, csv.Error):
        return []


def _is_result(path: Path) -> bool:
    """Tell whether a file ends in the columns that a command writes. Those of `check` may be followed by one more."""
    names = [name for name in _columns_of(path) if name not in OPTIONAL_COLUMNS]
    if any(_ends_with(names, columns) for columns in (SUSPECT_COLUMNS, DRIFT_COLUMNS, PAGE_COLUMNS)):
        return True
    is_of_check = _ends_with(names, CHECK_COLUMNS) or _ends_with(names[:-1], CHECK_COLUMNS)
    return names[:1] == ["row"] and (is_of_check or _ends_with(names, CHANGE_COLUMNS))


def _ends_with(names: list[str], ending: tuple[str, ...]) -> bool:
    return tuple(names[-len(ending) :]) == ending


RESULT = atomic.FileType("result", _is_result)


@contextmanager
def writing(path: PathLike) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends a chunk of the result. The file appears only if the block succeeds."""
    suffix = format_of(path)
    file = Path(path).expanduser()
    with ExitStack() as stack:
        handle = sys.stdout.buffer if path == STANDARD_OUTPUT else stack.enter_context(atomic.replacing(path, RESULT))
        old = _columns_of(file) if file.is_file() and path != STANDARD_OUTPUT else []
        is_first = True
        parquet = None

        def append(result: pd.DataFrame) -> None:
            nonlocal is_first, parquet
            _refuse_to_lose_notes(path, old, list(result))
            if suffix == ".csv":
                handle.write(_as_csv(result, is_first, handle.isatty()).encode())
            elif suffix == ".jsonl":  # not with `to_json`, which rounds a small p-value to 0
                records = result.astype(object).where(result.notna(), None).to_dict("records")
                handle.write(JSON.encode_lines(records))
            else:
                mixed = {name: TEXT for name, column in result.items() if column.dtype == object}
                table = pa.Table.from_pandas(result.astype(mixed), preserve_index=False, nthreads=1)
                parquet = parquet or stack.enter_context(pq.ParquetWriter(handle, table.schema))
                _append_parquet(parquet, table)
            is_first = False

        yield append


def write(result: pd.DataFrame, path: PathLike) -> None:
    with writing(path) as append:
        append(result)


def _refuse_to_lose_notes(path: PathLike, old: list[str], new: list[str]) -> None:
    """Refuse to replace a result to which someone seems to have added a column.

    That is a column which the new result lacks, and which either stands last or is the only difference.
    """
    is_of_log = "template" in old  # its last column is the event's text
    old = [name for name in old if name not in OPTIONAL_COLUMNS]
    new = [name for name in new if name not in OPTIONAL_COLUMNS]
    lost = [name for name in old if name not in new]
    loses_last = _ends_with(old[:-1], CHECK_COLUMNS) and old[-1] in lost
    if (loses_last and not is_of_log) or set(new) < set(old):
        way_out = "choose another name, or delete it first"
        raise AmissError(f"{path} has a column {lost[-1]!r} that the new result lacks; {way_out}")


def _append_parquet(writer: pq.ParquetWriter, table: pa.Table) -> None:
    try:
        writer.write_table(table.cast(writer.schema))
    except (ValueError, pa.ArrowNotImplementedError) as error:
        raise AmissError(f"a column changes its type along the input ({error}); write CSV instead") from error


def _as_csv(result: pd.DataFrame, header: bool, is_terminal: bool) -> str:
    """Format CSV with an apostrophe before each formula, in names too. For a terminal, control codes are escaped."""

    def escaped(texts: pd.Series) -> pd.Series:
        cells = texts.to_numpy(dtype=object, copy=True)
        for at, cell in enumerate(cells):
            if isinstance(cell, str):
                shown = harmless(cell) if is_terminal else cell
                cells[at] = f"'{shown}" if FORMULA.match(shown) else shown
        return pd.Series(cells, texts.index, dtype=object)

    columns = {name: escaped(column) if column.dtype.kind in "OU" else column for name, column in result.items()}
    safe = pd.DataFrame(columns).set_axis(escaped(pd.Series(result.columns)), axis=1)
    text = safe.to_csv(index=False, header=header, lineterminator="\n")
    if "\r" in text:  # the csv module quotes only the line ending that it writes itself
        return str(safe.to_csv(index=False, header=header, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC))
    return str(text)
