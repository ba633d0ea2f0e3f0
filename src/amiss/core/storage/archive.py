"""The container of models and states: an npz archive with a JSON header, a version and a digest.

Nothing is pickled, and the file names no class: the reader says which type it expects. Arrays of one
dtype lie end to end in one member, so that a thousand groups make no more members than one.
"""

import hashlib
import json
import math
import os
import re
import tokenize
import zipfile
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from amiss.core import limits
from amiss.core.arrays import record_type
from amiss.core.storage import migrations
from amiss.core.storage.atomic import FileType, PathLike, replacing, unreadable
from amiss.core.storage.records import validate
from amiss.errors import AmissError

Content = TypeVar("Content")
Pools = dict[str, list[NDArray[Any]]]  # for each member of the archive, the arrays that lie end to end in it

FIELD = re.compile(r"\b(\w++):(\d{0,4})([<>|][bif]\d)")
FIRST_MEMBER = re.compile(rb"PK\x03\x04.{26}(header|(float|u?int)\d+)\.npy", re.DOTALL)
SIGNS_OF_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError),  # in the zip
    *(ValueError, SyntaxError, tokenize.TokenError),  # in an array's header
    *(KeyError, TypeError),  # in the JSON
)


@dataclass(frozen=True)
class Format:
    """One of the kinds of file that are stored in this container."""

    name: str  # such as "model" or "state"
    remedy: str  # what to do about a damaged file

    @property
    def file_type(self) -> FileType:
        return FileType(self.name, self._recognises, private=True)

    def _recognises(self, path: Path) -> bool:
        """Whether a file is of this format, in any version. One that is cut short is known by its first member."""
        try:
            with zipfile.ZipFile(path) as archive:
                return bool(json.loads(_member(archive, "header.npy").tobytes())["format"] == f"amiss {self.name}")
        except SIGNS_OF_DAMAGE:
            with path.open("rb") as file:
                return bool(FIRST_MEMBER.match(file.read(64)))


@dataclass(frozen=True)
class Archive:
    """A file that was read and found whole."""

    path: PathLike
    format: Format
    content: Any  # dicts, lists and arrays, in the current version's terms
    digest: bytes

    def build(self, tree: Any, expected: type[Content]) -> Content:
        """Turn part of the content into the expected record, with every array checked."""
        try:
            record = msgspec.convert(tree, expected, dec_hook=lambda _, array: array, str_keys=True)
            validate(record)
        except (msgspec.ValidationError, ValueError) as error:
            raise self.damaged() from error
        return record

    def damaged(self) -> AmissError:
        return _damaged(self.path, self.format)


def write(path: PathLike, format: Format, content: Any, keep_as: PathLike | None = None) -> bytes:
    """Store records, containers and arrays atomically, for the owner's eyes only. Returns the file's digest."""
    pools: Pools = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)

    def pooled(value: Any) -> Any:
        """Move an array into its pool, and return the JSON object that refers to it."""
        if isinstance(value, np.generic):
            return value.item()
        if value.dtype.names:  # records are stored as their bytes, beside the name and the type of each field
            as_bytes = np.ascontiguousarray(value)[..., None].view(np.uint8)
            return {"fields": _fields_of(value.dtype), "bytes": pooled(as_bytes)}
        name = value.dtype.name
        start = sizes[name]
        pools[name].append(np.ascontiguousarray(value).reshape(-1))
        sizes[name] += value.size
        return {"pool": name, "start": start, "shape": list(value.shape)}

    tree = msgspec.to_builtins(content, enc_hook=pooled)
    header = json.dumps({"format": f"amiss {format.name}", "version": migrations.VERSION, "content": tree})
    pools["header"] = [np.frombuffer(header.encode(), np.uint8)]
    pools["digest"] = [np.frombuffer(_digest(pools), np.uint8)]
    with replacing(path, format.file_type, keep_as) as handle, zipfile.ZipFile(handle, "w") as archive:
        for name, arrays in pools.items():
            _write_member(archive, name, arrays)
    return pools["digest"][0].tobytes()


def _write_member(archive: zipfile.ZipFile, name: str, arrays: list[NDArray[Any]]) -> None:
    """Write flat arrays of one dtype as a single `.npy` member, without joining them in memory."""
    layout = {"descr": arrays[0].dtype.str, "fortran_order": False, "shape": (sum(map(len, arrays)),)}
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, layout)
        for array in arrays:
            member.write(array.data)


def read(path: PathLike, format: Format) -> Archive:
    """Open a file of this format, or say why it is not one."""
    try:
        handle = Path(path).expanduser().open("rb")
    except OSError as error:
        raise unreadable(path, error) from error
    with handle:
        if not b"PK".startswith(handle.read(2)):  # a file that is cut even shorter counts as damaged
            raise _foreign(path, format)
        try:
            return _unpack(handle, path, format)
        except AmissError:
            raise
        except SIGNS_OF_DAMAGE as error:
            raise _damaged(path, format) from error


def _unpack(handle: BinaryIO, path: PathLike, format: Format) -> Archive:
    """Check a zip's size, header and digest, and bring its content up to the current version."""
    with zipfile.ZipFile(handle) as archive:
        if "header.npy" not in archive.namelist():
            raise _foreign(path, format)
        packed_size = handle.seek(0, os.SEEK_END)
        limits.check_unpacked(path, packed_size, sum(member.file_size for member in archive.infolist()))
        header_text = _member(archive, "header.npy").tobytes()
        version = _version_in(json.loads(header_text), path, format)
        pools = {name.removesuffix(".npy"): _member(archive, name) for name in archive.namelist()}

    digest = pools.pop("digest").tobytes()
    if digest != _digest({name: [pool] for name, pool in pools.items()}):
        raise _damaged(path, format)
    content = json.loads(header_text, object_hook=partial(_with_array, pools))["content"]
    return Archive(path, format, migrations.migrated(content, format.name, version), digest)


def _version_in(header: Any, path: PathLike, format: Format) -> int:
    """The version that a header states. Refuses a file of another format, or of a later release."""
    if not isinstance(header, dict) or header.get("format") != f"amiss {format.name}":
        raise _foreign(path, format)
    version: int = header["version"]
    if version > migrations.VERSION:
        raise AmissError(
            f"{path} has format version {version}, and this amiss reads up to {migrations.VERSION}; upgrade amiss"
        )
    return version


def _member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Read one array. The length that its header states is checked before any memory is taken for it."""
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size - member.tell():
            raise ValueError(f"{name} has another length than it states")
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def _with_array(pools: dict[str, NDArray[Any]], entry: dict[str, Any]) -> Any:
    """The array that a JSON object refers to, or else the object."""
    if len(entry) == 3 and "pool" in entry and isinstance(entry.get("shape"), list):
        start = entry["start"]
        stop = start + math.prod(entry["shape"])
        return pools[entry["pool"]][start:stop].reshape(entry["shape"])
    if len(entry) == 2 and "fields" in entry and isinstance(entry.get("bytes"), np.ndarray):
        return entry["bytes"].copy().view(_record_type_of(entry["fields"]))[..., 0]
    return entry


@cache
def _fields_of(dtype: np.dtype[Any]) -> str:
    """Describe a record dtype as text, such as `level:<f8 counts:40<f4`."""
    return " ".join(
        f"{name}:{''.join(map(str, dtype[name].shape))}{dtype[name].base.str}" for name in dtype.names or ()
    )


@cache
def _record_type_of(fields: str) -> np.dtype[np.record]:
    """The dtype that `_fields_of` described.

    It may hold only numbers and flags: any other type would let a file pass off its bytes as Python's objects.
    """
    types = {}
    for name, length, code in FIELD.findall(fields):
        types[name] = (code, (int(length),)) if length else code
    if any(hasattr(np.record, name) for name in types):
        raise ValueError("no record has such a field")
    return record_type(**types)


def _digest(pools: Pools) -> bytes:
    """The SHA-256 of all members' names and bytes."""
    digest = hashlib.sha256()
    for name in sorted(pools):
        digest.update(name.encode())
        for array in pools[name]:
            digest.update(array.data)
    return digest.digest()


def _foreign(path: PathLike, format: Format) -> AmissError:
    return AmissError(f"{path} is not an amiss {format.name} file; check the path and the order of the arguments")


def _damaged(path: PathLike, format: Format) -> AmissError:
    return AmissError(f"{path} is damaged: it was cut short or altered; {format.remedy}")
