"""From format 1 to format 2."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

Tree = dict[str, Any]

# Positions in version 1's array of incidents.
OLD_QUIET_ROWS = 2
OLD_IS_OPEN = 3
# Positions in version 2's: of the first slot's age and quiet rows, and of the first channel's owner.
AGE = 3
QUIET_ROWS = 7
OWNER = 267
INCIDENTS_LENGTH = 269


def _model_1_to_2(model: Tree) -> Tree:
    """Version 1 knew two date orders, guessed an embedding model's settings, and kept no group's identity or pauses."""
    schema = dict(model["schema"])
    schema["date_order"] = {True: "dmy", False: "mdy", None: None}[schema.pop("day_first")]
    if schema["embed"] is not None:
        schema["embed"] = {"name": schema["embed"], "pooling": ["mean"], "max_tokens": None}
    names = {"reach": "merge_radius", "tally": "duplicates", "library": "index"}
    groups: list[Tree] = [
        _renamed(group, names) | {"identity": model["identity"], "cadence": None} for group in model["groups"]
    ]
    for group in groups:
        detector = group["detector"]
        if "whitener" in detector:
            detector["whitener"] = _whitener_1_to_2(detector["whitener"])
        if "corpus" in detector:
            detector["corpus"]["longest"] = 2000  # characters that it read of a text
    method = model["method"] or None
    if method is None and schema["kind"] == "metrics" and not schema["ordered"]:
        method = "birch"  # it was the default, which is now another method
    return model | {"schema": schema, "groups": groups, "method": method}


def _whitener_1_to_2(matrix: Any) -> Tree:
    """A whole symmetric matrix becomes its axes, a gain along each, and one scale."""
    stretches, axes = np.linalg.eigh(matrix)
    largest = stretches[-1]
    return {"axes": np.ascontiguousarray(axes), "gains": stretches / largest - 1, "scale": float(largest)}


def _state_1_to_2(state: Tree) -> Tree:
    """Version 1 kept each part of the groups' states in a list of its own, and only the number of an open incident."""
    ledgers = {tuple(key): ledger for key, ledger in state["ledgers"]}
    numbers = {tuple(key): number for key, number in state["last_incidents"]}
    groups = []
    for key, track in state["tracks"]:
        incidents = {}
        if track["follower"]["incidents"][OLD_IS_OPEN]:
            incidents[0] = {"number": numbers[tuple(key)], "group": key, "told_as": track["cause"]}
        group = {
            "identity": state["model"],
            "track": _track_1_to_2(track),
            "side_track": None,
            "cache": _cache_1_to_2(ledgers.get(tuple(key))),
            "tracker": {"group": key, "open": incidents},
        }
        groups.append([key, group])
    return {"model": state["model"], "incidents": state["incidents"], "groups": groups}


def _track_1_to_2(track: Tree) -> Tree:
    """Its score becomes the one channel of the incidents, whose envelope is still to be begun.

    An open incident takes the first slot, at an age of 1 and with its quiet rows, and owns that channel.
    """
    old = track["follower"]
    incidents = np.zeros(INCIDENTS_LENGTH)
    if old["incidents"][OLD_IS_OPEN]:
        incidents[AGE] = 1
        incidents[QUIET_ROWS] = old["incidents"][OLD_QUIET_ROWS]
        incidents[OWNER] = 1
    follower = {name: old[name] for name in ("recent", "weights", "waiting")}
    follower |= {"state": np.r_[old["dials"], np.zeros(24)], "pending": old["seats"], "incidents": incidents}
    return track | {"detector": track["detector"].ravel(), "follower": follower}


def _cache_1_to_2(ledger: Tree | None, latest: float = -np.inf) -> Tree:
    """A ledger of the rows seen becomes a cache. Without one, the cache is empty but knows the `latest` time."""
    empty = {"prints": np.empty(0, np.int64), "seconds": np.empty(0), "numbers": np.empty((0, 5)), "horizon": -np.inf}
    old: Tree = ledger or empty | {"blame": {}}
    seconds = old["seconds"]
    count = len(seconds)
    latest = seconds.max(initial=latest)
    first_at_latest = np.searchsorted(seconds, latest)
    shared_times = np.count_nonzero(np.diff(seconds) == 0)
    state = np.array([count, count, latest, first_at_latest, old["horizon"], -1, 0, 0, count, shared_times], float)
    numbers = np.c_[old["numbers"], np.zeros((count, 2))]
    blame = {row_hash: [*why, None] for row_hash, why in old["blame"].items()}
    return {"row_hashes": old["prints"], "seconds": seconds, "numbers": numbers, "blame": blame, "state": state}


def _monitor_1_to_2(monitor: Tree) -> Tree:
    """Version 1 assembled incidents in the monitor. Its weak ones had not paged, and so count as not yet told."""
    streams = _state_1_to_2(monitor["streams"])
    states = {tuple(key): state for key, state in streams["groups"]}
    groups = []
    for group in map(dict, monitor["groups"]):
        del group["lead"]
        incident = _incident_1_to_2(group.pop("incident"))
        groups.append(group | {"silence": _incident_1_to_2(group["silence"])})
        state = states.get(tuple(map(_key_1, group["name"])))
        if state is not None:
            if incident:
                state["tracker"]["open"][0] = incident
            state["cache"] = _cache_1_to_2(None, group["last"] + 1e-6)  # its last row is late, if sent again
    waiting = [
        notice | {"event": notice["event"].replace("paged", "opened"), "incident": _incident_1_to_2(notice["incident"])}
        for notice in monitor["waiting"]
        if notice["incident"]["paged_as"] is not None
    ]
    books = {"serial": monitor["serial"], "blindness": _incident_1_to_2(monitor["outage"])}
    progress = {"groups": groups, "books": books, "waiting": waiting, "cursor": monitor["cursor"], "remembered": {}}
    return {"streams": streams, "progress": progress, "recording": _rows_1_to_2(monitor["recording"]), "identity": "1"}


def _rows_1_to_2(recording: Any) -> Any:
    """Version 1 marked the rows that lacked some field, in a column of its own."""
    import pyarrow as pa

    if not len(recording):
        return recording
    table = pa.ipc.open_stream(recording.data).read_all()
    table = table.select([name for name in table.column_names if name != "(partial)"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _key_1(word: str) -> str:
    """How version 1 made a group's key from its name."""
    folded = unicodedata.normalize("NFKC", word).casefold()
    return {"yes": "true", "no": "false"}.get(folded, re.sub(r"^(-*\d+)\.0$", r"\1", folded))


def _incident_1_to_2(old: Tree | None) -> Tree | None:
    if old is None:
        return None
    topic, _, number = old["name"].rpartition("-")
    causes = {old["cause"]: {"rows": 1, "size": 0.0, "position": -1, "phrase": old["reason"]}}
    kept = {name: old[name] for name in ("group", "start", "end", "p_value", "shifted")}
    return kept | {"number": int(number), "topic": topic, "told_as": old["paged_as"], "causes": causes}


def _renamed(tree: Tree, names: dict[str, str]) -> Tree:
    """A copy of nested dicts, with some keys renamed at every depth."""
    return {
        names.get(key, key): _renamed(value, names) if isinstance(value, dict) else value for key, value in tree.items()
    }


STEPS: dict[str, Callable[[Tree], Tree]] = {"model": _model_1_to_2, "state": _state_1_to_2, "monitor": _monitor_1_to_2}
