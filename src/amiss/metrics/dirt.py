"""The independent rows that a scan distrusts before it has learnt anything."""

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, transposed
from amiss.core.columns import dirt, ranges
from amiss.detector import Suspects
from amiss.items.rows import Rows
from amiss.metrics.misplaced import misplaced_levels

CLASSES = 8  # into which another column is cut, to ask whether it tells a cluster's rows from the rest
CERTAIN = 0.001  # the p-value from which it surely does,
TELLING = 0.25  # and the mean square contingency from which it does so plainly
ROWS_A_LEVEL, EXCEPTIONS = 5, 0.1  # for some levels to account for a value: their mean rows, and the share that differ
MIN_WITNESSES = 2  # other columns. With fewer, only one repeated value is taken for dirt.


def suspects(rows: Rows) -> Suspects:
    """Rows with a wild value are doubted. Those with a placeholder, a stray cluster or a stray level are dirt."""
    is_wild, is_dirt = np.zeros((2, len(rows)), bool)
    if rows.ordered:
        return Suspects(is_wild, is_dirt)
    numbers, positions = rows.numbers_and_codes()
    codes = positions.astype(np.int64)
    amounts = transposed(numbers)
    clusters = []
    for j, values in enumerate(amounts):
        known = np.sort(values[np.isfinite(values)])
        if len(known):
            first, last = ranges.bulk_of(known)
            is_wild |= (values < known[first]) | (values > known[last])
            clusters += [(j, cluster) for cluster in dirt.clusters_apart(known)]
    if clusters:
        context = np.empty((0, len(rows))) if rows.context is None else rows.context.values.T
        is_dirt |= _stray_clusters(clusters, amounts, [*codes.T, *map(_classes_of, context)])
    for column, own in zip(rows.category_columns, codes.T, strict=True):
        levels = column.levels or ()
        is_dirt |= dirt.stray_levels(np.bincount(own, minlength=len(levels)), levels)[own]
    rest = np.flatnonzero(~is_dirt & ~is_wild)
    is_dirt[rest] = misplaced_levels(numbers[rest], codes[rest])
    return Suspects(is_wild, is_dirt)


def _stray_clusters(clusters: list[tuple[int, dirt.Cluster]], amounts: Floats, categories: list[Ints]) -> Bools:
    """The rows of the clusters that are no population. A real one also shows in some other column."""
    is_stray = np.zeros(amounts.shape[1], bool)
    classes = [_classes_of(values) for values in amounts]
    for j, cluster in clusters:
        if cluster.low == cluster.high:  # a failed join fills many columns at once, which must not bear each other out
            classes[j][cluster.holds(amounts[j])] = -1
    for j, cluster in clusters:
        is_member = cluster.holds(amounts[j])
        witnesses = [*classes[:j], *classes[j + 1 :], *categories]
        can_tell = cluster.low == cluster.high or len(witnesses) >= MIN_WITNESSES
        if cluster.is_placeholder:  # one source may write it more than others do, but 999 may also be a product's price
            is_population = cluster.low > 0 and any(_fixes(each, is_member) for each in categories)
        else:
            is_population = any(_tells_apart(each, is_member, len(witnesses)) for each in witnesses)
        if can_tell and not is_population:
            is_stray |= is_member
    return is_stray


def _fixes(codes: Ints, is_member: Bools) -> bool:
    """Whether the members are just the rows of a few levels."""
    is_theirs = 2 * np.bincount(codes, is_member) > np.bincount(codes)
    are_few = np.count_nonzero(is_theirs) <= is_member.sum() / ROWS_A_LEVEL
    return bool(are_few and np.count_nonzero(is_theirs[codes] != is_member) <= EXCEPTIONS * is_member.sum())


def _classes_of(values: Floats) -> Ints:
    """Quantile classes, with one more for a gap."""
    known = np.sort(values[~np.isnan(values)])
    edges = known[np.arange(1, CLASSES) * len(known) // CLASSES] if len(known) else known
    classes = np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")  # a common value has its own
    return np.where(np.isnan(values), 2 * CLASSES, classes)


def _tells_apart(classes: Ints, is_member: Bools, asked: int) -> bool:
    """Pearson's test of whether the members' classes differ from those of all rows. The class −1 is passed over."""
    from scipy.special import chdtrc  # slow to import, and only a scan needs it

    is_known = classes >= 0
    everyone = np.bincount(classes[is_known])
    members = np.bincount(classes[is_known & is_member], minlength=len(everyone))
    count = members.sum()
    if not 0 < count < everyone.sum():
        return False
    expected = everyone[everyone > 0] * count / everyone.sum()
    statistic = np.sum((members[everyone > 0] - expected) ** 2 / expected) / (1 - count / everyone.sum())
    freedom = len(expected) - 1
    return bool(asked * chdtrc(freedom, statistic) <= CERTAIN and (statistic - freedom) / count >= TELLING)
