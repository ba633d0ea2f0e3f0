"""Write every row of a result, as CSV, JSON Lines or Parquet."""

import sys
from pathlib import Path

import msgspec
import pandas as pd

from amiss.errors import AmissError
from amiss.io.files import PathLike, check_writable, replacing

STANDARD_OUTPUT = "-"
FORMULA = r"^(?=\s*[=+\-@]|[\t\r])(?![+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$)"


def check_destination(path: PathLike) -> None:
    """Refuse a destination before the work that would fill it."""
    if path == STANDARD_OUTPUT:
        return
    if Path(path).suffix.lower() not in (".csv", ".jsonl", ".parquet"):
        raise AmissError(f"cannot tell the format of {path}; end its name with .csv, .jsonl or .parquet")
    check_writable(path)


def write(result: pd.DataFrame, path: PathLike) -> None:
    if path == STANDARD_OUTPUT:
        _as_text(result).to_csv(sys.stdout.buffer, index=False)
        return
    with replacing(path) as handle:
        match Path(path).suffix.lower():
            case ".parquet":
                result.to_parquet(handle, index=False)
            case ".jsonl":
                handle.write(_json_lines(result))
            case _:
                _as_text(result).to_csv(handle, index=False)


def _json_lines(result: pd.DataFrame) -> bytes:
    """Not `to_json`, which rounds a small p-value to 0."""
    records = result.astype(object).where(result.notna(), None).to_dict("records")
    return msgspec.json.Encoder(enc_hook=_plain).encode_lines(records)


def _plain(cell: object) -> str:
    return cell.isoformat() if isinstance(cell, pd.Timestamp) else str(cell)


def _as_text(result: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers stay numbers."""

    def guarded(texts: pd.Series) -> pd.Series:
        return texts.astype(object).replace(FORMULA, "'", regex=True)

    columns = {
        name: guarded(column) if column.dtype.kind in "OU" else column for name, column in result.items()
    }
    return pd.DataFrame(columns).set_axis(guarded(pd.Series(result.columns)), axis=1)
