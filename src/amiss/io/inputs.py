"""The files that an input is read from, which no output may replace."""

from pathlib import Path
from typing import Any

from amiss.io import sources
from amiss.io.form import Source


def input_files(source: Any) -> list[Path]:
    """Those behind a path, a folder, a glob, an open file or standard input. Data in memory has none."""
    source = source.data if isinstance(source, Source) else source
    if callable(getattr(source, "read", None)) and isinstance(getattr(source, "name", None), str):
        return [Path(source.name)]
    found = sources.files_of(source) if sources.is_path(source) else []
    return [Path("/dev/stdin") if str(file) == sources.STANDARD_INPUT else file for file in found]
