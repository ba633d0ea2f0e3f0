"""Express what an earlier release stored in today's terms. No other code knows of old format versions.

A change to a stored record, or to the meaning of a position in a stored array, raises `VERSION` and adds one
function here. It takes the content as plain dicts, lists and arrays, and returns the next version's.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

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
    """Version 1 kept each part of the groups' states in a list of its own, and only the number of an open incident."""
    ledgers, numbers = ({tuple(key): each for key, each in state[name]} for name in ("ledgers", "last_incidents"))
    groups = []
    for key, track in state["tracks"]:
        incident = {"number": numbers[tuple(key)], "group": key} if track["follower"]["incidents"][3] else None
        group = {
            "identity": state["model"],
            "track": _renamed(track, {"dials": "state", "seats": "pending"}),
            "side_track": None,
            "cache": _cache_1_to_2(ledgers.get(tuple(key))),
            "tracker": {"group": key, "incident": incident},
        }
        groups.append([key, group])
    return {"model": state["model"], "incidents": state["incidents"], "groups": groups}


def _cache_1_to_2(ledger: Tree | None, latest: float = -np.inf) -> Tree:
    empty = {"prints": np.empty(0, np.int64), "seconds": np.empty(0), "numbers": np.empty((0, 5)), "horizon": -np.inf}
    old: Tree = ledger or empty | {"blame": {}}
    seconds, count = old["seconds"], len(old["seconds"])
    latest, shared = seconds.max(initial=latest), np.count_nonzero(np.diff(seconds) == 0)
    state = np.array(
        [count, count, latest, np.searchsorted(seconds, latest), old["horizon"], -1, 0, 0, count, shared], float
    )
    numbers = np.c_[old["numbers"], np.zeros(count)]
    return {"row_hashes": old["prints"], "seconds": seconds, "numbers": numbers, "blame": old["blame"], "state": state}


def _monitor_1_to_2(monitor: Tree) -> Tree:
    """In version 1 the monitor assembled incidents itself, and only its reason showed that a row was settling."""
    streams = _state_1_to_2(monitor["streams"])
    states, groups = {tuple(key): state for key, state in streams["groups"]}, []
    for group in map(dict, monitor["groups"]):
        lead, incident = group.pop("lead"), _incident_1_to_2(group.pop("incident"))
        groups.append(group | {"silence": _incident_1_to_2(group["silence"])})
        if (state := states.get(tuple(map(_key_1, group["name"])))) is not None:
            alarms = [
                _renamed(alarm, {"row": "index", "time": "seconds"})
                | {"position": -1, "score": 0.0, "settling": alarm["reason"].startswith("settling after ")}
                for alarm in lead
            ]
            state["tracker"] |= {"rows": group["rows"], "lead": alarms, "incident": incident}
            state["cache"] = _cache_1_to_2(None, group["last"] + 1e-6)  # its last row is late, if sent again
    waiting = [notice | {"incident": _incident_1_to_2(notice["incident"])} for notice in monitor["waiting"]]
    return monitor | {
        "streams": streams,
        "groups": groups,
        "outage": _incident_1_to_2(monitor["outage"]),
        "waiting": waiting,
    }


def _key_1(word: str) -> str:
    """How version 1 made a group's key from its name."""
    folded = unicodedata.normalize("NFKC", word).casefold()
    return {"yes": "true", "no": "false"}.get(folded, re.sub(r"^(-*\d+)\.0$", r"\1", folded))


def _incident_1_to_2(old: Tree | None) -> Tree | None:
    if old is None:
        return None
    topic, _, number = old["name"].rpartition("-")
    causes = {
        old["cause"]: {"rows": 1, "p_value": old["p_value"], "score": 0.0, "position": -1, "reason": old["reason"]}
    }
    kept = {name: old[name] for name in ("group", "start", "end", "p_value", "shifted", "paged_as")}
    return kept | {"number": int(number), "topic": topic, "causes": causes}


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
