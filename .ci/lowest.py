"""Print pip's constraints for the lowest version that pyproject.toml allows of each library that users install."""

import tomllib
from pathlib import Path

TOOLS = "dev", "docs"  # extras that only contributors install

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
requirements = list(project["dependencies"])
for extra, libraries in project["optional-dependencies"].items():
    if extra not in TOOLS:
        requirements += libraries

for requirement in requirements:
    name, bounds = requirement.split(">=")  # every library must have a lower bound
    name = name.partition("[")[0]  # a constraint may name no extra
    lowest = bounds.partition(",")[0]
    print(f"{name}=={lowest}")
