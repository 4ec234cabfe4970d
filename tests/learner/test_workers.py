import multiprocessing
import os
import threading
import time
import weakref
from concurrent.futures import CancelledError
from functools import partial

import pytest
from safsim.learner.processes import ProcessPool
from safsim.learner.workers import Threads, WorkersError

LONG_S = 60


def test_results_come_in_the_order_of_the_jobs_though_they_end_in_reverse():
    ended = [threading.Event() for _ in range(4)]
    ended[3].set()

    def after_the_next(number):
        assert ended[number + 1].wait(LONG_S)
        ended[number].set()
        return number

    with Threads(3) as workers:
        assert workers.map(after_the_next, range(3)) == [0, 1, 2]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_jobs_run_jobs_of_their_own_on_no_more_threads_than_were_given(threads):
    used = set()

    def count_leaves(depth):
        used.add(threading.get_ident())
        return sum(workers.map(count_leaves, [depth - 1] * 3)) if depth else 1

    with Threads(threads) as workers:
        assert workers.map(count_leaves, [4] * 6) == [81] * 6
    assert len(used) <= threads


def test_a_free_thread_helps_the_last_job():
    meeting = threading.Barrier(2)
    with Threads(2) as workers:
        [arrivals] = workers.map(partial(workers.map, meeting.wait), [[LONG_S, LONG_S]])
    assert sorted(arrivals) == [0, 1]


def test_what_finished_jobs_shared_is_freed_while_all_threads_are_busy():
    meeting = threading.Barrier(2)

    def is_freed(_):
        meeting.wait(LONG_S)
        shared = {1, 2}
        reference = weakref.ref(shared)
        assert workers.map(shared.__contains__, [1, 3]) == [True, False]
        del shared
        freed = reference() is None
        meeting.wait(LONG_S)
        return freed

    with Threads(2) as workers:
        assert workers.map(is_freed, range(2)) == [True, True]


def test_closing_ends_a_job_before_its_next_job():
    meeting, done = threading.Barrier(2), []

    def close_meanwhile(number):
        meeting.wait(LONG_S)
        workers.close()
        done.append(number)

    with Threads(2) as workers, pytest.raises(CancelledError):
        workers.map(partial(workers.map, close_meanwhile), [range(9), range(9)])
    assert set(done) == {0}


def test_processes_end_with_their_pool_in_the_middle_of_a_job():
    others = multiprocessing.active_children()
    with ProcessPool(1) as workers:
        results = workers.start(partial(workers.map, time.sleep), [[0], [1e6]])
        assert next(results) == (0, [None])
    assert multiprocessing.active_children() == others


def test_a_process_that_dies_is_one_clear_error():
    with ProcessPool(1) as workers, pytest.raises(WorkersError, match="was killed"):
        workers.map(os._exit, [9])
