"""Recognise graphs in files and in memory, and make a table with one row for each."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from amiss.core.arrays import Ints
from amiss.errors import AmissError
from amiss.io.formats import adjacency, graphml, networks, tu
from amiss.io.table import Table
from amiss.items import molecules
from amiss.items.graphs import GraphBatch

SMILES = re.compile(
    r"""
    (?=.*[CcNOn\[])                                              # somewhere, a common atom
    (?: Cl | Br | [BCNOPSFIbcnops*] | \[[^\]\s]+\] )             # an atom
    (?: Cl | Br | [BCNOPSFIbcnops*\d%=#$:/\\().+@-] | \[[^\]\s]+\] )*    # atoms, bonds, rings and branches
    """,
    re.VERBOSE,
)
# A line holds a SMILES string, perhaps with a CXSMILES extension between bars, and then perhaps a name.
SMILES_LINE = re.compile(r"(\S+(?:\s+\|[^|]*\|?)?)\s*(.*)", re.DOTALL)
FIELD = re.compile(r"^>[^<\n]*<(.[^>\n]*)>.*\n((?:.+\n?)*)", re.MULTILINE)  # of an SDF record: its name and value

# How much of an input is looked at to recognise it.
SAMPLE_OBJECTS = 100
SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 200_000  # enough for the first record of an SDF file to end
XML_PROLOG = 4000  # bytes

SMILES_SHARE = 0.8  # of the lines must begin with a SMILES string, which leaves room for broken ones
DISTINCT_SHARE = 0.3  # of those must differ, as a log's `INFO` is valid SMILES too
LONGEST_WORD = 3  # characters. Some string must be longer, as `NO` and `ON` are valid too.


def _table_of(batch: GraphBatch, name: str) -> Table:
    """The graphs' classes become the column `class`, which is no label unless the user says so."""
    columns = {"graph": batch.ids} | ({} if batch.labels is None else {"class": batch.labels})
    return Table(pd.DataFrame(columns), name, kind="graphs", graphs=batch)


def _with_titles(batch: GraphBatch, titles: list[str]) -> GraphBatch:
    """Use the molecules' titles as their ids, if every one has a title."""
    return replace(batch, ids=np.array(titles, dtype=object)) if all(titles) else batch


def are_graphs(items: list[Any]) -> bool:
    """Whether the list holds batches, RDKit molecules or networkx graphs. Neither library is imported."""
    return any(
        isinstance(item, GraphBatch) or hasattr(item, "GetAtoms") or hasattr(item, "is_directed")
        for item in items[:SAMPLE_OBJECTS]
    )


def from_objects(items: list[Any], name: str) -> Table:
    """Batches, networkx graphs or RDKit molecules."""
    if all(isinstance(item, GraphBatch) for item in items):
        return _table_of(GraphBatch.concatenate(items) if items[1:] else items[0], name)
    if any(hasattr(item, "GetAtoms") for item in items):
        readable = [item if hasattr(item, "GetAtoms") else None for item in items]
        titles = [item.GetProp("_Name") if item is not None and item.HasProp("_Name") else "" for item in readable]
        return _table_of(_with_titles(molecules.batch_of(readable), titles), name)
    return _table_of(networks.from_networkx(items), name)


def from_matrices(source: object, name: str) -> Table | None:
    """Adjacency matrices, or None if the source is something else."""
    matrices = adjacency.matrices_in(source)
    return None if matrices is None else _table_of(adjacency.batch_of(matrices), name)


def from_files(files: Mapping[str, Callable[[], bytes]], name: str) -> Table:
    """A TU set, or GraphML files. `files` gives the content of each by its name."""
    files = {file: content for file, content in files.items() if not Path(file).name.startswith(".")}
    if any(file.endswith(tu.EDGES) for file in files):
        return _table_of(tu.read(files, name), name)
    graphs = [graph for file, content in files.items() for graph in graphml.read(content(), Path(file).stem)]
    return _table_of(networks.batch_of(graphs), name)


def joined(tables: Sequence[Table]) -> GraphBatch | None:
    """The graphs of several files as one batch, or None if they hold none."""
    batches = [table.graphs for table in tables if table.graphs is not None]
    others = [table.name for table in tables if table.graphs is None]
    if batches and others:
        raise AmissError(f"{others[0]} holds no graphs, unlike the files beside it")
    return GraphBatch.concatenate(batches) if batches else None


def is_graphml(data: bytes) -> bool:
    start = data[:XML_PROLOG].replace(b"\0", b"")  # it may be UTF-16
    return bool(re.match(rb"[^\w<]*(<[?!].*?)?<graphml", start, re.DOTALL))


def is_sdf(text: str) -> bool:
    return bool(re.search(r"^M  END\s*$", text[:SAMPLE_CHARACTERS], re.MULTILINE))


def from_sdf(text: str, name: str) -> Table:
    """Each record is parsed alone, so that a broken one cannot swallow the next."""
    records = re.split(r"^\$\$\$\$[^\n]*\n?", text, flags=re.MULTILINE)
    if not records[-1].strip():
        records.pop()
    fields = pd.DataFrame([{key: value.strip() for key, value in FIELD.findall(record)} for record in records])
    titles = [record.partition("\n")[0].strip() for record in records]
    batch = molecules.batch_of(molecules.parsed(records, "MolFromMolBlock"))
    table = _table_of(_with_titles(batch, titles), name)
    lines: Ints = np.cumsum([1, *(record.count("\n") + 1 for record in records[:-1])])
    return replace(table, frame=table.frame.join(fields.drop(columns="graph", errors="ignore")), lines=lines)


def are_smiles(lines: list[str]) -> bool:
    """Whether most lines begin with a SMILES string, and those vary too much to be ordinary words."""
    starts = [line.split()[0] for line in lines[:SAMPLE_LINES] if line.split()]
    fitting = [start for start in starts if SMILES.fullmatch(start)]
    return (
        len(fitting) > SMILES_SHARE * len(starts)
        and len(set(fitting)) > DISTINCT_SHARE * len(starts)
        and max(map(len, fitting)) > LONGEST_WORD
    )


def is_smiles_file(text: str, name: str) -> bool:
    """Whether the lines hold a SMILES string and at most a name. The bars and commas of CXSMILES split no cells."""
    lines = [line.strip() for line in text[:SAMPLE_CHARACTERS].split("\n")[:SAMPLE_LINES] if not line.startswith("#")]
    records = list(filter(None, map(SMILES_LINE.match, lines)))
    if not records or any("\t" in record[2] for record in records):
        return False
    first = records[0][0]
    has_no_columns = SMILES.fullmatch(first.split()[0]) or first.casefold().split() == ["smiles", "name"]
    return bool(has_no_columns) and (name.lower().endswith(".smi") or are_smiles(lines))


def from_smiles_lines(lines: list[str], name: str, first_line: int) -> Table:
    """A SMILES string on each line, and perhaps a name after it. Blank lines, comments and a header are no records."""
    parts = {}
    for number, line in enumerate(lines, first_line):
        match = SMILES_LINE.match(line.strip())
        if match and match[1][0] not in "#`":
            parts[number] = match.groups()
    frame = pd.DataFrame.from_dict(parts, orient="index", columns=["smiles", "name"])
    frame = frame[~frame["smiles"].str.casefold().isin(("smiles", "cxsmiles"))]
    if (frame["name"] == "").all():
        frame = frame[["smiles"]]
    return Table(frame.reset_index(drop=True), name, lines=frame.index.to_numpy(), kind="graphs")


def from_smiles(table: Table, column: str) -> GraphBatch:
    """Parse a column of SMILES strings, or take one of RDKit molecules as it is."""
    texts = ["" if pd.isna(cell) is True else cell for cell in table.frame[column]]
    if any(hasattr(cell, "GetAtoms") for cell in texts):
        return molecules.batch_of(cell if hasattr(cell, "GetAtoms") else None for cell in texts)
    return molecules.batch_of(molecules.parsed((str(text).strip() for text in texts), "MolFromSmiles"))
