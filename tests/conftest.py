import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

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


@pytest.fixture(scope="session")
def shared():
    """The folder of measurement data beside the checkout, which the project does not ship."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(NO_DATA)
    return folder


@pytest.fixture(scope="session")
def safsim():
    """Runs the installed command, and checks that it ends as expected and with no traceback."""

    def run(*arguments, fails=False, **options):
        command = [Path(sys.executable).with_name("safsim"), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode != 0) == fails, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def training_recording(safsim, tmp_path_factory):
    """A scripted stand-in's drive through every context."""
    path = tmp_path_factory.mktemp("recorded") / "drive.mcap"
    safsim("run", "training-drive", "--lockstep", "--record", path)
    return path


@pytest.fixture(scope="session")
def training_log(safsim, training_recording):
    """That drive alone, as a tidy log."""
    everyone, path = training_recording.with_name("everyone.csv"), training_recording.with_name("drive.csv")
    safsim("convert", training_recording, everyone)
    header, *rows = everyone.read_text().splitlines(keepends=True)
    path.write_text(header + "".join(row for row in rows if row.startswith("stand-in")))
    return path


@pytest.fixture(scope="session")
def learned_path(safsim, training_recording):
    """An agent from a short search on that drive."""
    path = training_recording.with_name("agent.json")
    safsim("learn", training_recording, "--out", path, "--effort", 0.25)
    return path
