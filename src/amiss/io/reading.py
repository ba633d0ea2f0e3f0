"""The one way in: a path, a frame, an array or a list becomes a `Table`."""

import csv
import gzip
import io
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from amiss.errors import AmissError
from amiss.io import memory, sound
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
    table = _read_file(source, hints) if isinstance(source, str | os.PathLike) else memory.from_memory(source)
    if not len(table):
        raise AmissError(f"{table.name} has no rows; check the export that made it")
    return table


def _read_file(path: Any, hints: Hints) -> Table:
    try:
        data = Path(path).expanduser().read_bytes()
        data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
        if data[:4] == b"PAR1":
            return memory.from_frame(pd.read_parquet(io.BytesIO(data)), str(path), keep_index=False)
        if data[:6] == b"\x93NUMPY":
            return memory.from_memory(np.load(io.BytesIO(data), allow_pickle=False), str(path))
        if sound.is_wav(data):
            return sound.read(data, str(path))
        text = data.decode()
        if hints.kind in (None, "text") and not _has_header(text):
            lines = re.split(r"\r\n?|\n", text.rstrip("\r\n"))
            return replace(memory.from_texts(lines, str(path)), lines=np.arange(len(lines)) + 1)
        frame = pd.read_csv(
            io.StringIO(text),
            dtype=dict.fromkeys(hints.verbatim, str),
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except OSError as error:
        raise unreadable(path, error) from error
    except AmissError:
        raise
    except (ValueError, EOFError) as error:
        raise AmissError(f"cannot read {path} as a table: {str(error).strip()}") from error
    return Table(frame, str(path), lines=np.arange(len(frame)) + 2)


def _has_header(text: str) -> bool:
    """Whether the first line names columns that the next lines fill. If not, the lines are free text."""
    first, *rest = list(csv.reader(text[:100_000].splitlines()[:50])) or [[]]
    if len(first) == 1:
        return first[0].lower() in ("text", "message") or all(
            re.fullmatch(r"[-+\d.eE]*", "".join(row)) for row in rest
        )
    return all(len(name) < 200 for name in first) and bool(
        np.mean([len(row) == len(first) for row in rest or [first]]) > 0.9
    )
