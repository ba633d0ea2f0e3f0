"""A baseline cannot unlearn. So for each answer that changes one, a file keeps what is needed to take that back."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from amiss.core.storage import archive
from amiss.core.storage.records import Record, Shape
from amiss.engine.baselines import Baselines, GroupModel
from amiss.monitor.answers import Answer
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.sources.feeds import packed
from amiss.monitor.state import WatchedGroup
from amiss.schema.batch import Key

FORMAT = archive.Format("answer", "restore it from a copy; without it, that answer cannot be taken back")
FOLDER = "answers"  # in the state folder


class BeforeAnswer(Record):
    """A group as it was before an answer, and the rows that the answer accepted."""

    baselines: Baselines  # of that group alone; or of none, if it had no baseline
    group: WatchedGroup
    rows: Annotated[NDArray[np.uint8], Shape("bytes")]  # a packed frame, which is empty if the group was forgotten


class UndoFiles:
    """Each file is named by its answer's number."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def write(self, number: int, key: Key, model: GroupModel | None, frame: pd.DataFrame) -> None:
        baselines = self._fleet.baselines.replace(groups=(model,) if model else (), pool=None)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        archive.write(self._path(number), FORMAT, BeforeAnswer(baselines, self._fleet.groups[key], packed(frame)))

    def read(self, number: int) -> BeforeAnswer:
        file = archive.read(self._path(number), FORMAT)
        before = file.build(file.content, BeforeAnswer)
        return before.replace(baselines=before.baselines.with_detectors(file))

    def keep_only(self, answers: Iterable[Answer]) -> None:
        """Delete the files of all other answers. Call this only once these have been saved."""
        used = {self._path(answer.number) for answer in answers}
        for path in set(self._folder.glob("[0-9]*")) - used:
            path.unlink(missing_ok=True)

    @property
    def _folder(self) -> Path:
        return self._fleet.config.folder / FOLDER

    def _path(self, number: int) -> Path:
        return self._folder / str(number)
