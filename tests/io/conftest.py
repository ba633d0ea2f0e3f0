from dataclasses import replace

import pytest
from cases import shrink

from amiss.io import chunking, reading
from amiss.io.source import Source
from amiss.schema import kinds


@pytest.fixture(params=["whole", "in chunks"])
def either_way(request, monkeypatch):
    """Run the test twice: as it is, and with every file counted as too large to read whole."""
    if request.param == "in chunks":
        shrink(monkeypatch, 1000, fits=False)
        monkeypatch.setattr(chunking, "ENCODING_SAMPLE", 1000)
    return request.param


@pytest.fixture
def read(either_way):
    """Read files as one table, whole or in chunks."""

    def table_of(data, kind=None):
        source = Source.of(data)
        source = replace(source, options=replace(source.options, content=kind and kinds.get(kind).content))
        return reading.joined(list(source.chunks()), str(source.data))

    return table_of
