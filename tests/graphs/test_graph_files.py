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


def test_a_cxsmiles_extension_belongs_to_the_molecule_and_not_to_its_name(tmp_path):
    records = {
        "racemic": "C[C@H](N)O |&1:1|",
        "two words": "*CO |$R 1;;$|",
        "a|b": "N[Pt]N\t|C:0.0,2.1|",
        "accented": "CCO |$é;;$|",
        "plain": "CCN",
    }
    (tmp_path / "set.smi").write_text("".join(f"{text} {name}\n" for name, text in records.items()), "utf-8")
    pd.DataFrame({"smiles": records.values(), "name": list(records)}).to_csv(tmp_path / "set.csv", index=False)
    for file in ("set.smi", "set.csv"):
        assert list(amiss.read_graphs(tmp_path / file).ids) == list(records)
        assert_same(tmp_path / file, ["CC(N)O", "*CO", "[NH3]->[Pt]<-[NH3]", "CCO", "CCN"])


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("line", ["{0}\t{1}", "{0} |&1:{2}| {1}", "{0} |&1:{2},r| {1}", "{0} |&1:{2}|\t{1}"])
def test_lines_of_smiles_that_split_evenly_are_no_table(tmp_path, line, count):
    records = [("C" * size + "[C@H](N)O", f"m{size}", size) for size in range(2, 2 + count)]
    (tmp_path / "set.smi").write_text("".join(line.format(*record) + "\n" for record in records))
    assert list(amiss.read_graphs(tmp_path / "set.smi").ids) == [name for _, name, _ in records]
    assert_same(tmp_path / "set.smi", [smiles for smiles, _, _ in records])


@pytest.mark.parametrize("extension", ["|unknown|", "|&1:1"])
def test_a_cxsmiles_extension_that_cannot_be_read_is_named(extension):
    batch = amiss.read_graphs(["CCN", f"C[C@H](N)O {extension}"])
    assert list(batch.problems) == [None, "RDKit cannot read its CXSMILES extension"]


@pytest.fixture
def graphml(tmp_path):
    """Read a GraphML file that has these keys, and this content in its one graph."""

    def read(keys, content):
        (tmp_path / "g.graphml").write_text(
            '<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml/graphml">'
            f'{keys}<graph edgedefault="undirected">{content}</graph></graphml>'
        )
        return amiss.read_graphs(tmp_path / "g.graphml")

    return read


def assert_is_web_calls_db(batch):
    expected = nx.Graph([("a", "b", {"label": "calls"})])
    nx.set_node_attributes(expected, {"a": "web", "b": "db"}, "label")
    assert batch.nodes(0) == (["a", "b"], ["web", "db"])
    assert graphs.minmax_kernel(batch, amiss.read_graphs([expected])).item() == 1


@pytest.mark.parametrize(
    ("key", "node", "edge"),
    [
        ('<key id="k" attr.name="label"/>', "\n  {}\n", "{}"),
        (
            '<key id="k" yfiles.type="nodegraphics"/>',
            '<y:ShapeNode><y:NodeLabel hasText="false"/><y:NodeLabel>{}<y:LabelModel/></y:NodeLabel></y:ShapeNode>',
            "<y:PolyLineEdge><y:EdgeLabel>{}<y:PreferredPlacementDescriptor/>\n</y:EdgeLabel></y:PolyLineEdge>",
        ),
        (
            '<key id="k" attr.name="NodeLabels"/>',
            "<y:Label>\n<y:Label.Text><![CDATA[{}]]></y:Label.Text></y:Label>",
            '<y:Label Text="{}"/>',
        ),
    ],
    ids=["indented", "yEd", "yEd Live"],
)
def test_graphml_labels_are_found_wherever_they_are_written(graphml, key, node, edge):
    content = (
        f'<node id="a"><data key="k">{node.format("web")}</data></node>'
        f'<node id="b"><data key="k">{node.format("db")}</data></node>'
        f'<edge source="a" target="b"><data key="k">{edge.format("calls")}</data></edge>'
    )
    assert_is_web_calls_db(graphml(key, content))


@pytest.mark.parametrize(
    "key", ['<key id="kind" for="node">', '<key id="kind" attr.name="kind">', '<key id="kind" for="all">']
)
def test_a_graphml_key_needs_no_name_and_no_domain(graphml, key):
    keys = f'{key}<default>db</default></key><key id="label" for="edge"><default>calls</default></key>'
    content = '<node id="a"><data key="kind">web</data></node><node id="b"/><edge source="a" target="b"/>'
    assert_is_web_calls_db(graphml(keys, content))


def test_a_drawn_label_yields_to_an_attribute_and_stays_with_its_own_node(graphml):
    drawn = '<data key="g"><y:NodeLabel>{}</y:NodeLabel></data>'
    inner = f'<node id="b">{drawn.format("host 7")}<data key="type">db</data></node>'
    inner += f'<node id="c">{drawn.format("web")}</node>'
    batch = graphml(
        '<key id="g" yfiles.type="nodegraphics"/><key id="type"/>', f'<node id="a"><graph>{inner}</graph></node>'
    )
    assert batch.nodes(0) == (["a", "b", "c"], ["", "db", "web"])


def test_a_hyperedge_is_a_node_joined_to_its_members(graphml, caplog):
    caplog.set_level("INFO", "amiss")
    batch = graphml(
        '<key id="label"/>',
        '<node id="a"/><node id="b"/><node id="c"/>'
        '<hyperedge><endpoint node="a"/><endpoint node="b"/><endpoint node="c"/></hyperedge>'
        '<hyperedge id="a"><data key="label">bus</data><endpoint node="a"/><endpoint node="c"/></hyperedge>',
    )
    assert batch.nodes(0) == (["a", "b", "c", "hyperedge 0", "hyperedge a"], ["", "", "", "hyperedge", "hyperedge bus"])
    assert sorted(map(sorted, batch.edges(0).tolist())) == [[0, 3], [0, 4], [1, 3], [2, 3], [2, 4]]
    assert "Each hyperedge is read as one more node" in caplog.text


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('<node id="a"/><node id="a"/>', "two nodes have the id 'a'"),
        ("<node/>", "a node has no id"),
        ('<locator href="other.graphml"/>', "a locator puts its content in another file"),
        ('<node id="a"/><hyperedge><endpoint node="z"/></hyperedge>', "an edge names the unknown node 'z'"),
    ],
)
def test_a_graphml_graph_that_would_lose_nodes_is_named(graphml, content, problem):
    assert list(graphml("", content).problems) == [problem]
