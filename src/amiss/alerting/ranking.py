"""Ranks groups as suspects. A group that only suffers from another's trouble hands its evidence on to that one.

An *effect* is a metric's move in deviations, and its *evidence* is ln(1 + |effect|).
"""

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints

MOVED = 1.0  # A smaller effect is no move.
PLAIN = 8.0  # From this effect on, a move's onset is sharp enough to be compared with another's.
EXPLAINS = 0.5  # A cause must have this share of its sufferer's evidence of its own.
KEPT = 0.5  # A group that hands its evidence on keeps this share.
HELD = 0.9  # Any other group scores by the most evidence that reaches it, with this weight, and by its own.


def scores(effects: Floats, calls: Ints, onsets: Floats | None = None, is_gone: Bools | None = None) -> Floats:
    """A score for each group: higher is a likelier cause.

    Args:
        effects: (groups, metrics): how far each has moved, with its sign, in deviations.
        calls: (calls, 2): the positions of each caller and its callee.
        onsets: (groups, metrics): when each moved.
        is_gone: The groups that have stopped. Such a callee explains whatever its callers suffer.
    """
    evidence = np.log1p(np.abs(effects))
    received = evidence.copy()
    has_handed_on = np.zeros(effects.shape, bool)
    strongest = evidence.max(axis=1, initial=0)
    # A group's first plain move counts in any metric: a slow database explains the errors that its callers have later.
    first_moves = np.full(len(effects), np.inf)
    if onsets is not None:
        first_moves = _first_plain_moves(effects, onsets)

    for j, column in enumerate(effects.T):
        links = calls
        if onsets is not None and not len(calls):
            first_in_metric = _first_plain_moves(column[:, None], onsets[:, [j]])
            links = np.r_[_to_the_earliest(first_in_metric), _to_the_earliest(first_moves)]
        sufferers, causes = links.T

        # Errors that rise from 0 dwarf any latency. So a callee that plainly moved first leads, whatever their sizes.
        is_led = (first_moves[causes] < first_moves[sufferers]) & np.isfinite(first_moves[sufferers])
        if not len(calls):
            is_led &= strongest[causes] >= EXPLAINS * evidence[sufferers, j]
        if is_gone is not None:
            is_led |= is_gone[causes]
        has_moved = np.abs(column[sufferers]) > MOVED
        is_explained = _explains(column, sufferers, causes) | (has_moved & is_led)

        givers, takers = links[is_explained].T
        _hand_on(received[:, j], givers, takers)
        has_handed_on[:, j] = _leads_out(givers, takers, len(column))

    by_metric = np.where(has_handed_on, KEPT * evidence, HELD * received + (1 - HELD) * evidence)
    return np.asarray(by_metric.max(axis=1, initial=0))


def _hand_on(evidence: Floats, givers: Ints, takers: Ints) -> None:
    """Raise each group's evidence, in place, to the most that reaches it along any chain of links."""
    if not len(givers):
        return
    for _ in range(len(evidence)):
        before = evidence.copy()
        np.maximum.at(evidence, takers, before[givers])
        if (evidence == before).all():
            return


def _explains(effects: Floats, sufferers: Ints, causes: Ints) -> Bools:
    """Whether each cause has moved the same way as its sufferer, and far enough."""
    of_cause = effects[causes]
    of_sufferer = effects[sufferers]
    is_alike = (np.sign(of_cause) == np.sign(of_sufferer)) & (np.abs(of_cause) > MOVED)
    is_large_enough = np.log1p(np.abs(of_cause)) >= EXPLAINS * np.log1p(np.abs(of_sufferer))
    return np.asarray(is_alike & is_large_enough)


def _leads_out(givers: Ints, takers: Ints, count: int) -> Bools:
    """Whether each of `count` groups hands on to one that does not hand back. In a closed cycle, all stay suspects."""
    if not len(givers):
        return np.zeros(count, bool)
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(givers)), (givers, takers)), (count, count))
    _, component = csgraph.connected_components(graph, connection="strong")
    leaves_component = component[givers] != component[takers]
    return np.isin(component, component[givers[leaves_component]])


def _first_plain_moves(effects: Floats, onsets: Floats) -> Floats:
    """For each group, the onset of its first plain move; or infinity."""
    is_plain = (np.abs(effects) > PLAIN) & np.isfinite(onsets)
    return np.asarray(np.where(is_plain, onsets, np.inf).min(axis=1, initial=np.inf))


def _to_the_earliest(firsts: Floats) -> Ints:
    """Return (links, 2): from each group that has plainly moved to the one that did so first. A tie gives no links."""
    plain = np.flatnonzero(np.isfinite(firsts))
    first = plain[firsts[plain] == firsts.min(initial=np.inf)]
    if len(first) != 1:
        return np.empty((0, 2), np.int64)
    return np.column_stack([plain[plain != first], np.repeat(first, len(plain) - 1)])
