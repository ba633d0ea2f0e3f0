"""The default for independent rows: the nearest normal rows, and views of single columns that share the rate."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import ClassVar, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.calibration.conformal import Conformal, p_value
from amiss.core.calibration.crossfit import cross_fit
from amiss.core.compiled import kernel
from amiss.core.formatting import counted, listing
from amiss.detector import MIN_SAMPLES, Detector, Explanation, Scores, Suspects
from amiss.errors import AmissError, check_count
from amiss.items.rows import Column, Rows
from amiss.metrics import dirt
from amiss.metrics.clusters import recalibrated, split
from amiss.metrics.encoding_kernels import LARGEST
from amiss.tables import blame, context
from amiss.tables.cells import Calendar, Cells
from amiss.tables.context import Adjustment
from amiss.tables.reference import CONTEXT, DISTANCE, RANGE, RARITY, VIEWS, Reference
from amiss.tables.scales import ColumnShapes
from amiss.text.corpus import Texts
from amiss.text.neighbors import TextNeighbors

STORED_CELLS = 80_000  # sets how many rows are stored, in whole tiles
STORED_ROWS = 2048, 5000  # the fewest and the most
MAX_ACCEPTED = 2048  # rows that one update may store
MAX_HELD_OUT = 20_000
WEIGHTS = (1.0, 0.25, 0.25, 0.5, 0.5)  # each view's relative share of the rate. A column of text has 1.
# Real columns have longer tails than a few held-out rows show, so the next record must not seem a miracle.
LEAST_TAIL = 0.25
SLACK = 1e-5
TIE_BREAK = 1e-3  # per unit of surprise. It ranks rows whose distances tie, as where columns have few values.
FEW_ROWS, UNUSUAL = 256, 0.05  # an update stores all of so few rows; and of more, those with a p-value up to this


class TableNeighbors(Detector[Rows]):
    """A row's score is its distance from its nearest normal rows, unless another view finds it stranger.

    Then the score is the distance that would be just as rare. `reference` names the views.
    """

    method: ClassVar[str] = "neighbors"
    learns_from_sample: ClassVar[bool] = True
    takes_circumstances: ClassVar[bool] = True
    calendar: Calendar
    reference: Reference
    texts: list[TextNeighbors]
    views: list[Conformal]  # each view's own calibration, on held-out rows
    calibration: Conformal
    adjustments: tuple[Adjustment, ...] = ()  # of each number, if the rows have a context

    @classmethod
    def fit(cls, rows: Rows, max_clusters: int | None = None) -> Self:
        """`max_clusters` is the most rows to store: each is a micro-cluster of one."""
        if rows.ordered:
            raise AmissError("the method neighbors judges each row alone; give --no-ordered, or drop --method")
        by_width = int(np.clip(STORED_CELLS // len(rows.columns) // 128 * 128, *STORED_ROWS))
        most = by_width if max_clusters is None else check_count("max_clusters", max_clusters)
        rng = np.random.default_rng(0)
        known = rows.circumstances.context
        adjustments = (
            () if known is None else tuple(Adjustment.fit(own, known) for own in rows.numbers_and_codes()[0].T)
        )
        calendar = Calendar.of(rows)
        cells = _cells_of(rows, calendar, adjustments)
        fold, original = split(rows.values, False)
        fit = partial(
            Reference.fit, cells, ColumnShapes.of(cells.numbers, np.where(original, fold, -1)), fold, most=most
        )
        is_scored = rng.permutation(len(rows)) < MAX_HELD_OUT
        is_scored[np.flatnonzero(np.isinf(cells.numbers)) // max(1, cells.numbers.shape[1])] = False
        is_scored |= ~is_scored.any()
        values = np.zeros((len(rows), VIEWS))

        def score(reference: Reference, held_out: Bools) -> Floats:
            values[held_out & is_scored] = reference.views(cells.take(held_out & is_scored))
            return values[held_out, DISTANCE]

        cross_fit(fold, lambda training: fit(training & original if (training & original).any() else original), score)
        values, counts = values[is_scored], np.full(np.count_nonzero(is_scored), original.mean())
        views = [Conformal.of(each, counts, SLACK) for each in values.T]
        for view in (DISTANCE, RANGE):
            views[view] = views[view].replace(least_tail=LEAST_TAIL)
        texts = [TextNeighbors.fit(each) for each in _texts(rows)]
        # A text has calibrated itself. Taking it for independent of the numbers errs on the quiet side.
        drawn = [rng.choice(c.scores, len(values), p=c.counts / c.size) for c in (each.calibration for each in texts)]
        draft = cls(calendar, fit(original), texts, views, views[DISTANCE], adjustments)
        scores = draft._as_distances(np.column_stack([values, *drawn])).max(axis=1)
        return draft.replace(calibration=Conformal.of(scores, counts, SLACK).replace(least_tail=LEAST_TAIL))

    def is_consistent(self) -> bool:
        return len(self.views) == VIEWS and len(self.adjustments) in (0, self.reference.points.shape[1])

    def takes(self, columns: Sequence[Column], width: int) -> bool:
        numbers, texts = sum(each.is_number for each in columns), sum(each.is_text for each in columns)
        own = self.reference.points.shape[1], self.reference.codes.shape[1] - len(self.calendar.parts), len(self.texts)
        return own == (numbers, len(columns) - numbers - texts, texts)

    def score(self, rows: Rows) -> Scores:
        cells = _cells_of(rows, self.calendar, self.adjustments)
        texts = [detector.score(each) for detector, each in zip(self.texts, _texts(rows), strict=True)]
        distances = self._as_distances(np.column_stack([self.reference.views(cells), *(each.scores for each in texts)]))

        def explain(which: Ints, _: Floats | None) -> Explanation:
            views = distances[which].argmax(axis=1)
            found = blame.Found(
                self.reference, some := cells.take(which), self.reference.evidence(some), self._p_values_of
            )
            explained = [each.explain(which, None) for each in texts]
            return blame.explain(found, views, rows[which], self.calendar, explained, self.adjustments)

        return Scores(reduce(np.maximum, distances.T), explain)

    def update(self, rows: Rows) -> "TableNeighbors":
        if not len(rows := rows[np.flatnonzero(~np.isinf(rows.values).any(axis=1))]):  # infinity is never normal
            return self
        cells, (fold, is_new) = _cells_of(rows, self.calendar, self.adjustments), split(rows.values, False)
        is_scored = is_new & (np.arange(len(rows)) % (1 + len(rows) // MAX_HELD_OUT) == 0)
        if len(rows) > FEW_ROWS:
            is_new = is_new & (self._p_values_of(cells) <= UNUSUAL)
            is_new[np.random.default_rng(0).permutation(np.flatnonzero(is_new))[MAX_ACCEPTED:]] = False

        def accepting(some: Bools) -> TableNeighbors:
            return self.replace(reference=self.reference.accepting(cells.take(some & is_new)))

        texts = [detector.update(each) for detector, each in zip(self.texts, _texts(rows), strict=True)]
        updated = accepting(is_new).replace(texts=texts)
        if is_scored.sum() < MIN_SAMPLES or texts:  # too few to say how new rows like them will score
            return updated
        _, scores = cross_fit(
            np.where(is_scored, fold, -1), accepting, lambda new, held: new._scores_of(cells.take(held))
        )
        return updated.replace(calibration=recalibrated(self.calibration, scores))

    def knowing_levels(self, counts: Sequence[Ints]) -> Self:
        return self.replace(reference=self.reference.replace(rarities=self.reference.rarities.knowing(counts)))

    @property
    def outlier_cutoff(self) -> float:
        return max(super().outlier_cutoff, 1.0)

    @classmethod
    def suspects(cls, rows: Rows) -> Suspects:
        return dirt.suspects(rows)

    def facts(self) -> list[str]:
        facts = [counted(len(self.reference.points), "stored row")]
        return [*facts, f"knows the {listing(parts)}"] if (parts := self.calendar.parts[1:]) else facts

    def _scores_of(self, cells: Cells) -> Floats:
        """Without the texts."""
        return np.asarray(self._as_distances(self.reference.views(cells)).max(axis=1))

    def _p_values_of(self, cells: Cells) -> Floats:
        return self.calibration.p_values(self._scores_of(cells))

    def _as_distances(self, values: Floats) -> Floats:
        """(rows, views and texts): each value as the distance that is as rare, given its view's claim on the rate.

        The texts' columns may be absent.
        """
        distances, own = values.copy(), self.views[DISTANCE]
        calibrations = [*self.views, *(each.calibration for each in self.texts)]
        for view, calibration in enumerate(calibrations[1 : values.shape[1]], 1):
            claim, is_surprise = WEIGHTS[view] if view < VIEWS else 1.0, view in (RARITY, CONTEXT)
            _convert(distances, view, claim, is_surprise, *calibration.ranks, own.surprises, own.scores, own.tail)
        return distances


@kernel
def _convert(
    values: Floats, view: int, claim: float, is_surprise: bool,
    known: Floats, at_least: Floats, slack: float, origin: float, tail: float,
    surprises: Floats, distances: Floats, distance_tail: float,
) -> None:  # fmt: skip
    """Turn one view's values into p-values by its own ranks, and those into the `distances` that are as surprising.

    A surprise is −ln p. If the value `is_surprise` already, it caps the one from the ranks: many rows share such a
    value, and it would look extreme if it only just passed the held-out ones.
    """
    for row in range(len(values)):
        value, values[row, view] = values[row, view], 0.0
        by_rank = -math.log(p_value(value, known, at_least, slack, origin, tail))
        surprise = min(by_rank, value if is_surprise else np.inf) + math.log(claim)
        if surprise > 0:
            at = np.searchsorted(surprises, surprise)
            beyond = math.exp(min(distance_tail * (surprise - surprises[-1]), 100))
            equal = distances[at] if at < len(distances) else distances[-1] * beyond
            values[row, view] = min(equal + TIE_BREAK * surprise, LARGEST)


def _cells_of(rows: Rows, calendar: Calendar, adjustments: tuple[Adjustment, ...]) -> Cells:
    """With what the rows' context explains taken out of their numbers."""
    cells = Cells.of(rows, calendar)
    if not adjustments:
        return cells
    effects = context.effects_on(cells.numbers, adjustments, rows.circumstances.context)
    return cells._replace(numbers=context.applied(cells.numbers, adjustments, -effects))


def _texts(rows: Rows) -> list[Texts]:
    return [] if rows.texts is None else list(map(Texts, rows.texts.T))
