"""The independent rows that a scan distrusts before it has learnt anything."""

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, transposed
from amiss.core.columns import dirt, ranges
from amiss.detector import Suspects
from amiss.items.rows import Rows
from amiss.metrics.misplaced import misplaced_levels

CLASSES = 8  # into which another column is cut, to ask whether it tells a cluster's rows from the rest
MAX_P_VALUE = 0.001  # at which it surely does
MIN_CONTINGENCY = 0.25  # the mean square contingency from which it does so plainly
ROWS_PER_LEVEL = 5  # levels account for a value only if they have this many rows on average, and so are no ids
MAX_EXCEPTIONS = 0.1  # and if at most this share of the value's rows breaks the rule
PASSED_OVER = -1  # the class of a cell that says nothing
MIN_WITNESSES = 2  # other columns. With fewer, only one repeated value is taken for dirt.


def suspects(rows: Rows) -> Suspects:
    """Rows with a wild value are doubted. Those with a placeholder, a stray cluster or a stray level are dirt."""
    is_wild = np.zeros(len(rows), bool)
    is_dirt = np.zeros(len(rows), bool)
    if rows.ordered:
        return Suspects(is_wild, is_dirt)
    numbers, float_codes = rows.numbers_and_codes()
    codes = float_codes.astype(np.int64)

    amounts = transposed(numbers)
    clusters = []
    for j, values in enumerate(amounts):
        ordered = np.sort(values[np.isfinite(values)])
        if len(ordered):
            first, last = ranges.bulk_of(ordered)
            is_wild |= (values < ordered[first]) | (values > ordered[last])
            clusters += [(j, cluster) for cluster in dirt.clusters_apart(ordered)]
    if clusters:
        categories = list(codes.T)
        if rows.context is not None:
            categories += map(_classes_of, rows.context.values.T)
        is_dirt |= _stray_clusters(clusters, amounts, categories)

    for column, column_codes in zip(rows.category_columns, codes.T, strict=True):
        levels = column.levels or ()
        counts = np.bincount(column_codes, minlength=len(levels))
        is_dirt |= dirt.stray_levels(counts, levels)[column_codes]

    rest = np.flatnonzero(~is_dirt & ~is_wild)
    is_dirt[rest] = misplaced_levels(numbers[rest], codes[rest])
    return Suspects(is_wild, is_dirt)


def _stray_clusters(clusters: list[tuple[int, dirt.Cluster]], amounts: Floats, categories: list[Ints]) -> Bools:
    """The rows of the clusters that are no population. A real one also shows in some other column.

    Each cluster comes with its column's position in `amounts`, which is (columns, rows).
    """
    classes = [_classes_of(values) for values in amounts]
    for j, cluster in clusters:
        if cluster.is_one_value:  # a failed join fills many columns at once, which must not bear each other out
            classes[j][cluster.holds(amounts[j])] = PASSED_OVER

    is_stray = np.zeros(amounts.shape[1], bool)
    for j, cluster in clusters:
        is_member = cluster.holds(amounts[j])
        witnesses = [*classes[:j], *classes[j + 1 :], *categories]
        if not cluster.is_one_value and len(witnesses) < MIN_WITNESSES:
            continue
        if cluster.is_placeholder:  # one source may write it more than others do, but 999 may also be a product's price
            is_population = cluster.low > 0 and any(_are_whole_levels(codes, is_member) for codes in categories)
        else:
            is_population = any(_tells_apart(witness, is_member, len(witnesses)) for witness in witnesses)
        if not is_population:
            is_stray |= is_member
    return is_stray


def _are_whole_levels(codes: Ints, is_member: Bools) -> bool:
    """Whether the members are just the rows of a few levels."""
    members = is_member.sum()
    is_member_level = 2 * np.bincount(codes, is_member) > np.bincount(codes)
    are_few = np.count_nonzero(is_member_level) <= members / ROWS_PER_LEVEL
    exceptions = np.count_nonzero(is_member_level[codes] != is_member)
    return bool(are_few and exceptions <= MAX_EXCEPTIONS * members)


def _classes_of(values: Floats) -> Ints:
    """Each value's quantile class. A value on an edge, as a common one is, has its own, and so has a gap."""
    edges = np.sort(values[~np.isnan(values)])
    if len(edges):
        edges = edges[np.arange(1, CLASSES) * len(edges) // CLASSES]
    return np.where(np.isnan(values), 2 * CLASSES, ranges.doubled_ranks(edges, values))


def _tells_apart(classes: Ints, is_member: Bools, tests: int) -> bool:
    """Pearson's test of whether the members' classes differ from those of all rows, as one of so many `tests`."""
    from scipy.special import chdtrc  # slow to import, and only a scan needs it

    is_counted = classes != PASSED_OVER
    totals = np.bincount(classes[is_counted])
    observed = np.bincount(classes[is_counted & is_member], minlength=len(totals))
    members = observed.sum()
    if not 0 < members < totals.sum():
        return False
    occurs = totals > 0
    expected = totals[occurs] * members / totals.sum()
    statistic = np.sum((observed[occurs] - expected) ** 2 / expected) / (1 - members / totals.sum())
    freedom = len(expected) - 1
    is_sure = tests * chdtrc(freedom, statistic) <= MAX_P_VALUE
    is_plain = (statistic - freedom) / members >= MIN_CONTINGENCY
    return bool(is_sure and is_plain)
