"""The files that an input is read from, which no output may replace."""

from pathlib import Path
from typing import Any

from amiss.io import paths
from amiss.io.options import Source


def input_files(source: Any) -> list[Path]:
    """Those behind a path, a folder, a glob, an open file or standard input. Data in memory has none."""
    source = source.data if isinstance(source, Source) else source
    if callable(getattr(source, "read", None)) and isinstance(getattr(source, "name", None), str):
        return [Path(source.name)]
    found = paths.files_of(source) if paths.is_path(source) else []
    return [Path("/dev/stdin") if str(file) == paths.STANDARD_INPUT else file for file in found]
