"""Short names for the array types in signatures, and what several packages do with arrays."""

from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Reals: TypeAlias = NDArray[np.floating]  # single or double precision
Real = TypeVar("Real", bound=np.floating)  # the same one throughout a signature
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Objects: TypeAlias = NDArray[np.object_]
Records: TypeAlias = NDArray[np.record]  # of a `record_type`
Fields: TypeAlias = Any  # one element of those


def runs(mask: Bools) -> list[list[int]]:
    """The start and the stop of each run of true values."""
    edges: list[list[int]] = np.flatnonzero(np.diff(np.r_[False, mask, False])).reshape(-1, 2).tolist()
    return edges


def ranges(starts: Ints, stops: Ints) -> Ints:
    """The numbers from each start up to its stop, end to end."""
    sizes = stops - starts
    return np.asarray(np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum()))


def owners_of(starts: NDArray[np.integer]) -> Ints:
    """The row of each entry, where row i has the entries `starts[i]:starts[i + 1]`, as in a CSR matrix."""
    return np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])


def picked(array: NDArray[Any], places: Ints, axis: int = 0, absent: float = 0) -> NDArray[Any]:
    """`np.take`, where the place −1 gives `absent`."""
    spare = np.zeros([1 if each == axis else size for each, size in enumerate(array.shape)], array.dtype)
    if absent:
        spare[...] = absent
    return np.concatenate([array, spare], axis, dtype=array.dtype).take(places, axis)


def transposed(matrix: NDArray[Any]) -> NDArray[Any]:
    """A contiguous copy of `matrix.T`. Made in strips that fit the cache, it takes a third of NumPy's time."""
    rows, columns = matrix.shape
    found, step = np.empty((columns, rows), matrix.dtype), max(16, 2**14 // max(1, min(rows, columns)))
    for start in range(0, max(rows, columns), step):
        strip = np.s_[start : start + step, :] if rows >= columns else np.s_[:, start : start + step]
        found[strip[::-1]] = matrix[strip].T
    return found


def record_type(**fields: Any) -> np.dtype[np.record]:
    """A dtype whose fields are read by name, as `row.level`, in Python and in kernels alike."""
    assert not any(hasattr(np.record, name) for name in fields), "NumPy's own attribute would hide such a field"
    return cast(np.dtype[np.record], np.dtype((np.record, np.dtype(list(fields.items())))))


def records_of(shape: int | tuple[int, ...], /, **fields: Any) -> Records:
    """Records with these fields, in this order. Each value gives its field's type, and may be one for all."""
    axes = np.ndim(np.empty(shape))
    arrays = {name: np.asarray(value) for name, value in fields.items()}
    records = np.zeros(shape, record_type(**{name: (each.dtype, each.shape[axes:]) for name, each in arrays.items()}))
    for name, each in arrays.items():
        records[name] = each
    return records
