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
# A check without a state file remembers so many rows, of all groups together, to recognise them in a later chunk.
REMEMBERED_ROWS = 100_000


@contextmanager
def kept_in(path: atomic.PathLike | None, baselines: Baselines, params: CheckParams) -> Iterator[Checker]:
    """Yield a checker that resumes from the state file at `path`, or a fresh one if `path` is None.

    The file stays locked during the block, and is written only if the block ends without an error.
    """
    if path is None:
        history = max(params.history, REMEMBERED_ROWS // len(baselines.groups))
        yield Checker(baselines, replace(params, history=history))
        return
    if not baselines.schema.ordered:
        raise AmissError(f"this model judges each {baselines.schema.noun} alone, so it has no state; drop --state")
    atomic.check_destination(path, FORMAT.file_type)
    with atomic.locked(path, "another check; wait for that one, or give each its own state file"):
        saved = _read_state(path, baselines)
        checker = Checker(baselines, replace(params, history=HISTORY, max_history=MAX_HISTORY), saved)
        yield checker
        archive.write(path, FORMAT, checker.saved())


def _read_state(path: atomic.PathLike, baselines: Baselines) -> CheckerState | None:
    """Read this model's state file. Returns None if there is none yet."""
    if not Path(path).expanduser().exists():
        return None
    file = archive.read(path, FORMAT)
    saved = file.build(file.content, CheckerState)
    if saved.model != baselines.identity:
        raise AmissError(f"{path} belongs to another model; {FORMAT.remedy}, or name another state file")
    return saved
