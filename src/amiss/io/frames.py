"""Make a `Table` of a frame, an array, a sparse matrix or a list, without changing it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from amiss.errors import AmissError
from amiss.io.formats import graphs
from amiss.io.table import Table
from amiss.io.values import cells, integers

IN_MEMORY = "the data"  # what messages call an input that is no file
TEXT = "text"  # the name of the column that a list of strings becomes


def from_memory(source: Any, name: str = IN_MEMORY) -> Table:
    """Convert any supported object. The frames of polars and Arrow are recognised without importing them."""
    if graphs.are_graphs([source]):
        return graphs.from_objects([source], name)
    if isinstance(source, pd.Series | pd.DataFrame):
        return from_frame(pd.DataFrame(source), name)
    if hasattr(source, "collect_schema") and hasattr(source, "collect"):  # a lazy polars frame
        source = source.collect()
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "to_pandas"):  # polars and Arrow
        return from_frame(integers.frame_of_arrow(source), name, keep_index=False)
    if hasattr(source, "to_pandas"):
        return from_frame(pd.DataFrame(source.to_pandas()), name, keep_index=False)
    if hasattr(source, "tocsr"):
        matrix = source.reshape(1, -1).tocsr() if source.ndim == 1 else source.tocsr()
        return Table(pd.DataFrame(index=range(matrix.shape[0])), name, named=False, matrix=matrix)
    if hasattr(source, "__array__"):
        array = np.ma.filled(source.astype(float), np.nan) if np.ma.isMA(source) else np.asarray(source)
        return _from_array(array, name)
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise AmissError(f"cannot read a {type(source).__name__}; pass a path, a frame, an array or a list")
    return _from_collection(source, name)


def _from_collection(source: Iterable[Any], name: str) -> Table:
    """Convert a record, a dict of columns, or a sequence of graphs, rows, texts or records."""
    if isinstance(source, Mapping):
        is_one_record = bool(source) and not any(map(pd.api.types.is_list_like, source.values()))
        if is_one_record:
            source = [dict(source)]
    else:
        source = list(source)
        if graphs.are_graphs(source):
            return graphs.from_objects(source, name)
        if source and all(isinstance(item, list | tuple | np.ndarray) for item in source):
            return _from_lists(source, name)
        if any(isinstance(item, str) for item in source):
            return from_texts(source, name)
    try:
        return from_frame(integers.frame_of_objects(source), name, keep_index=False)
    except (ValueError, TypeError) as error:
        raise AmissError(f"cannot make a table of {name}: {error}") from error


def from_texts(texts: Iterable[Any], name: str) -> Table:
    return Table(pd.DataFrame({TEXT: pd.Series(list(texts), dtype=object)}), name, named=False)


def from_frame(frame: pd.DataFrame, name: str, keep_index: bool = True) -> Table:
    """Make a table with strings for column names, in which a column of dicts becomes one column for each key.

    An index level becomes a column too, if it holds times, or has a name and does not hold integers.
    """
    named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    names = pd.Index([str(column) if named else f"x{column}" for column in frame.columns], dtype=object)
    if names.has_duplicates:
        raise AmissError(f"{name} has two columns named {names[names.duplicated()][0]!r}; rename one")
    plain = _flattened(frame.set_axis(names, axis=1).reset_index(drop=True))
    for level in range(frame.index.nlevels):
        values = frame.index.get_level_values(level)
        is_time = isinstance(values, pd.DatetimeIndex | pd.PeriodIndex)
        title = "time" if values.name is None else str(values.name)
        if is_time and title in plain and plain[title].dtype.kind != "M":
            title = f"index_{title}"
        is_named_key = values.name is not None and values.dtype.kind not in "iu"
        if (is_time or is_named_key) and title not in plain:
            plain = pd.concat([plain, pd.DataFrame({title: values})], axis=1)
            named = True
    return Table(plain, name, named, frame.index if keep_index else None)


def flat_record(record: dict[Any, Any]) -> dict[Any, Any]:
    """Flatten nested dicts into keys such as `disk.used`, which follow the top-level keys."""
    flat = {key: cell for key, cell in record.items() if not isinstance(cell, dict)}
    for key, cell in record.items():
        if isinstance(cell, dict):
            flat |= {f"{key}.{field}": value for field, value in flat_record(cell).items()}
    return flat


def _flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """Spread each column of dicts over several: `disk` gives `disk.used` and `disk.free`."""
    for name in [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]:
        if cells.is_nested(frame[name]) and all(isinstance(cell, dict) for cell in frame[name].dropna()):
            records = [flat_record(cell) if isinstance(cell, dict) else {} for cell in frame[name]]
            fields = integers.frame_of_objects(records).add_prefix(f"{name}.")
            if not fields.columns.isin(frame.columns).any():
                frame = pd.concat([frame.drop(columns=name), fields], axis=1)
    return frame


def _from_array(array: np.ndarray, name: str) -> Table:
    """Convert an array of shape (rows,) or (rows, columns). A numeric matrix is also kept as it is, without a copy."""
    if array.ndim not in (1, 2) or array.dtype.kind == "c":
        hint = ', or kind="graphs" for adjacency matrices' if array.ndim == 3 else ""
        raise AmissError(
            f"{name} is an array of {array.dtype} and shape {array.shape}; pass real (rows, columns){hint}"
        )
    if array.ndim == 1 and array.dtype.kind in "OUT":
        return from_memory(array.tolist(), name)
    if array.dtype.kind == "f" and array.dtype.itemsize == 2:  # pandas can do little with float16
        array = array.astype(np.float32)
    table = from_frame(pd.DataFrame(array, copy=False).infer_objects(), name, keep_index=False)
    return replace(table, matrix=array) if array.ndim == 2 and array.dtype.kind in "iuf" else table


def _from_lists(rows: list[Any], name: str) -> Table:
    """Convert rows that are lists. A ragged one is refused, where pandas would pad it."""
    lengths = np.array([len(row) for row in rows])
    usual = np.bincount(lengths).argmax()
    odd = lengths != usual
    if odd.any():
        row = int(odd.argmax())
        raise AmissError(f"{name}, row {row} has {lengths[row]} values, and most have {usual}; correct or remove it")
    try:
        array = np.array(rows)
    except ValueError as error:
        raise AmissError(f"{name} has a row that holds a list among its values; give flat rows") from error
    return _from_array(array if array.dtype.kind in "iuf" else np.array(rows, dtype=object), name)
