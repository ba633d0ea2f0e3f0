"""The state file, which carries streams on from one check to the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from amiss.core.storage import archive, atomic
from amiss.engine.baselines import Baselines
from amiss.engine.checker import Checker, CheckerState
from amiss.engine.dedup import HISTORY, MAX_HISTORY
from amiss.engine.params import CheckParams
from amiss.errors import AmissError

FORMAT = archive.Format("state", "delete it to start afresh from the model's baseline")
KNOWN_ROWS = 100_000  # of all groups together, which a check without a state knows again in a later chunk


@contextmanager
def kept_in(path: atomic.PathLike | None, baselines: Baselines, params: CheckParams) -> Iterator[Checker]:
    """A checker that holds a state file, if one is named. That is written only if the block ends well."""
    if path is None:
        yield Checker(baselines, replace(params, history=max(params.history, KNOWN_ROWS // len(baselines.groups))))
        return
    if not baselines.schema.ordered:
        raise AmissError(f"this model judges each {baselines.schema.noun} alone, so it has no state; drop --state")
    atomic.check_destination(path, FORMAT.file_type)
    with atomic.locked(path, "another check; wait for that one, or give each its own state file"):
        saved = None
        if Path(path).expanduser().exists():
            file = archive.read(path, FORMAT)
            if (saved := file.build(file.content, CheckerState)).model != baselines.identity:
                raise AmissError(f"{path} belongs to another model; {FORMAT.remedy}, or name another state file")
        yield (checker := Checker(baselines, replace(params, history=HISTORY, max_history=MAX_HISTORY), saved))
        archive.write(path, FORMAT, checker.saved())
