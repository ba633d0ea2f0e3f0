"""Build frames whose integers stay exact.

pandas turns integers into floats when one is missing, and a float holds only 15 digits of an id.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

NULLABLE = {
    pa.from_numpy_dtype(np.dtype(name.lower())): pd.api.types.pandas_dtype(name)
    for name in ("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64")
}
EXACT_IN_FLOAT = 2**53  # a float holds every integer below this


def frame_of_arrow(source: Any) -> pd.DataFrame:
    """Convert a table of Arrow or polars. Only an integer column with missing values gets a nullable dtype."""
    frame = pd.DataFrame(source.to_pandas(types_mapper=NULLABLE.get, integer_object_nulls=True, use_threads=False))
    for j, dtype in enumerate(frame.dtypes):
        if dtype in NULLABLE.values() and not frame.iloc[:, j].hasnans:
            frame.isetitem(j, frame.iloc[:, j].to_numpy(dtype.numpy_dtype))
    return frame


def series_of_arrow(column: Any) -> pd.Series:
    return column.to_pandas(types_mapper=NULLABLE.get if column.null_count else None)


def frame_of_objects(data: Any) -> pd.DataFrame:
    """Convert a list of records, or a dict of lists. Integers with missing values get a nullable dtype."""
    frame = pd.DataFrame(data)
    maybe_integers = [name for name, dtype in frame.dtypes.items() if dtype.kind == "f" and frame[name].hasnans]
    if maybe_integers:
        written = pd.DataFrame(data, dtype=object)
        for name in maybe_integers:
            if pd.api.types.infer_dtype(written[name].dropna()) == "integer":
                frame[name] = _nullable_array(written[name])
    return frame


def with_nullable_integers(frame: pd.DataFrame) -> pd.DataFrame:
    """Make every integer column nullable, so that it stays exact when rows with gaps are added."""
    return frame.assign(
        **{name: _nullable_array(column) for name, column in frame.items() if column.dtype.kind in "iu"}
    )


def concatenated(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Like `pd.concat`, which gives floats for signed with unsigned integers, or with an all-missing part."""
    whole = pd.concat(_with_common_dtypes(frames), ignore_index=True)
    for name in [name for name, dtype in whole.dtypes.items() if dtype.kind == "f"]:
        parts = [frame[name] if name in frame else pd.Series(np.nan, frame.index) for frame in frames]
        if any(part.dtype.kind in "iu" for part in parts) and all(map(_is_exact_integers, parts)):
            whole[name] = _nullable_array(pd.concat([part.astype(object) for part in parts]))
    return whole


def _with_common_dtypes(frames: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """Give each column one dtype. Left to itself, pandas 2 passes over a part without values when it chooses."""
    dtypes: dict[Hashable, list[Any]] = defaultdict(list)
    for frame in frames:
        for name, dtype in frame.dtypes.items():
            if dtype not in dtypes[name]:
                dtypes[name].append(dtype)
    common = {
        name: pd.concat([pd.Series(dtype=dtype) for dtype in distinct]).dtype
        for name, distinct in dtypes.items()
        if len(distinct) > 1 and np.dtype(bool) not in distinct  # frames join truth values to numbers as series do not
    }
    if not common:
        return list(frames)
    return [frame.astype({name: dtype for name, dtype in common.items() if name in frame}) for frame in frames]


def _is_exact_integers(column: pd.Series) -> bool:
    if column.dtype.kind in "iu":
        return True
    values = column.dropna().to_numpy(dtype=float)
    return bool(((values == np.floor(values)) & (np.abs(values) < EXACT_IN_FLOAT)).all())


def _nullable_array(cells: pd.Series) -> Any:
    """Convert integers and missing values to Int64 or UInt64; or to text, if neither holds them all."""
    values = [None if is_missing else int(cell) for cell, is_missing in zip(cells, cells.isna(), strict=True)]
    for kind in (pa.int64(), pa.uint64()):
        try:
            return NULLABLE[kind].__from_arrow__(pa.array(values, kind))
        except OverflowError:
            pass
    return np.array([None if value is None else str(value) for value in values], dtype=object)
