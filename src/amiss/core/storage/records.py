"""Records: the classes whose fields are what a model or a state stores.

A record refuses unknown fields, and states each array's dtype and shape in its annotation. Compiled kernels
check no bounds, so `validate` checks both when a file is opened. Changing a field changes the file format: see
`amiss.core.storage.migrations`.
"""

from abc import ABCMeta
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, Self, get_args, get_origin, get_type_hints

import msgspec
import numpy as np


class Shape:
    """An array's axes, as in `Annotated[Floats, Shape("clusters", 2)]`.

    Within one record, axes of the same name have the same length. With no axes, the record's `is_consistent`
    must check the shape. An array of `Records` also names their type, as `Shape("metrics", of=METRIC)`.
    """

    def __init__(self, *axes: str | int, of: np.dtype[Any] | None = None) -> None:
        self.axes = axes
        self.of = of

    def __repr__(self) -> str:
        fields = "" if self.of is None else f" of {self.of.descr}"
        return f"({', '.join(map(str, self.axes)) or '...'}){fields}"


class _AbstractStruct(msgspec.StructMeta, ABCMeta):
    """Lets a record have abstract methods."""


class _Stored(msgspec.Struct, metaclass=_AbstractStruct, forbid_unknown_fields=True, dict=True):
    def replace(self, **changes: object) -> Self:
        """A copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)

    def with_cached(self, **values: object) -> Self:
        """Itself, with the values of some cached properties that were worked out while it was made."""
        self.__dict__.update(values)
        return self

    def is_consistent(self) -> bool:
        """Whether the fields agree in what shapes alone cannot say, such as indices lying within their array.

        Records inside this one have already been validated.
        """
        return True


class Record(_Stored, **{"frozen": True}):
    """A stored value that never changes."""


class MutableRecord(_Stored):
    """Stored state, which changes in place as a stream goes on."""


class ArrayField(NamedTuple):
    name: str
    dtype: type
    shape: Shape


def validate(value: object) -> None:
    """Raise `ValueError` unless every record in `value` has the arrays that it declares, and is consistent."""
    if isinstance(value, list | tuple):
        for item in value:
            validate(item)
    elif isinstance(value, _Stored):
        validate([field for field in msgspec.structs.astuple(value) if isinstance(field, _Stored | list | tuple)])
        lengths: dict[str | int, int] = {}
        for name, dtype, shape in array_fields(type(value)):
            array = getattr(value, name)
            if array is not None and not _matches(array, dtype, shape, lengths):
                raise ValueError(f"{type(value).__name__}.{name} is {array.dtype} {array.shape}, not {shape}")
        if not value.is_consistent():
            raise ValueError(f"the parts of {type(value).__name__} disagree")


@cache
def array_fields(record: type[_Stored]) -> list[ArrayField]:
    """The fields of a class of record that hold arrays, with their declared dtypes and shapes."""
    hints = get_type_hints(record, include_extras=True)
    return [field for name in record.__struct_fields__ for field in _declared(name, hints[name])]


def are_offsets(starts: Any, total: int) -> bool:
    """Whether `starts` cuts `total` entries into consecutive slices, as a CSR matrix's index pointer does."""
    return bool(len(starts) and starts[0] == 0 and starts[-1] == total and (np.diff(starts) >= 0).all())


def are_indices(indices: Any, count: Any, least: int = 0) -> bool:
    """Whether all lie from `least` up to, but not including, `count`."""
    return bool(((indices >= least) & (indices < count)).all())


def _declared(name: str, hint: Any) -> Iterator[ArrayField]:
    """The array in an annotation, which may be optional."""
    for option in (hint, *get_args(hint)):
        match get_args(option):
            case (array, Shape() as shape):
                yield ArrayField(name, _scalar_type(array), shape)


def _scalar_type(hint: Any) -> type:
    """The `np.float64` in `NDArray[np.float64]`, which versions of NumPy nest to different depths."""
    outer = get_origin(hint) or hint
    if isinstance(outer, type) and issubclass(outer, np.generic):
        return outer
    return _scalar_type(get_args(hint)[-1])


def _matches(array: Any, dtype: type, shape: Shape, lengths: dict[str | int, int]) -> bool:
    """Whether an array is as declared. `lengths` gathers the length of each named axis, from its first use."""
    if not issubclass(array.dtype.type, dtype) or not array.dtype.isnative:
        return False
    if shape.of is not None and array.dtype != shape.of:
        return False
    if not shape.axes:
        return True
    if array.ndim != len(shape.axes):
        return False
    for axis, length in zip(shape.axes, array.shape, strict=True):
        expected = axis if isinstance(axis, int) else lengths.setdefault(axis, length)
        if length != expected:
            return False
    return True
