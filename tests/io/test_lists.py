"""Lists of numbers that are written as text give what the lists themselves give."""

import numpy as np
import pandas as pd
import pytest

import amiss
from amiss.errors import AmissError

SPELLINGS = {
    "list": lambda vector: str(vector.tolist()),
    "array": str,
    "repr": repr,
    "scalars": lambda vector: str(list(vector)),
    "tuple": lambda vector: str(tuple(vector.tolist())),
    "postgres": lambda vector: "{" + ",".join(map(str, vector)) + "}",
    "one row": lambda vector: str(vector[None]),
}


def documents(vectors, spell=str):
    return pd.DataFrame({"id": [f"doc{row}" for row in range(len(vectors))], "embedding": list(map(spell, vectors))})


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("columns", [["id", "embedding"], ["embedding"]])
@pytest.mark.parametrize("header", [True, False])
def test_each_spelling_is_read_exactly(rng, read, tmp_path, spell, columns, header):
    vectors = rng.normal(size=(30, 20)).round(4)
    documents(vectors, spell)[columns].to_csv(path := tmp_path / "vectors.csv", index=False, header=header)
    np.testing.assert_array_equal(np.stack(read(path).frame.iloc[:, -1]), vectors)


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("choices", [{}, {"kind": "vectors"}, {"columns": "embedding"}])
def test_a_csv_file_scores_as_the_array_does(rng, tmp_path, width, choices):
    normal, later = rng.normal(3, 1, (200, width)).round(4), rng.normal(3, 1, (20, width)).round(4)
    later[3] *= -1
    documents(normal).to_csv(tmp_path / "normal.csv", index=False)
    documents(later).to_csv(tmp_path / "later.csv", index=False)
    result = amiss.fit(tmp_path / "normal.csv", **choices).check(tmp_path / "later.csv")
    np.testing.assert_allclose(result["score"], amiss.fit(normal, kind="vectors").check(later)["score"])
    assert result["score"].idxmax() == 3


def test_an_abridged_array_is_refused_unless_it_is_ignored(rng, tmp_path):
    vectors = rng.normal(size=(60, 1001))
    documents(vectors).assign(size=rng.normal(size=60)).to_csv(path := tmp_path / "abridged.csv", index=False)
    for use in (amiss.fit, amiss.fit(vectors, kind="vectors").check):
        with pytest.raises(AmissError, match=r"line 2: the array in column 'embedding' was abridged"):
            use(path)
    assert "columns: size\n" in str(amiss.fit(path, ignore="embedding"))


@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize("cell", ["[0.1, 0.2", "[0.1, 0.2]", "failed", None])
def test_a_broken_cell_is_named(rng, row, cell):
    frame = documents(rng.normal(size=(60, 20)))
    frame.loc[row, "embedding"] = cell
    with pytest.raises(AmissError, match=f"row {row}: .* is not a list of 20 numbers"):
        amiss.fit(frame)


def test_short_lists_that_repeat_are_a_category(rng):
    frame = pd.DataFrame({"band": rng.choice(["[18, 25]", "[26, 40]"], 200), "amount": rng.normal(size=200)})
    assert "categories: band ([18, 25], [26, 40])" in str(amiss.fit(frame))


def test_a_model_of_text_still_takes_lists_for_text(rng):
    frame = documents(rng.normal(size=(60, 20)))
    assert len(amiss.fit(frame, kind="text").check(frame)) == 60
