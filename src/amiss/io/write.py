"""Write every row of a result, as CSV, JSON Lines or Parquet."""

import csv
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import pandas as pd
import pyarrow as pa

from amiss._utils import limits
from amiss._utils.formatting import harmless
from amiss.errors import AmissError
from amiss.storage import atomic
from amiss.storage.atomic import PathLike

STANDARD_OUTPUT = "-"
CHECK_COLUMNS = ("amiss", "cause", "reason", "score", "p_value", "alarm", "shifted", "incident")
CHANGE_COLUMNS = ("change", "channel", "before", "after", "strength")
FORMULA = r"^(?=\s*[=+\-@]|[\t\r])(?![+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$)"


def format_of(path: PathLike) -> str:
    if (suffix := ".csv" if path == STANDARD_OUTPUT else Path(path).suffix.lower()) not in WRITERS:
        raise AmissError(f"cannot tell the format of {path}; end its name with .csv, .jsonl or .parquet")
    return suffix


def check_destination(path: PathLike, in_use: Iterable[PathLike] = ()) -> None:
    """Refuse a destination before the work that would fill it."""
    format_of(path)
    if path != STANDARD_OUTPUT:
        atomic.check_destination(path, RESULT, in_use)


def _columns_of(path: Path) -> list[str]:
    """Of a file that may be a result; none if it is plainly not."""
    try:
        with path.open("rb") as file:
            if file.read(4) == b"PAR1":
                return list(import_module("pyarrow.parquet").read_schema(path).names)
            file.seek(0)
            line = file.readline(limits.LINE_BYTES).decode()
            return list(msgspec.json.decode(line)) if line.startswith("{") else next(csv.reader([line]))
    except (ValueError, OSError, csv.Error, msgspec.DecodeError):
        return []


def _is_result(path: Path) -> bool:
    """Whether a file has the columns of a check or of `changes`, and no others behind them but an item's own."""
    names = _columns_of(path)
    endings = tuple(names[-len(CHECK_COLUMNS) :]), tuple(names[-len(CHECK_COLUMNS) - 1 : -1])
    return names[:1] == ["row"] and (CHECK_COLUMNS in endings or tuple(names[-len(CHANGE_COLUMNS) :]) == CHANGE_COLUMNS)


RESULT = atomic.FileType("result", _is_result)


@contextmanager
def writing(path: PathLike) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yields a function that takes the result piece by piece. The file appears when the block ends well."""
    with ExitStack() as stack:
        handle = sys.stdout.buffer if path == STANDARD_OUTPUT else stack.enter_context(atomic.replacing(path, RESULT))
        old = _columns_of(file) if (file := Path(path).expanduser()).is_file() and path != STANDARD_OUTPUT else []
        take = WRITERS[format_of(path)](handle, stack)

        def take_unless_annotated(result: pd.DataFrame) -> None:
            """An earlier result with a column more than this one has may hold someone's notes."""
            if set(result) < set(old) and (added := [name for name in old if name not in {*result, "outside"}]):
                way_out = "choose another name, or delete it first"
                raise AmissError(f"{path} has a column {added[0]!r} that the new result lacks; {way_out}")
            take(result)

        yield take_unless_annotated


def write(result: pd.DataFrame, path: PathLike) -> None:
    with writing(path) as take:
        take(result)


def _csv(handle: BinaryIO, _: ExitStack) -> Callable[[pd.DataFrame], None]:
    is_first = True

    def take(result: pd.DataFrame) -> None:
        nonlocal is_first
        shown = _with_texts(result, _harmless) if handle.isatty() else result
        shown = _with_texts(shown, _without_formulas)
        text = shown.to_csv(index=False, header=is_first, lineterminator="\n")
        if "\r" in text:  # the csv module quotes only the line ending that it writes itself
            text = shown.to_csv(index=False, header=is_first, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        handle.write(text.encode())
        is_first = False

    return take


def _json_lines(handle: BinaryIO, _: ExitStack) -> Callable[[pd.DataFrame], None]:
    """Not `to_json`, which rounds a small p-value to 0."""
    encoder = msgspec.json.Encoder(
        enc_hook=lambda cell: cell.isoformat() if isinstance(cell, pd.Timestamp) else str(cell)
    )

    def take(result: pd.DataFrame) -> None:
        handle.write(encoder.encode_lines(result.astype(object).where(result.notna(), None).to_dict("records")))

    return take


def _parquet(handle: BinaryIO, stack: ExitStack) -> Callable[[pd.DataFrame], None]:
    import pyarrow.parquet

    writer: Any = None

    def take(result: pd.DataFrame) -> None:
        nonlocal writer
        mixed = {name: "str" for name, column in result.items() if column.dtype == object}
        table = pa.Table.from_pandas(result.astype(mixed), preserve_index=False, nthreads=1)
        writer = writer or stack.enter_context(pyarrow.parquet.ParquetWriter(handle, table.schema))
        try:
            writer.write_table(table.cast(writer.schema))
        except (ValueError, pa.ArrowNotImplementedError) as error:
            raise AmissError(f"a column changes its type along the input ({error}); write CSV instead") from error

    return take


WRITERS = {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}


def _with_texts(result: pd.DataFrame, change: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    """The frame with its names and its columns of text changed."""
    columns = {name: change(column) if column.dtype.kind in "OU" else column for name, column in result.items()}
    return pd.DataFrame(columns).set_axis(change(pd.Series(result.columns)), axis=1)


def _without_formulas(texts: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers stay numbers."""
    return texts.astype(object).replace(FORMULA, "'", regex=True)


def _harmless(texts: pd.Series) -> pd.Series:
    return texts.astype(object).map(lambda cell: harmless(cell) if isinstance(cell, str) else cell)
