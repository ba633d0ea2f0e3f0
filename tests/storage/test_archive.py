import json
import os

import numpy as np
import pytest

import amiss
from amiss.core.storage import atomic
from amiss.engine.baselines import FORMAT


@pytest.fixture
def saved(rng, tmp_path):
    amiss.fit(rng.normal(size=(60, 2))).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    members = dict(np.load(path, allow_pickle=False))
    header = json.loads(members["header"].tobytes())
    change(header, members)
    members["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as handle:
        np.savez(handle, **members)


def test_a_model_is_private(saved):
    assert saved.stat().st_mode & 0o777 == 0o600


def test_a_cut_file_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 97):
        saved.write_bytes(whole[:length])
        with pytest.raises(amiss.AmissError, match="cut short"):
            amiss.load(saved)


def test_a_flipped_bit_is_refused_or_harmless(saved):
    whole, expected, refused = saved.read_bytes(), amiss.load(saved).check([[1.0, 2.0]]), 0
    for at in range(0, len(whole), 5):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert amiss.load(saved).check([[1.0, 2.0]]).equals(expected)
        except amiss.AmissError:
            refused += 1
    assert refused > 0.8 * len(whole) / 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=99), "version 99.*upgrade amiss"),
        (lambda header, _: header.update(format="other"), "not an amiss model"),
        (lambda header, _: header["content"].update(method="radius"), "altered"),
        (lambda _, members: members.update(float64=members["float64"][1:]), "altered"),
        (lambda _, members: members.update(float64=np.array([print], dtype=object)), "altered"),
    ],
)
def test_a_rewritten_file_is_refused(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(amiss.AmissError, match=message):
        amiss.load(saved)


def test_a_foreign_file_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    np.savez(tmp_path / "b.npz", a=np.ones(3))
    for name in ("a.csv", "b.npz"):
        with pytest.raises(amiss.AmissError, match="not an amiss model"):
            amiss.load(tmp_path / name)


def test_a_failed_write_leaves_the_old_file_and_no_litter(saved):
    before = saved.read_bytes()
    with pytest.raises(amiss.AmissError, match="No space"), atomic.replacing(saved, FORMAT.file_type) as handle:
        handle.write(b"half")
        raise OSError(28, os.strerror(28))
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
