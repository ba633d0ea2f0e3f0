import pytest

from amiss.engine import driver
from amiss.io import chunking, reading
from amiss.io.options import Hints


@pytest.fixture(params=["whole", "in pieces"])
def either_way(request, monkeypatch):
    """Run the test twice: as it is, and with every file counted as too large to read whole."""
    if request.param == "in pieces":
        monkeypatch.setattr(chunking, "LARGE", 0)
        monkeypatch.setattr(chunking, "PIECE", 1000)
        monkeypatch.setattr(chunking, "ENCODING_SAMPLE", 1000)
        monkeypatch.setattr(driver, "WORKING_ROOM", 10**15)
    return request.param


@pytest.fixture
def read(either_way):
    """Read files as one table, whole or in pieces."""

    def table_of(data, kind=None):
        if either_way == "whole":
            return reading.read(data, Hints(kind))
        return reading.joined(list(chunking.Plan.of(data).pieces(Hints(kind))), str(data))

    return table_of
