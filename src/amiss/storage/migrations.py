"""Express what an earlier release stored in today's terms. No other code knows of old format versions.

A change to a stored record, or to the meaning of a position in a stored array, raises `VERSION` and adds one
function here. It takes the content as plain dicts, lists and arrays, and returns the next version's.
"""

from collections.abc import Callable
from typing import Any

Tree = dict[str, Any]


def _model_1_to_2(model: Tree) -> Tree:
    """Version 1 knew two date orders, guessed an embedding model's settings, and kept no group's identity or pauses."""
    schema = dict(model["schema"])
    schema["date_order"] = {True: "dmy", False: "mdy", None: None}[schema.pop("day_first")]
    if schema["embed"] is not None:
        schema["embed"] = {"name": schema["embed"], "pooling": ["mean"], "max_tokens": None}
    names = {"reach": "merge_radius", "tally": "duplicates", "library": "index"}
    groups = [_renamed(group, names) | {"identity": model["identity"], "cadence": None} for group in model["groups"]]
    return model | {"schema": schema, "groups": groups}


def _state_1_to_2(state: Tree) -> Tree:
    tracks = [[key, _renamed(track, {"dials": "state", "seats": "pending"})] for key, track in state["tracks"]]
    return state | {"tracks": tracks, "baselines": [[key, state["model"]] for key, _ in state["tracks"]]}


def _monitor_1_to_2(monitor: Tree) -> Tree:
    """In version 1, only its reason showed that a row was settling."""

    def marked(alarm: Tree) -> Tree:
        return alarm | {"settling": alarm["reason"].startswith(f"settling after {alarm['cause']}")}

    groups = [group | {"lead": list(map(marked, group["lead"]))} for group in monitor["groups"]]
    return monitor | {"streams": _state_1_to_2(monitor["streams"]), "groups": groups}


def _renamed(tree: Tree, names: dict[str, str]) -> Tree:
    return {
        names.get(key, key): _renamed(value, names) if isinstance(value, dict) else value for key, value in tree.items()
    }


# For each version after the first, and each format, the step from the version before.
STEPS: list[dict[str, Callable[[Tree], Tree]]] = [
    {"model": _model_1_to_2, "state": _state_1_to_2, "monitor": _monitor_1_to_2},
]
VERSION = 1 + len(STEPS)


def migrated(content: Tree, format_name: str, version: int) -> Tree:
    """The content of a file of that version, as the current version would hold it."""
    for step in STEPS[version - 1 :]:
        content = step[format_name](content)
    return content
