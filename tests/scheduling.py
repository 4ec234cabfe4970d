"""How the whole suite shares the machine. A run of chosen files or tests has one process, unless it is given `-n`.

Tests of live exercises mostly wait, so several run at once. They also have deadlines, so the tests that only compute
run beside them at the lowest priority, in the time that they leave.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from commands import SAFSIM
from xdist.scheduler import LoadFileScheduling

MOST_CORES = 6  # with more, the longest file would set the time
BACKGROUND_WORKER = "gw0"
# Files begin in this order, which puts the long ones first.
LIVE = ("tests/federate/pages/", "tests/federate/machines/", "tests/federate/test_role_failures.py", "tests/federate/")
COMPUTING = ("tests/federate/test_learning_commands.py",)


def is_live(file):
    return file.startswith(LIVE) and not file.startswith(COMPUTING)


class TwoLanes(LoadFileScheduling):
    """The background worker takes only files that compute. The others take those once no live one is left."""

    def _assign_work_unit(self, node):
        files = list(self.workqueue)
        if node.gateway.id == BACKGROUND_WORKER and len(self.nodes) > 1:
            files = [file for file in files if not is_live(file)]
        if files:
            self.workqueue.move_to_end(min(files, key=_turn), last=False)
            super()._assign_work_unit(node)
        else:
            node.shutdown()


def _turn(file):
    if is_live(file):
        return next(turn for turn, start in enumerate(LIVE) if file.startswith(start))
    return len(LIVE) + (not file.startswith(COMPUTING))


def pytest_xdist_auto_num_workers(config):
    return 0 if config.option.file_or_dir else min(os.cpu_count() or 1, MOST_CORES) + 3


def pytest_xdist_make_scheduler(config, log):
    return TwoLanes(config, log)


def pytest_xdist_setupnodes():
    """Compiles the traffic's kernels on one core and the learner's on another, or each worker would compile both."""
    commands = "run road-march --lockstep --duration 1", "learn drive.csv --effort 0.01"
    with tempfile.TemporaryDirectory() as folder:
        rows = (f"{step / 10},{min(step / 10, 13)},14\n" for step in range(400))
        Path(folder, "drive.csv").write_text("t,speed,speed_limit\n" + "".join(rows))
        env = os.environ | {"SAFSIM_HOME": folder}
        quietly = {"cwd": folder, "env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        for process in [subprocess.Popen([SAFSIM, *words.split()], **quietly) for words in commands]:
            process.wait()  # if it fails, so will a test, which says more


@pytest.fixture(scope="session", autouse=True)
def _give_way(worker_id):
    if worker_id == BACKGROUND_WORKER and os.environ["PYTEST_XDIST_WORKER_COUNT"] != "1" and hasattr(os, "nice"):
        os.nice(19)
