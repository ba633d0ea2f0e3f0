"""Write every row of a result, as CSV, JSON Lines or Parquet."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import pandas as pd
import pyarrow as pa

from amiss.errors import AmissError
from amiss.io.files import PathLike, check_writable, replacing

STANDARD_OUTPUT = "-"
FORMULA = r"^(?=\s*[=+\-@]|[\t\r])(?![+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$)"


def format_of(path: PathLike) -> str:
    if (suffix := ".csv" if path == STANDARD_OUTPUT else Path(path).suffix.lower()) not in WRITERS:
        raise AmissError(f"cannot tell the format of {path}; end its name with .csv, .jsonl or .parquet")
    return suffix


def check_destination(path: PathLike) -> None:
    """Refuse a destination before the work that would fill it."""
    format_of(path)
    if path != STANDARD_OUTPUT:
        check_writable(path)


@contextmanager
def writing(path: PathLike) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yields a function that takes the result piece by piece. The file appears when the block ends well."""
    with ExitStack() as stack:
        handle = sys.stdout.buffer if path == STANDARD_OUTPUT else stack.enter_context(replacing(path))
        yield WRITERS[format_of(path)](handle, stack)


def write(result: pd.DataFrame, path: PathLike) -> None:
    with writing(path) as take:
        take(result)


def _csv(handle: BinaryIO, _: ExitStack) -> Callable[[pd.DataFrame], None]:
    is_first = True

    def take(result: pd.DataFrame) -> None:
        nonlocal is_first
        _as_text(result).to_csv(handle, index=False, header=is_first)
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


def _as_text(result: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers stay numbers."""

    def guarded(texts: pd.Series) -> pd.Series:
        return texts.astype(object).replace(FORMULA, "'", regex=True)

    columns = {name: guarded(column) if column.dtype.kind in "OU" else column for name, column in result.items()}
    return pd.DataFrame(columns).set_axis(guarded(pd.Series(result.columns)), axis=1)
