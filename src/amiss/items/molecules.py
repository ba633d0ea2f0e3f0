"""Molecules as graphs, through RDKit."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from amiss.core.extras import require
from amiss.items.graphs import GraphBatch

BONDS = {"1": "single", "1.5": "aromatic", "2": "double", "3": "triple", "4": "quadruple"}  # by an edge's label


def chemistry() -> Any:
    return require("rdkit.Chem", "chem")


@contextmanager
def quietly() -> Iterator[Any]:
    """`rdkit.Chem`, with RDKit's logging to standard error turned off."""
    with require("rdkit.rdBase", "chem").BlockLogs():
        yield chemistry()


def parsed(texts: Iterable[str], parser: str) -> Iterator[Any]:
    """Yield a molecule for each text, or else a phrase on what is wrong with it. `parser` names RDKit's function."""
    with quietly() as chem:
        parse = getattr(chem, parser)
        for text in texts:
            smiles, bar, _ = text.partition("|") if parser == "MolFromSmiles" else ("", "", "")
            if not text.strip():
                yield "it is empty"
            elif not smiles.isascii():  # RDKit would stop at the first such character, and return what came before
                yield "it holds characters that SMILES does not"
            elif (molecule := parse(text)) is not None:
                yield molecule
            elif bar and parse(smiles) is not None:
                yield "RDKit cannot read its CXSMILES extension"
            else:
                yield _problem(chem, parse(text, sanitize=False))


def _problem(chem: Any, unsanitised: Any) -> str:
    problems = [] if unsanitised is None else chem.DetectChemistryProblems(unsanitised)
    return " ".join(problems[0].Message().split()) if problems else "its syntax is wrong"


def batch_of(molecules: Iterable[Any]) -> GraphBatch:
    """An atom's label is its element, hydrogens and charge: without those an acid looks like an ester.

    None, or a string that says what is wrong, stands for an unreadable record and gives an empty graph.
    """
    chem = chemistry()
    atoms: list[str] = []
    names = []
    bonds = []
    ends = []
    sizes = []
    binaries: list[bytes | None] = []
    problems: list[str | None] = []
    for given in molecules:
        molecule = _normalised(chem, given)
        if isinstance(molecule, str):
            sizes.append(0)
            binaries.append(None)
            problems.append(molecule)
            continue
        sizes.append(molecule.GetNumAtoms())
        binaries.append(molecule.ToBinary())
        problems.append(None)
        first = len(atoms)
        for index in range(sizes[-1]):
            atom = molecule.GetAtomWithIdx(index)
            element = atom.GetSymbol()
            names.append(f"{element}{index}")
            atoms.append(atom_label(element, atom.GetTotalNumHs(), atom.GetFormalCharge()))
        for index in range(molecule.GetNumBonds()):
            bond = molecule.GetBondWithIdx(index)
            ends.append((first + bond.GetBeginAtomIdx(), first + bond.GetEndAtomIdx()))
            bonds.append(bond.GetBondTypeAsDouble())
    sources, targets = np.array(ends, dtype=np.int64).reshape(-1, 2).T
    return GraphBatch.from_edges(
        sizes,
        sources,
        targets,
        node_labels=atoms,
        edge_labels=bonds,
        molecules=np.array(binaries, dtype=object),
        problems=np.array(problems, dtype=object),
        node_names=np.array(names, dtype=object),
    )


def atom_label(element: str, hydrogens: int, charge: int) -> str:
    """Write a label such as `C`, `OH1` or `NH3+1`."""
    label = element
    if hydrogens:
        label += f"H{hydrogens}"
    if charge:
        label += f"{charge:+}"
    return label


def element_of(label: str) -> str:
    """The element in an `atom_label`."""
    return label[:2] if label[1:2].islower() else label[:1]


def _normalised(chem: Any, molecule: Any) -> Any:
    """One form for each molecule, whether it came with its hydrogens drawn, kekulised or not sanitised."""
    if molecule is None or isinstance(molecule, str):
        return molecule or "RDKit gave no molecule"
    try:
        hydrogens = chem.RemoveHsParameters()
        hydrogens.removeIsotopes = True
        plain = chem.RemoveHs(molecule, hydrogens)
    except chem.MolSanitizeException as error:
        return " ".join(str(error).split())
    return plain if plain.GetNumAtoms() else "it has no atoms"


def fragment(binary: bytes, worst: list[int], radius: int) -> str:
    """Write the SMILES of the worst atom, those of the `worst` that it touches, and all within `radius` bonds."""
    chem = chemistry()
    molecule = chem.Mol(binary)

    def around(atoms: set[int]) -> set[int]:
        return atoms | {other.GetIdx() for atom in atoms for other in molecule.GetAtomWithIdx(atom).GetNeighbors()}

    atoms = around(set(worst[:1])) & set(worst)
    for _ in range(radius):
        atoms = around(atoms)
    return str(chem.MolFragmentToSmiles(molecule, sorted(atoms)))
