import shutil
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from rdkit import Chem

import amiss
from amiss import graphs

SMILES = ["CCO", "C", "c1ccccc1O", "[Na+].[Cl-]", "CC(=O)O", "CC(=O)OC"]


@pytest.fixture
def networks():
    """A triangle with a node apart, a single node, and a path."""
    found = [nx.cycle_graph(3), nx.empty_graph(1), nx.path_graph(4)]
    found[0].add_node(3)
    for graph in found:
        nx.set_node_attributes(graph, {node: node % 2 for node in graph}, "label")
        nx.set_edge_attributes(graph, {edge: sum(edge) % 3 for edge in graph.edges}, "label")
    return found


@pytest.fixture
def tu_set(networks, tmp_path):
    whole, folder = nx.disjoint_union_all(networks), tmp_path / "TINY"
    files = {
        "A": [f"{u + 1}, {v + 1}" for u, v in whole.to_directed().edges],
        "edge_labels": [label for *_, label in whole.to_directed().edges(data="label")],
        "node_labels": [label for _, label in whole.nodes(data="label")],
        "graph_indicator": np.repeat([1, 2, 3], [len(graph) for graph in networks]),
        "graph_labels": [1, -1, 1],
    }
    folder.mkdir()
    for part, lines in files.items():
        (folder / f"TINY_{part}.txt").write_text("".join(f"{line}\n" for line in lines))
    return folder


def assert_same(source, expected):
    assert np.diag(graphs.minmax_kernel(amiss.read_graphs(source), amiss.read_graphs(expected))).tolist() == [1] * len(
        expected
    )


def test_every_form_of_network_is_the_same_batch(networks, tu_set, tmp_path):
    (tmp_path / "xml").mkdir()
    rows = []
    for number, graph in enumerate(networks):
        nx.write_graphml(graph, tmp_path / "xml" / f"g{number}.graphml")
        rows += [(number, u, v, u % 2, v % 2, label) for u, v, label in graph.edges(data="label")]
        rows += [(number, node, None, node % 2, None, None) for node in nx.isolates(graph)]
    edges = pd.DataFrame(rows, columns=["Graph", "source", "target", "source_label", "target_label", "label"])
    edges.to_csv(tmp_path / "edges.csv", index=False)
    directed = [nx.MultiDiGraph(graph) for graph in networks]
    zipped = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "TINY")
    for source in (tu_set, zipped, tmp_path / "xml", tmp_path / "edges.csv", edges, directed):
        assert_same(source, networks)
    assert_same(tmp_path / "xml" / "g2.graphml", networks[2:])
    assert list(amiss.read_graphs(zipped)[[2, 1]].labels) == [1, -1]


def test_every_form_of_molecule_is_the_same_batch(tmp_path):
    (tmp_path / "lines").write_text("".join(f"{smiles} molecule {k}\n" for k, smiles in enumerate(SMILES)))
    pd.DataFrame({"active": [0, 1] * 3, "canonical_smiles": SMILES}).to_csv(tmp_path / "table", index=False)
    drawn = [Chem.AddHs(Chem.MolFromSmiles(smiles)) for smiles in SMILES]
    (tmp_path / "records").write_text("".join(Chem.MolToMolBlock(molecule) + "$$$$\n" for molecule in drawn))
    for source in (tmp_path / "lines", tmp_path / "table", tmp_path / "records", drawn):
        assert_same(source, SMILES)
    assert list(amiss.read_graphs(tmp_path / "table").labels) == [0, 1] * 3
    assert amiss.read_graphs(tmp_path / "lines").ids[1] == "molecule 1"


def test_an_unreadable_record_is_named_and_keeps_its_row(tmp_path, caplog):
    chains = ["C" * size + end for size in range(1, 16) for end in "CNO"]
    blocks = [Chem.MolToMolBlock(Chem.MolFromSmiles(smiles)) for smiles in chains]
    blocks[3] = blocks[3][:130]
    (tmp_path / "set.sdf").write_text("\n$$$$\n".join(block.rstrip() for block in blocks))
    expected = amiss.fit(tmp_path / "set.sdf").check(chains[4:])["score"].to_numpy()
    assert "Left out what could not be read: 1 record" in caplog.text
    for data in (tmp_path / "set.sdf", *([*chains[:3], bad, *chains[4:]] for bad in ("C(", "N(C)(C)(C)C", "", "CCé"))):
        model = amiss.fit(data, kind="graphs")
        result = model.check(data)
        assert result["alarm"][3]
        assert result["reason"][3].startswith("could not be read")
        assert result["score"][4:].to_numpy() == pytest.approx(expected)
    assert model.stream().push("C(").reason == "could not be read: its syntax is wrong"
    assert amiss.scan(data, kind="graphs")["reason"][3].startswith("could not be read")


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("node_labels", "0\n"),
        ("edge_labels", "0\n"),
        ("graph_labels", "0\n"),
        ("A", "1, 99\n"),
        ("A", "1, 9\n"),
        ("A", "x, y\n"),
    ],
)
def test_an_inconsistent_tu_file_is_named(tu_set, part, change):
    with (tu_set / f"TINY_{part}.txt").open("a") as file:
        file.write(change)
    with pytest.raises(amiss.AmissError, match=f"TINY_{part}.txt"):
        amiss.read_graphs(tu_set)


def test_molecules_without_rdkit_name_the_extra(monkeypatch):
    for module in ("rdkit.Chem", "rdkit.rdBase"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(amiss.AmissError, match=r"\[chem\]"):
        amiss.read_graphs(SMILES)
