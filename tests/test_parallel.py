"""Threads change no result."""

import threading
import time

import numpy as np
import pandas as pd
import pytest
from cases import CASES
from threadpoolctl import threadpool_info, threadpool_limits

import amiss
from amiss import samples
from amiss.core import parallel


def with_threads(monkeypatch, count):
    monkeypatch.setattr(parallel, "threads", lambda: count)
    monkeypatch.setattr(parallel, "MIN_VALUES", 0)


@pytest.mark.parametrize("name", [*CASES, "groups", "channels"])
def test_one_thread_and_three_give_the_same(monkeypatch, name):
    def results():
        rng = np.random.default_rng(0)
        if name == "channels":
            values = np.column_stack([CASES["signal"].normal(rng, 1200) for _ in range(3)])
            return amiss.fit(values, kind="signal").check(values[::-1]), amiss.changes(
                values * (np.arange(1200) < 700)[:, None]
            )
        if name == "groups":
            normal, today = samples.metrics()
            return amiss.fit(normal).check(today), amiss.scan(today)
        case = CASES[name]
        normal, choices = case.normal(rng, case.size), {"kind": case.kind, **case.options}
        return amiss.fit(normal, **choices).check(case.strange(rng, 100)), amiss.scan(normal, **choices)

    monkeypatch.setattr("amiss.engine.checker.MAX_SCORED", 64)
    with_threads(monkeypatch, 1)
    expected = results()
    with_threads(monkeypatch, 3)
    for found, alone in zip(results(), expected, strict=True):
        pd.testing.assert_frame_equal(found, alone, check_exact=True)


def test_tasks_run_side_by_side_and_an_error_frees_the_cores(monkeypatch):
    with_threads(monkeypatch, 2)
    with pytest.raises(ZeroDivisionError):
        parallel.each(lambda task: 1 / task, [1, 0, 2], 1)
    meeting = threading.Barrier(2, timeout=60)
    assert sorted(parallel.each(lambda _: meeting.wait(), range(2), 1)) == [0, 1]


def test_the_environment_limits_the_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert parallel.threads() == 1


def test_an_error_stops_the_other_threads_at_their_next_inner_task(monkeypatch):
    with_threads(monkeypatch, 2)
    started, done = threading.Event(), []

    def work(task):
        if task:
            parallel.each(lambda step: (started.set(), time.sleep(0.01), done.append(step)), range(3000), 1)
        started.wait()
        raise ValueError

    with pytest.raises(ValueError):
        parallel.each(work, range(2), 1)
    assert 0 < len(done) < 3000


def test_limits_that_overlap_leave_blas_as_it_was():
    with threadpool_limits(2):
        before, first, second = threadpool_info(), parallel.one_blas_thread(), parallel.one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threadpool_info() != before
        second.__exit__(None, None, None)
        assert threadpool_info() == before
