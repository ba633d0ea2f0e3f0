"""The one way in: a path, a frame, an array or a list becomes a `Table`."""

import csv
import gzip
import io
import os
import re
import zipfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from amiss.errors import AmissError
from amiss.io import graphs, memory, sound
from amiss.io.files import unreadable
from amiss.io.table import Table


@dataclass(frozen=True)
class Hints:
    """What is already known of an input."""

    kind: str | None = None
    verbatim: tuple[str, ...] = ()  # columns that stay as they were written: `007` does not become 7


def read(source: Any, hints: Hints) -> Table:
    if isinstance(source, Table):
        return source
    table = _read_path(source, hints) if isinstance(source, str | os.PathLike) else memory.from_memory(source)
    if not len(table):
        raise AmissError(f"{table.name} has no rows; check the export that made it")
    if hints.kind in (None, "graphs") and all(map(table.spelling, ("graph", "source", "target"))):
        return graphs.from_edge_table(table)
    return table


def _read_path(path: Any, hints: Hints) -> Table:
    try:
        if (place := Path(path).expanduser()).is_dir():
            return graphs.from_files(
                {file.name: file.read_bytes for file in sorted(place.iterdir())}, str(path)
            )
        return _read_file(place.read_bytes(), str(path), hints)
    except OSError as error:
        raise unreadable(path, error) from error
    except AmissError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise AmissError(f"cannot read {path}: {str(error).strip()}") from error


def _read_file(data: bytes, name: str, hints: Hints) -> Table:
    data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
    if data[:4] == b"PAR1":
        return memory.from_frame(pd.read_parquet(io.BytesIO(data)), name, keep_index=False)
    if data[:6] == b"\x93NUMPY":
        return memory.from_memory(np.load(io.BytesIO(data), allow_pickle=False), name)
    if data[:4] == b"PK\3\4":
        archive = zipfile.ZipFile(io.BytesIO(data))
        return graphs.from_files(
            {member: partial(archive.read, member) for member in archive.namelist()}, name
        )
    if sound.is_wav(data):
        return sound.read(data, name)
    if graphs.is_graphml(data):
        return graphs.from_files({name: lambda: data}, name)
    text = data.decode()
    if graphs.is_sdf(text):
        return graphs.from_sdf(text, name)
    if hints.kind in (None, "text", "graphs") and not _has_header(text):
        lines = re.split(r"\r\n?|\n", text.rstrip("\r\n"))
        if hints.kind == "graphs" or (
            hints.kind is None and (name.endswith(".smi") or graphs.are_smiles(lines))
        ):
            return graphs.from_smiles_lines(lines, name)
        return replace(memory.from_texts(lines, name), lines=np.arange(len(lines)) + 1)
    frame = pd.read_csv(
        io.StringIO(text),
        dtype=dict.fromkeys(hints.verbatim, str),
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    return Table(frame, name, lines=np.arange(len(frame)) + 2)


def _has_header(text: str) -> bool:
    """Whether the first line names columns that the next lines fill. If not, the lines are free text."""
    first, *rest = list(csv.reader(text[:100_000].splitlines()[:50])) or [[]]
    if len(first) == 1:
        return first[0].lower() in ("text", "message", "smiles") or all(
            re.fullmatch(r"[-+\d.eE]*", "".join(row)) for row in rest
        )
    return all(len(name) < 200 for name in first) and bool(
        np.mean([len(row) == len(first) for row in rest or [first]]) > 0.9
    )
