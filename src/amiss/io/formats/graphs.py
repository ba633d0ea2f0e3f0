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
    r"(?=.*[CcNOn\[])(?:Cl|Br|[BCNOPSFIbcnops*]|\[[^\]\s]+\])(?:Cl|Br|[BCNOPSFIbcnops*\d%=#$:/\\().+@-]|\[[^\]\s]+\])*"
)
# A line holds a SMILES string, perhaps with a CXSMILES extension between bars, and then perhaps a name.
SMILES_LINE = re.compile(r"(\S+(?:\s+\|[^|]*\|?)?)\s*(.*)", re.DOTALL)
FIELD = re.compile(r"^>[^<\n]*<(.[^>\n]*)>.*\n((?:.+\n?)*)", re.MULTILINE)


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
        for item in items[:100]
    )


def from_objects(items: list[Any], name: str) -> Table:
    """Batches, networkx graphs or RDKit molecules."""
    if all(isinstance(item, GraphBatch) for item in items):
        return _table_of(GraphBatch.concatenate(items) if items[1:] else items[0], name)
    if any(hasattr(item, "GetAtoms") for item in items):
        found = [item if hasattr(item, "GetAtoms") else None for item in items]
        titles = [each.GetProp("_Name") if each is not None and each.HasProp("_Name") else "" for each in found]
        return _table_of(_with_titles(molecules.batch_of(found), titles), name)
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
    found = [each for file, content in files.items() for each in graphml.read(content(), Path(file).stem)]
    return _table_of(networks.batch_of(found), name)


def joined(tables: Sequence[Table]) -> GraphBatch | None:
    """The graphs of several files as one batch, or None if they hold none."""
    batches = [table.graphs for table in tables if table.graphs is not None]
    if batches and (others := [table.name for table in tables if table.graphs is None]):
        raise AmissError(f"{others[0]} holds no graphs, unlike the files beside it")
    return GraphBatch.concatenate(batches) if batches else None


def is_graphml(data: bytes) -> bool:
    return bool(re.match(rb"[^\w<]*(<[?!].*?)?<graphml", data[:4000].replace(b"\0", b""), re.DOTALL))


def is_sdf(text: str) -> bool:
    return bool(re.search(r"^M  END\s*$", text[:200_000], re.MULTILINE))


def from_sdf(text: str, name: str) -> Table:
    """Each record is parsed alone, so that a broken one cannot swallow the next."""
    records = re.split(r"^\$\$\$\$[^\n]*\n?", text, flags=re.MULTILINE)
    records = records if records[-1].strip() else records[:-1]
    fields = pd.DataFrame([{key: value.strip() for key, value in FIELD.findall(record)} for record in records])
    titles = [record.partition("\n")[0].strip() for record in records]
    batch = molecules.batch_of(molecules.parsed(records, "MolFromMolBlock"))
    table = _table_of(_with_titles(batch, titles), name)
    lines: Ints = np.cumsum([1, *(record.count("\n") + 1 for record in records[:-1])])
    return replace(table, frame=table.frame.join(fields.drop(columns="graph", errors="ignore")), lines=lines)


def are_smiles(lines: list[str]) -> bool:
    """Whether most lines begin with a SMILES string, and those vary too much to be ordinary words."""
    starts = [line.split()[0] for line in lines[:200] if line.split()]
    fitting = [start for start in starts if SMILES.fullmatch(start)]
    return len(fitting) > 0.8 * len(starts) and len(set(fitting)) > 0.3 * len(starts) and max(map(len, fitting)) > 3


def is_smiles_file(text: str, name: str) -> bool:
    """Whether the lines hold a SMILES string and at most a name. The bars and commas of CXSMILES split no cells."""
    lines = [line.strip() for line in text[:200_000].split("\n")[:200] if not line.startswith("#")]
    records = [found for line in lines if (found := SMILES_LINE.match(line))]
    if not records or any("\t" in record[2] for record in records):
        return False
    first = records[0][0]
    has_no_columns = SMILES.fullmatch(first.split()[0]) or first.casefold().split() == ["smiles", "name"]
    return bool(has_no_columns) and (name.lower().endswith(".smi") or are_smiles(lines))


def from_smiles_lines(lines: list[str], name: str, first_line: int) -> Table:
    """A SMILES string on each line, and perhaps a name after it. Blank lines, comments and a header are no records."""
    parts = {
        at + first_line: found.groups()
        for at, line in enumerate(lines)
        if (found := SMILES_LINE.match(line.strip())) and found[1][0] not in "#`"
    }
    frame = pd.DataFrame.from_dict(parts, orient="index", columns=["smiles", "name"])
    frame = frame[~frame["smiles"].str.casefold().isin(("smiles", "cxsmiles"))]
    frame = frame if (frame["name"] != "").any() else frame[["smiles"]]
    return Table(frame.reset_index(drop=True), name, lines=frame.index.to_numpy(), kind="graphs")


def from_smiles(table: Table, column: str) -> GraphBatch:
    texts = ["" if pd.isna(cell) is True else cell for cell in table.frame[column]]
    if any(hasattr(cell, "GetAtoms") for cell in texts):
        return molecules.batch_of(cell if hasattr(cell, "GetAtoms") else None for cell in texts)
    return molecules.batch_of(molecules.parsed((str(text).strip() for text in texts), "MolFromSmiles"))
