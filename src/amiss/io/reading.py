"""The one way in: a path, a frame, an array or a list becomes a `Table`."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from amiss.errors import AmissError
from amiss.io.files import unreadable
from amiss.io.table import Table

IN_MEMORY = "the data"


def read(source: Any, verbatim: Collection[str] = ()) -> Table:
    """Read any input. A file's `verbatim` columns stay as they were written: `007` does not become 7."""
    if isinstance(source, Table):
        return source
    table = _read_file(source, verbatim) if isinstance(source, str | os.PathLike) else _from_memory(source)
    if not len(table):
        raise AmissError(f"{table.name} has no rows; check the export that made it")
    return table


def _read_file(path: Any, verbatim: Collection[str]) -> Table:
    try:
        with Path(path).expanduser().open("rb") as handle:
            start = handle.read(4)
            handle.seek(0)
            if start == b"PAR1":
                return from_frame(pd.read_parquet(handle), str(path), keep_index=False)
            frame = pd.read_csv(
                handle,
                compression="gzip" if start[:2] == b"\x1f\x8b" else None,
                dtype=dict.fromkeys(verbatim, str),
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, EOFError) as error:
        raise AmissError(f"cannot read {path} as a table: {str(error).strip()}") from error
    return Table(frame, str(path), lines=np.arange(len(frame)) + 2)


def _from_memory(source: Any) -> Table:
    if isinstance(source, pd.Series | pd.DataFrame):
        return from_frame(pd.DataFrame(source), IN_MEMORY)
    if hasattr(source, "to_pandas"):  # polars and Arrow
        return from_frame(pd.DataFrame(source.to_pandas()), IN_MEMORY, keep_index=False)
    if isinstance(source, np.ndarray) and source.ndim not in (1, 2):
        raise AmissError(f"the array has {source.ndim} dimensions; pass one of shape (rows, columns)")
    if not isinstance(source, np.ndarray | list | tuple | Mapping):
        raise AmissError(f"cannot read a {type(source).__name__}; pass a path, a frame, an array or a list")
    try:
        return from_frame(pd.DataFrame(source, copy=False), IN_MEMORY, keep_index=False)
    except (ValueError, TypeError) as error:
        raise AmissError(f"cannot make a table of the data: {error}") from error


def from_frame(frame: pd.DataFrame, name: str, keep_index: bool = True) -> Table:
    """Wrap a frame without changing it. Named levels of its index, and a DatetimeIndex, become columns."""
    named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    names = [str(column) if named else f"x{column}" for column in frame.columns]
    if len(set(names)) < len(names):
        twice = next(column for column in names if names.count(column) > 1)
        raise AmissError(f"{name} has two columns named {twice!r}; rename one")
    plain = frame.set_axis(names, axis=1).reset_index(drop=True)
    for level in range(frame.index.nlevels):
        values = frame.index.get_level_values(level)
        is_time = isinstance(values, pd.DatetimeIndex | pd.PeriodIndex)
        title = "time" if values.name is None else str(values.name)
        if is_time and title in plain and not pd.api.types.is_datetime64_any_dtype(plain[title]):
            title = f"index_{title}"
        if (
            is_time or (values.name is not None and not pd.api.types.is_integer_dtype(values))
        ) and title not in plain:
            plain = pd.concat([plain, pd.DataFrame({title: values})], axis=1)
    return Table(plain, name, named, frame.index if keep_index else None)
