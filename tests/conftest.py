import gc
import io
import os
import secrets
import sys
from pathlib import Path

import commands
import pytest
from hypothesis import settings
from safsim.protocol.locks import try_lock
from waiting import until

pytest_plugins = ["scheduling"]

sys.dont_write_bytecode = False  # see federate/startup.py
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin in each of hundreds of processes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

NO_DATA = "the measurement data is not beside this checkout"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything has been installed, a skip is a failure. No script can supply data or privileges."""
    report = yield
    if report.skipped and os.environ.get("SAFSIM_NO_SKIPS"):
        reason = report.longrepr[2]
        if NO_DATA not in reason and "no privilege" not in reason:
            report.outcome, report.longrepr = "failed", reason
    return report


def pytest_collection_finish():
    gc.freeze()  # searching every imported module for garbage would stall the federates that run in threads


@pytest.fixture(scope="session", autouse=True)
def _homes(tmp_path_factory):
    """No test reads or writes the user's own folder."""
    folder = tmp_path_factory.mktemp("homes")
    os.environ["SAFSIM_HOME"] = str(folder / "common")
    return folder


@pytest.fixture(autouse=True)
def _own_home(_homes, monkeypatch):
    monkeypatch.setenv("SAFSIM_HOME", str(_homes / secrets.token_hex(4)))


@pytest.fixture(scope="session")
def shared():
    """The folder of measurement data beside the checkout, which the project does not ship."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(NO_DATA)
    return folder


@pytest.fixture(scope="session")
def safsim():
    return commands.in_a_process


@pytest.fixture(scope="session")
def cli():
    return commands.in_this_process


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Gives a file that all workers share. The first to ask has `make` write it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "made-once"
    folder.mkdir(exist_ok=True)

    def path_of(name, make):
        with io.FileIO(folder / f"{name}.lock", "w") as lock:
            until(lambda: try_lock(lock))
            if not (folder / name).exists():
                make(folder / name)
        return folder / name

    return path_of


@pytest.fixture(scope="session")
def training_recording(made_once):
    """What a scripted stand-in observed on a drive through every context. The demo's test records it the long way."""
    from safsim.entities.traffic import Exercise
    from safsim.protocol.classes import OBSERVATIONS, Batch
    from safsim.protocol.messages import Operator
    from safsim.protocol.recording import RecordingWriter
    from safsim.scenarios import load_scenario

    def record(path):
        exercise, observed = Exercise(scenario := load_scenario("training-drive")), []
        while not exercise.finished:
            exercise.step()
            observed.append(exercise.seats[0].observations)
        with RecordingWriter(path, scenario.to_json()) as writer:
            operator = Operator(name=scenario.operators[0].name, entity=scenario.operator_id(0), scripted=True)
            writer.add_operator(operator)
            writer.write(OBSERVATIONS.name, Batch(0, OBSERVATIONS.joined(observed)))

    return made_once("drive.mcap", record)


@pytest.fixture(scope="session")
def training_log(made_once, cli, training_recording):
    """That drive as a tidy log."""
    return made_once("drive.csv", lambda path: cli("convert", training_recording, path))


@pytest.fixture(scope="session")
def learned_path(made_once, cli, training_recording):
    """An agent from a short search on that drive."""
    return made_once("agent.json", lambda path: cli("learn", training_recording, "--out", path, "--effort", 0.4))
