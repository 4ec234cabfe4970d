"""Running `safsim`, with a check that it ends as expected and with no traceback, and finding its processes."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import structlog
from safsim.federate.cli.main import run_command

SAFSIM = Path(sys.executable).with_name("safsim")


def in_a_process(*arguments, fails=False, **options):
    command = [SAFSIM, *map(str, arguments)]
    return _checked(subprocess.run(command, capture_output=True, text=True, check=False, **options), fails)


def in_this_process(*arguments, fails=False, cwd="."):
    """Much quicker, for a test that is about what a command does. A plugin would stay loaded, so give it none."""
    command, out, err, status = ["safsim", *map(str, arguments)], io.StringIO(), io.StringIO(), 0
    streams = mock.patch.multiple(sys, argv=command, stdout=out, stderr=err)
    try:
        with contextlib.chdir(cwd), streams:
            run_command()
    except SystemExit as exit_:
        status = exit_.code or 0
    finally:
        structlog.reset_defaults()
    if isinstance(status, str):  # which Python would print
        print(status, file=err)
        status = 1
    return _checked(subprocess.CompletedProcess(command, status, out.getvalue(), err.getvalue()), fails)


def for_live_learning(effort):
    """Options for `Popen`. Linux gives each session a fair share, so the lesson need not give way to other tests."""
    return {"env": os.environ | {"SAFSIM_LIVE_EFFORT": str(effort)}, "start_new_session": True}


def is_running(pid):
    """On Linux, as is `roles_of`."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def roles_of(launcher):
    """The role of each of its processes by their ids, in the order of their starting."""
    children = map(int, Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split())
    return {pid: Path(f"/proc/{pid}/cmdline").read_text().split("\0")[-2] for pid in children if is_running(pid)}


def _checked(result, fails):
    assert "Traceback" not in result.stderr, result.stderr
    assert (result.returncode != 0) == fails, result.stderr
    return result
