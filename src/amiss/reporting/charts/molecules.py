"""Draw a molecule with its blamed atoms coloured. It is a picture in a chart, so it zooms as charts do."""

import base64

import numpy as np

from amiss.core.extras import require
from amiss.items.molecules import chemistry
from amiss.reporting.charts.figures import RED, Chart, dots, numbers

BOND_LENGTH = 45  # pixels of the picture
VIEW = np.array([340, 260])  # pixels of a phone's chart
LEAST_SCALE = 0.4  # at which its letters can be read. A larger molecule opens at its first blamed atom.
HIGHLIGHT = (1.0, 0.68, 0.4)  # red, green and blue: an orange behind which black letters can be read


def molecule_chart(binary: bytes, blamed: dict[int, str]) -> Chart:
    """`blamed` gives the name of each atom to colour."""
    draw = require("rdkit.Chem.Draw.rdMolDraw2D", "chem")
    molecule = chemistry().Mol(binary)
    molecule.RemoveAllConformers()
    for atom, name in blamed.items():
        molecule.GetAtomWithIdx(atom).SetProp("atomNote", name)
    picture = draw.MolDraw2DSVG(-1, -1)  # as large as the molecule needs
    options = picture.drawOptions()
    options.annotationFontScale = 0.7
    options.scalingFactor = BOND_LENGTH / 1.5  # RDKit's bonds are 1.5 long
    options.useBWAtomPalette()
    colours = dict.fromkeys(blamed, HIGHLIGHT)
    draw.PrepareAndDrawMolecule(
        picture, molecule, highlightAtoms=list(blamed), highlightAtomColors=colours, highlightBonds=[]
    )
    picture.FinishDrawing()

    size = np.array([picture.Width(), picture.Height()])
    places = np.array([list(picture.GetDrawCoords(atom)) for atom in blamed]).reshape(-1, 2)
    is_whole = bool((LEAST_SCALE * size <= VIEW).all()) or not blamed
    centre = size / 2 if is_whole else places[0]
    reach = np.maximum(size, VIEW) / 2 if is_whole else VIEW / LEAST_SCALE / 2
    left, top = (centre - reach).tolist()
    right, bottom = (centre + reach).tolist()

    source = "data:image/svg+xml;base64," + base64.b64encode(picture.GetDrawingText().encode()).decode()
    image = {"source": source, "xref": "x", "yref": "y", "x": 0, "y": 0, "layer": "below", "sizing": "stretch"}
    layout = {
        "images": [image | {"sizex": picture.Width(), "sizey": picture.Height()}],
        "xaxis": {"visible": False, "range": [left, right]},
        "yaxis": {"visible": False, "range": [bottom, top], "scaleanchor": "x"},
        "showlegend": False,
        "margin": {"t": 4},
    }
    atoms = dots(numbers(places[:, 0]), places[:, 1], "to blame", RED, size=14, hover=blamed.values(), opacity=0)
    note = "" if is_whole else f"A part of its {molecule.GetNumAtoms():,} atoms. Zoom out for the rest."
    return Chart("", [atoms], layout, int(VIEW[1]) + 20, note)
