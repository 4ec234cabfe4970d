"""An install that its user cannot write to."""

import os
import shutil
import subprocess
import sys

import pytest
from manual import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="changes user as Linux does")

# A user with no entry in passwd, as in a container. It may still read this Python, wherever that is.
STRANGER = (
    "setpriv --reuid=54321 --regid=54321 --clear-groups --inh-caps=+dac_read_search --ambient-caps=+dac_read_search"
)
SCRIPT = """
import os, safsim
from safsim.federate.launch.running import listed
from safsim.protocol.dis import codec

assert os.getuid() and safsim.__file__.startswith(os.environ["PYTHONPATH"])
with listed("tcp://127.0.0.1:5600", "an exercise"):
    codec.split(codec.pack([bytes(12)]))
print(len(codec._split.signatures), sum(codec._split.stats.cache_hits.values()))
"""


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    for layer in ("protocol", "federate"):
        shutil.copytree(ROOT / layer, folder / "safsim" / layer, ignore=shutil.ignore_patterns("__pycache__", "page"))
    shutil.copy(ROOT / "__init__.py", folder / "safsim")
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)


@pytest.fixture
def kernels_and_cache_hits(install, tmp_path):
    """Of a run in `tmp_path`, by someone who is not root, with only these variables."""
    user = STRANGER.split() if os.getuid() == 0 else []
    if user and subprocess.run([*user, "true"], check=False).returncode:
        pytest.skip("no privilege to become another user")
    tmp_path.chmod(0o777)

    def run(**variables):
        command, environment = [*user, sys.executable, "-P", "-c", SCRIPT], {"PYTHONPATH": install, **variables}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


def test_with_no_home_it_works_uncached_and_leaves_nothing_behind(kernels_and_cache_hits, install, tmp_path):
    # Whoever runs the tests as themselves has a home even with HOME unset, so point away from it.
    elsewhere = {"XDG_CACHE_HOME": install, "XDG_CONFIG_HOME": install} if os.getuid() else {}
    assert kernels_and_cache_hits(**elsewhere) == ["1", "0"]
    assert not list(tmp_path.iterdir())


def test_with_a_home_it_compiles_once(kernels_and_cache_hits, tmp_path):
    assert [kernels_and_cache_hits(HOME=tmp_path) for _ in range(2)] == [["1", "0"], ["1", "1"]]
