import pytest

from amiss.io import pieces, reading
from amiss.io.form import Hints
from amiss.model import piecewise


@pytest.fixture(params=["whole", "in pieces"])
def either_way(request, monkeypatch):
    """Run the test twice: as it is, and with every file counted as too large to read whole."""
    if request.param == "in pieces":
        monkeypatch.setattr(pieces, "LARGE", 0)
        monkeypatch.setattr(pieces, "PIECE", 1000)
        monkeypatch.setattr(pieces, "ENCODING_SAMPLE", 1000)
        monkeypatch.setattr(piecewise, "WORKING_ROOM", 10**15)
    return request.param


@pytest.fixture
def read(either_way):
    """Read files as one table, whole or in pieces."""

    def table_of(source, kind=None):
        if either_way == "whole":
            return reading.read(source, Hints(kind))
        return reading.joined(list(pieces.Plan.of(source).pieces(Hints(kind))), str(source))

    return table_of
