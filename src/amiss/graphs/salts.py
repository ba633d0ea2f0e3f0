"""Split a salt or a solvate into its neutral parent and its counter-ions."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Ints
from amiss.core.compiled import kernel
from amiss.core.extras import require
from amiss.items import molecules
from amiss.items.graphs import GraphBatch, Neighbors

SALT_METALS = ("Li", "Na", "K", "Mg", "Ca")  # a bond from one to N, O or S is a way to draw a salt
MIN_COMPONENT = 0.5  # of the parent's atoms: an uncommon fragment so large makes a mixture, and stays in the graph

# Familiar whatever training held: the usual counter-ions of drugs, and solvents of crystallisation.
COMMON = {
    "H": "proton", "Li": "lithium", "Na": "sodium", "K": "potassium", "Mg": "magnesium", "Ca": "calcium", "Zn": "zinc",
    "Cl": "chloride", "Br": "bromide", "I": "iodide", "N": "ammonium", "O": "water", "CO": "methanol", "CCO": "ethanol",
    "OS(=O)(=O)O": "sulfate", "OP(=O)(O)O": "phosphate", "O[N+](=O)[O-]": "nitrate", "OC(=O)O": "carbonate",
    "CS(=O)(=O)O": "mesylate", "OS(=O)(=O)c1ccccc1": "besylate", "Cc1ccc(cc1)S(=O)(=O)O": "tosylate",
    "COS(=O)(=O)O": "methyl sulfate", "OC=O": "formate", "CC(=O)O": "acetate", "OC(=O)C(F)(F)F": "trifluoroacetate",
    "CC(O)C(=O)O": "lactate", "OC(=O)C(=O)O": "oxalate", "OC(=O)CCC(=O)O": "succinate",
    "OC(=O)C=CC(=O)O": "maleate and fumarate", "OC(=O)CC(O)C(=O)O": "malate", "OC(=O)C(O)C(O)C(=O)O": "tartrate",
    "OC(=O)CC(O)(CC(=O)O)C(=O)O": "citrate", "OC(=O)c1ccccc1": "benzoate", "OCC(O)C(O)C(O)C(O)C(=O)O": "gluconate",
    "OC(=O)c1cc2ccccc2c(Cc2c(O)c(cc3ccccc23)C(=O)O)c1O": "pamoate", "NC(CO)(CO)CO": "tromethamine",
    "CNCC(O)C(O)C(O)C(O)CO": "meglumine", "C[N+](C)(C)CCO": "choline",
}  # fmt: skip


class Fragment(NamedTuple):
    """A connected part of a molecule, made neutral where a proton more or less can do that."""

    name: str  # its SMILES without stereo; for one atom, its element
    atoms: tuple[int, ...]  # their positions in the molecule
    labels: list[str]  # of those atoms


class Salt(NamedTuple):
    """What is judged of a molecule with several fragments. Its common counter-ions are left out."""

    parent: list[Fragment]  # several, for a mixture
    uncommon: list[Fragment]  # the fragments other than the largest and those in `COMMON`


def may_be_salts(batch: GraphBatch) -> Ints:
    """The molecules that have several fragments, a charge or a salt's metal. Any other is its own parent."""
    if batch.molecules is None:
        return np.empty(0, np.int64)
    shapes = batch.shapes
    may_be_salt = _are_disconnected(shapes.node_starts, shapes.edge_starts, shapes.neighbors)
    ionic_codes = [code for code, label in batch.node_texts.items() if _is_ionic(label)]
    if ionic_codes:
        ionic_atoms = np.flatnonzero(np.isin(shapes.node_codes, ionic_codes))
        may_be_salt[shapes.graphs_of(ionic_atoms)] = True
    return np.array([row for row in np.flatnonzero(may_be_salt) if batch.molecules[row] is not None], np.int64)


def _is_ionic(label: str) -> bool:
    return "+" in label or "-" in label or molecules.element_of(label) in SALT_METALS


def split(binary: bytes) -> Salt:
    """The parent is the largest fragment, preferring an organic one and then one that is no common counter-ion."""
    with molecules.quietly() as chem:
        fragments = _fragments(chem.Mol(binary))
    common = _common_names()

    def rank(fragment: Fragment) -> tuple[bool, bool, int, str]:
        is_organic = "C" in map(molecules.element_of, fragment.labels)
        return is_organic, fragment.name not in common, len(fragment.atoms), fragment.name

    distinct = {fragment.name: fragment for fragment in reversed(fragments)}  # the first of each name
    largest, *others = sorted(distinct.values(), key=rank, reverse=True)
    uncommon = [fragment for fragment in others if fragment.name not in common]
    components = [fragment for fragment in uncommon if len(fragment.atoms) >= MIN_COMPONENT * len(largest.atoms)]
    return Salt([largest, *components], uncommon)


def _fragments(molecule: Any) -> list[Fragment]:
    """The connected parts of an RDKit molecule, after its bonds to a salt's metals are broken."""
    chem = molecules.chemistry()
    uncharger, ionic_bond = _tools()
    bonds = molecule.GetSubstructMatches(ionic_bond)
    if bonds:
        molecule = _ionised(molecule, bonds)
    positions: list[tuple[int, ...]] = []
    pieces = chem.GetMolFrags(molecule, asMols=True, sanitizeFrags=False, fragsMolAtomMapping=positions)
    fragments = []
    for atoms, piece in zip(positions, map(uncharger.uncharge, pieces), strict=True):
        piece.UpdatePropertyCache(strict=False)
        labels = [
            molecules.atom_label(atom.GetSymbol(), atom.GetTotalNumHs(), atom.GetFormalCharge())
            for atom in map(piece.GetAtomWithIdx, range(len(atoms)))
        ]
        name = chem.MolToSmiles(piece, isomericSmiles=False) if len(atoms) > 1 else molecules.element_of(labels[0])
        fragments.append(Fragment(name, tuple(atoms), labels))
    return fragments


def _ionised(molecule: Any, bonds: list[tuple[int, int]]) -> Any:
    """The molecule with each bond from a metal to another atom turned into a pair of charges."""
    edited = molecules.chemistry().RWMol(molecule)
    for metal, other in bonds:
        edited.RemoveBond(metal, other)
        for atom, change in ((edited.GetAtomWithIdx(metal), 1), (edited.GetAtomWithIdx(other), -1)):
            atom.SetFormalCharge(atom.GetFormalCharge() + change)
    edited.UpdatePropertyCache(strict=False)
    return edited


@cache
def _tools() -> tuple[Any, Any]:
    """RDKit's neutraliser, and a pattern for a bond from a salt's metal to an uncharged N, O or S."""
    standardize = require("rdkit.Chem.MolStandardize.rdMolStandardize", "chem")
    return standardize.Uncharger(), molecules.chemistry().MolFromSmarts(f"[{','.join(SALT_METALS)}]-[#7,#8,#16;+0]")


@cache
def _common_names() -> frozenset[str]:
    """The keys of `COMMON`, spelt as `Fragment.name` is: an element as it stands, and any other as canonical SMILES."""
    chem = molecules.chemistry()
    return frozenset(name if name == name[:2].title() else chem.CanonSmiles(name) for name in COMMON)


@kernel
def _are_disconnected(node_starts: Ints, edge_starts: Ints, neighbors: Neighbors) -> Bools:
    """Whether a search from each graph's first node misses some of the others."""
    is_disconnected = np.zeros(len(node_starts) - 1, np.bool_)
    for graph in range(len(is_disconnected)):
        first = node_starts[graph]
        size = node_starts[graph + 1] - node_starts[graph]
        queue = np.zeros(size, np.int64)
        seen = np.zeros(size, np.bool_)
        done = 0
        waiting = min(size, 1)
        seen[:1] = True
        while done < waiting:
            node = first + queue[done]
            done += 1
            for other in neighbors[edge_starts[node] : edge_starts[node + 1]]:
                if not seen[other]:
                    queue[waiting] = other
                    seen[other] = True
                    waiting += 1
        is_disconnected[graph] = waiting < size
    return is_disconnected
