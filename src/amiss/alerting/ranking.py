"""Rank groups as suspects. A group that only suffers from another's trouble hands its evidence on to that one."""

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints

MOVED = 1.0  # the least effect, in deviations, that counts as a move
PLAIN = 8.0  # an effect whose onset is sharp enough to compare
EXPLAINS = 0.5  # of a sufferer's evidence, that its cause must have of its own
KEPT = 0.5  # of its own evidence is left to a group that hands it on
HELD = 0.9  # the weight of the largest evidence that reaches any other group; the rest goes to its own


def scores(effects: Floats, calls: Ints, onsets: Floats | None = None, is_gone: Bools | None = None) -> Floats:
    """A score for each group: higher is a likelier cause.

    Args:
        effects: (groups, metrics): how far each has moved, with its sign, in deviations.
        calls: (calls, 2): the positions of each caller and its callee.
        onsets: (groups, metrics): when each moved.
        is_gone: The groups that have stopped. Such a callee explains whatever its callers suffer.
    """
    evidence = np.log1p(np.abs(effects))
    held, has_handed = evidence.copy(), np.zeros(effects.shape, bool)
    # A group's first plain move, in any metric: a slow database explains the errors that its callers have later.
    firsts = np.full(len(effects), np.inf) if onsets is None else _first_plain_moves(effects, onsets)
    strongest = evidence.max(axis=1, initial=0)
    for j, column in enumerate(effects.T):
        links = calls
        if onsets is not None and not len(calls):
            links = np.r_[
                _to_the_earliest(_first_plain_moves(column[:, None], onsets[:, [j]])), _to_the_earliest(firsts)
            ]
        sufferers, causes = links.T
        is_later = (firsts[causes] < firsts[sufferers]) & np.isfinite(firsts[sufferers])
        # Errors that rise from 0 dwarf any latency. So a callee that plainly moved first leads, whatever their sizes.
        is_led = is_later & (len(calls) > 0 or strongest[causes] >= EXPLAINS * evidence[sufferers, j])
        is_cut_off = False if is_gone is None else is_gone[causes]
        has_moved = np.abs(column[sufferers]) > MOVED
        givers, takers = links[_explains(column, sufferers, causes) | (has_moved & (is_led | is_cut_off))].T
        for _ in range(len(column) if len(givers) else 0):
            before = held[:, j].copy()
            np.maximum.at(held[:, j], takers, before[givers])
            if (held[:, j] == before).all():
                break
        has_handed[:, j] = _leads_out(givers, takers, len(column))
    own = np.where(has_handed, KEPT * evidence, HELD * held + (1 - HELD) * evidence)
    return np.asarray(own.max(axis=1, initial=0))


def _explains(effects: Floats, sufferers: Ints, causes: Ints) -> Bools:
    """Whether each cause has moved the same way as its sufferer, and far enough."""
    theirs, own = effects[causes], effects[sufferers]
    is_alike = (np.sign(theirs) == np.sign(own)) & (np.abs(theirs) > MOVED)
    return np.asarray(is_alike & (np.log1p(np.abs(theirs)) >= EXPLAINS * np.log1p(np.abs(own))))


def _leads_out(givers: Ints, takers: Ints, count: int) -> Bools:
    """Whether each hands on to one that does not hand back. In a cycle that leads nowhere, all stay suspects."""
    if not len(givers):
        return np.zeros(count, bool)
    from scipy.sparse import coo_array, csgraph

    _, cycle = csgraph.connected_components(
        coo_array((np.ones(len(givers)), (givers, takers)), (count, count)), connection="strong"
    )
    return np.isin(cycle, cycle[givers[cycle[givers] != cycle[takers]]])


def _first_plain_moves(effects: Floats, onsets: Floats) -> Floats:
    """For each group, the onset of its first plain move; or infinity."""
    is_plain = (np.abs(effects) > PLAIN) & np.isfinite(onsets)
    return np.asarray(np.where(is_plain, onsets, np.inf).min(axis=1, initial=np.inf))


def _to_the_earliest(firsts: Floats) -> Ints:
    """Links from each group that has plainly moved, to the one that did so before all others; if there is one."""
    plain = np.flatnonzero(np.isfinite(firsts))
    first = plain[firsts[plain] == firsts.min(initial=np.inf)]
    if len(first) != 1:
        return np.empty((0, 2), np.int64)
    return np.column_stack([plain[plain != first], np.repeat(first, len(plain) - 1)])
