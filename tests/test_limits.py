"""How much memory amiss believes that it has."""

import psutil
import pytest

from amiss.core import limits


def test_a_containers_limit_bounds_what_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CONTAINER_LIMITS", (tmp_path / "absent", stated := tmp_path / "limit"))
    stated.write_text(f"{psutil.Process().memory_info().rss + 60 * 2**20}\n")
    assert limits.free_memory() == pytest.approx(60 * 2**20, abs=5 * 2**20)
    assert limits.fits_in_memory(2**20) and not limits.fits_in_memory(10 * 2**20)
    stated.write_text("max\n")
    assert limits.fits_in_memory(10 * 2**20)
