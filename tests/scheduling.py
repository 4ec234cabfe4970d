"""How the whole suite shares the machine. A run of chosen files or tests has one process, unless it is given `-n`.

Tests of live exercises mostly wait, so several run at once. They also have deadlines, so the tests that only compute
run beside them at a low priority, in the time that they leave.
"""

import os
import subprocess
import tempfile

import pytest
from commands import SAFSIM
from safsim.federate.roles.rehearsal import compiling_the_learner
from xdist.scheduler import LoadFileScheduling

MOST_CORES = 6  # with more, the longest file would set the time
BACKGROUND_WORKER = "gw0"
# Tests begin in this order, which puts long ones first. Those in each file share a worker, and so their fixtures.
LIVE = (
    "tests/learner/test_cluster.py",
    "tests/federate/pages/",
    "tests/federate/machines/",
    "tests/federate/test_role_failures.py",
    "tests/federate/",
)
COMPUTING = (
    "tests/federate/test_learning_commands.py",
    "tests/learner/test_study_drives.py",
    "tests/learner/",
    "tests/",
)
TOO_LONG_FOR_ONE_WORKER = ("test_station.py", "test_role_failures.py", "test_learning_commands.py")


class TwoLanes(LoadFileScheduling):
    """The background worker takes only what computes, from the last on. The others take all, from the first on."""

    def _split_scope(self, nodeid):
        file = super()._split_scope(nodeid)
        return nodeid if file.endswith(TOO_LONG_FOR_ONE_WORKER) else file

    def _assign_work_unit(self, node):
        units = sorted(self.workqueue, key=_turn)
        if node.gateway.id == BACKGROUND_WORKER and len(self.nodes) > 1:
            units = [unit for unit in reversed(units) if _turn(unit) >= len(LIVE)]
        if units:
            self.workqueue.move_to_end(units[0], last=False)
            super()._assign_work_unit(node)
        else:
            node.shutdown()


def _turn(unit):
    order = (*LIVE, *COMPUTING)
    return order.index(max(filter(unit.startswith, order), key=len, default=order[-1]))


def pytest_xdist_auto_num_workers(config):
    return 0 if config.option.file_or_dir else min(os.cpu_count() or 1, MOST_CORES) + 3


def pytest_xdist_make_scheduler(config, log):
    return TwoLanes(config, log)


def pytest_xdist_setupnodes():
    """Compiles the traffic's kernels on one core and the learner's on another, or each worker would compile both."""
    with compiling_the_learner(), tempfile.TemporaryDirectory() as home:
        command = [SAFSIM, "run", "road-march", "--lockstep", "--duration", "1"]
        subprocess.run(command, env=os.environ | {"SAFSIM_HOME": home}, capture_output=True, check=False)


@pytest.fixture(scope="session", autouse=True)
def _give_way(worker_id):
    if worker_id == BACKGROUND_WORKER and os.environ["PYTEST_XDIST_WORKER_COUNT"] != "1" and hasattr(os, "nice"):
        os.nice(10)
