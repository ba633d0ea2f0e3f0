import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pages import charts_in
from rdkit import Chem

import amiss
from amiss.graphs import residual, salts

LINKS = ["C", "CC", "CO", "CN", "C(C)", "C(=O)", "c1ccc(cc1)", "C1CCC(CC1)", "C(F)", "C(Cl)", "C(O)", "C=C"]
ACID, AMINE = "CCc1ccc(cc1)COC(F)C1CCC(CC1)CC(=O)O", "C[C@H](F)c1ccc(cc1)CC(=O)C1CCC(CC1)CCN"


def chains(rng, count):
    return ["C" + "".join(rng.choice(LINKS, rng.integers(6, 12))) + "C" for _ in range(count)]


@pytest.fixture(scope="module")
def known():
    return [ACID, AMINE, *chains(np.random.default_rng(7), 400)]


@pytest.fixture(scope="module", params=["residual", "neighbors"])
def model(request, known):
    return amiss.fit(known, kind="graphs", method=request.param)


@pytest.mark.parametrize(
    ("smiles", "said"),
    [
        (AMINE.replace("F", "[SnH3]"), "unseen element Sn at Sn2"),
        (AMINE.replace("CCN", "CC#N"), "unseen bond C–N (triple)"),
        (ACID + "O", "unseen bond O–O (single)"),
        (AMINE.replace("CCN", "CC[N+](C)(C)C"), "unseen atom type N+1"),
        (AMINE + ".[Hg+2]", "unseen element Hg"),
        (AMINE + ".OC(=O)C(Cl)(Cl)Cl", "unseen counter-ion O=C(O)C(Cl)(Cl)Cl"),
        ("[SnH4]", "unseen element Sn"),
        ("FNF", "unseen bond F–N (single)"),
    ],
)
def test_what_training_never_showed_alarms_and_is_named(model, smiles, said):
    [reason] = model.check([smiles])["reason"]
    assert said in reason
    assert "data:image/svg+xml" in str(charts_in(amiss.report(model, [smiles]).html))


def test_rare_organic_elements_in_a_small_set_do_not_excuse_a_metal(known):
    model = amiss.fit([*known[:97], *(AMINE.replace("F", rare) for rare in ("Br", "I", "S"))], kind="graphs")
    assert model.check([AMINE.replace("F", "[SnH3]")])["alarm"].item()


def test_being_tiny_is_no_fault_in_a_molecule(model, rng):
    tiny, usual = model.check(["C", "O", "CC", "CO", "CCO", "CCN", "CC(C)=O"]), model.check(chains(rng, 300))
    assert tiny["score"].max() < usual["score"].quantile(0.99)
    assert not tiny["alarm"].any()
    assert usual["alarm"].mean() < 0.03


@pytest.mark.parametrize(
    ("parent", "salt"),
    [
        (AMINE, AMINE + ".Cl"),
        (AMINE, f"[Cl-].[H+].{AMINE}.O.O"),
        (AMINE, AMINE[:-1] + "[NH3+].CS(=O)(=O)[O-]"),
        (AMINE, AMINE + r".OC(=O)/C=C\C(=O)O"),
        (AMINE, AMINE + ".OC(=O)c1cc2ccccc2c(Cc2c(O)c(cc3ccccc23)C(=O)O)c1O"),  # larger than the parent
        (ACID, ACID[:-1] + "[O-]"),
        (ACID, ACID[:-1] + "[O-].[Na+]"),
        (ACID, ACID + "[Na]"),
        (ACID, f"{ACID[:-1]}[O-].{ACID[:-1]}[O-].[Ca+2]"),
        (AMINE, AMINE.replace("@", "@@")),
        (AMINE, AMINE.replace("F", "[18F]")),
    ],
)
def test_a_salt_a_stereoisomer_and_an_isotope_score_as_the_parent(model, parent, salt):
    first, second = model.check([parent, salt])["score"]
    assert second == pytest.approx(first)


def test_a_tautomer_and_a_mixture_are_other_molecules(model):
    first, *others = model.check([AMINE, AMINE.replace("CC(=O)", "C=C(O)"), f"{AMINE}.{ACID}"])["score"]
    assert min(others) > first + 0.05


def test_a_counter_ion_is_familiar_once_learnt(known):
    model = amiss.fit([known[5] + ".[Ag+]", *known], kind="graphs")
    assert list(model.check([ACID + ".[Ag+]", ACID + ".[Cu+2]"])["alarm"]) == [False, True]
    model.update([AMINE + ".[Cu+2]"])
    assert not model.check([ACID + ".[Cu+2]"])["alarm"].item()


def test_blame_keeps_the_numbers_of_the_atoms_as_given(model):
    parts = model.explain(["Cl.O." + AMINE.replace("F", "[SnH3]")]).set_index("part")["share"]
    assert parts.index[0] == "Sn4"
    assert parts["Cl0"] == parts["O1"] == 0


def test_salts_can_be_judged_whole_in_a_large_set_too(known, monkeypatch):
    monkeypatch.setattr(residual, "LARGE", 100)
    model = amiss.fit(known, kind="graphs", parent=False)
    assert model.method == "neighbors"
    assert "unseen element Na" in model.check([ACID[:-1] + "[O-].[Na+]"])["reason"][0]
    with pytest.raises(amiss.AmissError, match="parent must be true or false"):
        amiss.fit(known, kind="graphs", parent="no")


def test_every_common_counter_ion_is_removed():
    for ion in salts.COMMON:
        written = ion if Chem.MolFromSmiles(ion) else f"[{ion}+]"
        [binary] = amiss.read_graphs([f"{AMINE}.{written}"]).molecules
        parent, uncommon = salts.split(binary)
        assert ([each.atoms[0] for each in parent], uncommon) == ([0], []), ion


def test_disconnected_graphs_are_those_of_networkx():
    graphs = [nx.gnp_random_graph(1 + seed % 9, 0.35, seed) for seed in range(100)]
    shapes = amiss.read_graphs([*graphs, nx.Graph()]).shapes
    found = salts._are_disconnected(shapes.node_starts, shapes.edge_starts, shapes.neighbors)
    assert list(found) == [*(not nx.is_connected(graph) for graph in graphs), False]


@pytest.mark.parametrize("column", ["smiles", "structure"])
def test_ids_that_only_the_checked_input_has_are_carried(model, column):
    frame = pd.DataFrame({"name": ["acid", "tin"], column: [ACID, "CC[SnH3]"], "ChEMBL ID": [7, 8], "mass": [3.0, 1.5]})
    result = model.check(frame)
    assert list(result)[:4] == ["row", "name", "ChEMBL ID", "amiss"]
    assert list(result["name"]) == ["acid", "tin"]
    assert model.stream().push(frame.iloc[1].to_dict())["name"] == "tin"
    summary = model.check_into(frame, None)
    assert summary.lone.subject(summary.episodes[0]) == "tin"


@pytest.mark.parametrize("kind", ["metrics", "text"])
def test_other_kinds_carry_new_ids_too(rng, kind):
    cells = (
        rng.normal(size=100)
        if kind == "metrics"
        else [f"user {name} logged in" for name in rng.choice(list("abc"), 100)]
    )
    model, frame = amiss.fit({"value": cells}, kind=kind), pd.DataFrame({"order_id": [4, 9], "value": cells[:2]})
    assert list(model.check(frame)["order_id"]) == [4, 9]
    for row in (frame.astype(object).iloc[1], frame.to_dict("records")[1]):
        pushed = model.stream().push(row)
        assert (list(pushed), pushed.order_id) == (list(model.check(frame)), 9)
