"""The container of models and states: an npz archive with a JSON header, a version and a digest.

Nothing is pickled, and the file names no class: the reader says which type it expects. Arrays of one
dtype lie end to end in one member, so that a thousand groups make no more members than one.
"""

import hashlib
import json
import math
import re
import tokenize
import zipfile
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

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
Pools = dict[str, list[NDArray[Any]]]

FIELD = re.compile(r"\b(\w++):(\d{0,4})([<>|][bif]\d)")
FIRST_MEMBER = re.compile(rb"PK\x03\x04.{26}(header|(float|u?int)\d+)\.npy", re.DOTALL)
SIGNS_OF_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError),  # in the zip
    *(ValueError, SyntaxError, tokenize.TokenError),  # in an array's header
    *(KeyError, TypeError),  # in the JSON
)


@dataclass(frozen=True)
class Format:
    name: str  # such as "model" or "state"
    remedy: str  # what to do about a damaged file

    @property
    def file_type(self) -> FileType:
        return FileType(self.name, self._recognises, private=True)

    def _recognises(self, path: Path) -> bool:
        """Of any version. One that is cut short is known by its first member, and is of no use to keep."""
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
        if isinstance(value, np.generic):
            return value.item()
        if value.dtype.names:  # records are stored as their bytes, beside the name and the type of each field
            return {
                "fields": _fields_of(value.dtype),
                "bytes": pooled(np.ascontiguousarray(value)[..., None].view(np.uint8)),
            }
        name = value.dtype.name
        pools[name].append(np.ascontiguousarray(value).reshape(-1))
        sizes[name] += value.size
        return {"pool": name, "start": sizes[name] - value.size, "shape": list(value.shape)}

    tree = msgspec.to_builtins(content, enc_hook=pooled)
    header = json.dumps({"format": f"amiss {format.name}", "version": migrations.VERSION, "content": tree})
    pools["header"] = [np.frombuffer(header.encode(), np.uint8)]
    pools["digest"] = [np.frombuffer(_digest(pools), np.uint8)]
    with replacing(path, format.file_type, keep_as) as handle, zipfile.ZipFile(handle, "w") as archive:
        for name, arrays in pools.items():
            layout = {"descr": arrays[0].dtype.str, "fortran_order": False, "shape": (sum(map(len, arrays)),)}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, layout)
                for array in arrays:
                    member.write(array.data)
    return pools["digest"][0].tobytes()


def read(path: PathLike, format: Format) -> Archive:
    """Open a file of this format, or say why it is not one."""
    foreign = AmissError(f"{path} is not an amiss {format.name} file; check the path and the order of the arguments")
    try:
        handle = Path(path).expanduser().open("rb")
    except OSError as error:
        raise unreadable(path, error) from error
    with handle:
        if not b"PK".startswith(handle.read(2)):
            raise foreign
        try:
            with zipfile.ZipFile(handle) as archive:
                if "header.npy" not in archive.namelist():
                    raise foreign
                limits.check_unpacked(path, handle.seek(0, 2), sum(member.file_size for member in archive.infolist()))
                header = json.loads(text := _member(archive, "header.npy").tobytes())
                if not isinstance(header, dict) or header.get("format") != f"amiss {format.name}":
                    raise foreign
                if header["version"] > migrations.VERSION:
                    raise AmissError(
                        f"{path} has format version {header['version']}, and this amiss reads up to "
                        f"{migrations.VERSION}; upgrade amiss"
                    )
                pools = {name.removesuffix(".npy"): _member(archive, name) for name in archive.namelist()}
            if (digest := pools.pop("digest").tobytes()) != _digest({name: [pool] for name, pool in pools.items()}):
                raise _damaged(path, format)
            content = json.loads(text, object_hook=partial(_with_array, pools))["content"]
            return Archive(path, format, migrations.migrated(content, format.name, header["version"]), digest)
        except AmissError:
            raise
        except SIGNS_OF_DAMAGE as error:
            raise _damaged(path, format) from error


def _member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """The length that the array's header states is checked before any memory is taken for it."""
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size - member.tell():
            raise ValueError(f"{name} has another length than it states")
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def _with_array(pools: dict[str, NDArray[Any]], entry: dict[str, Any]) -> Any:
    """The array that a JSON object refers to, or else the object."""
    if len(entry) == 3 and "pool" in entry and isinstance(shape := entry.get("shape"), list):
        return pools[entry["pool"]][entry["start"] : entry["start"] + math.prod(shape)].reshape(shape)
    if len(entry) == 2 and "fields" in entry and isinstance(data := entry.get("bytes"), np.ndarray):
        return data.copy().view(_record_type_of(entry["fields"]))[..., 0]
    return entry


@cache
def _fields_of(dtype: np.dtype[Any]) -> str:
    """Such as `level:<f8 counts:40<f4`."""
    return " ".join(
        f"{name}:{''.join(map(str, dtype[name].shape))}{dtype[name].base.str}" for name in dtype.names or ()
    )


@cache
def _record_type_of(fields: str) -> np.dtype[np.record]:
    """Only numbers and flags: any other type would let a file pass off its bytes as Python's objects."""
    types = {}
    for name, length, code in FIELD.findall(fields):
        types[name] = (code, (int(length),)) if length else code
    if any(hasattr(np.record, name) for name in types):
        raise ValueError("no record has such a field")
    return record_type(**types)


def _digest(pools: Pools) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(pools):
        digest.update(name.encode())
        for array in pools[name]:
            digest.update(array.data)
    return digest.digest()


def _damaged(path: PathLike, format: Format) -> AmissError:
    return AmissError(f"{path} is damaged: it was cut short or altered; {format.remedy}")
