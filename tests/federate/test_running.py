"""Commands find the user's own exercise with no address."""

import subprocess
import sys

import pytest
from safsim.federate import running_exercise
from safsim.federate.launch.running import listed
from safsim.protocol.errors import SafsimError


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SAFSIM_HOME", str(tmp_path / "home"))


def test_one_exercise_is_found_and_of_two_neither_is_guessed():
    with listed("tcp://127.0.0.1:1", "city"):
        with listed("lab.join", "lab"), pytest.raises(SafsimError, match=r"--join lab.join \(lab\), --join tcp.*city"):
            running_exercise()
        assert running_exercise() == "tcp://127.0.0.1:1"
    with pytest.raises(SafsimError, match="running no exercise"):
        running_exercise()


def test_the_note_of_a_launcher_that_died_is_passed_over_and_removed(tmp_path):
    script = "import os, safsim.federate.launch.running as r\nwith r.listed('tcp://127.0.0.1:1', 'old'): os._exit(0)"
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
    assert len(list(tmp_path.glob("home/running/*/*"))) == 1
    with listed("tcp://127.0.0.1:2", "new"):
        assert running_exercise() == "tcp://127.0.0.1:2"
    assert not list(tmp_path.glob("home/running/*/*"))


def test_an_exercise_runs_where_no_note_can_be_written(tmp_path):
    (tmp_path / "home").touch()
    with listed("tcp://127.0.0.1:1", "city"), pytest.raises(SafsimError, match="give --join"):
        running_exercise()
