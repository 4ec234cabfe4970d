"""Runs each benchmark in a process and a folder of its own, so that none can spoil or hide another."""

import contextlib
import importlib
import importlib.metadata
import os
import platform
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from multiprocessing.queues import SimpleQueue
from pathlib import Path

from .measuring import SPAWN, Missing
from .table import heading, trouble

LIMIT_S = 900  # for one benchmark, which may also have to compile
LIBRARIES = "safsim numba numpy polars pyzmq scipy pyoperon helics libsumo pandas gpxpy pynmea2 openpyxl playwright"


def run_all(names: Sequence[str]) -> bool:
    """Prints the table. False if a benchmark failed; a missed target is only said."""
    print(machine(), versions(), "", heading(), sep="\n", flush=True)
    verdicts, seconds = Counter[str](), {}
    for name in names:
        began = time.monotonic()
        verdicts.update(_run(name))
        seconds[name] = time.monotonic() - began
    print(f"\nTargets: {verdicts['met']} met, {verdicts['MISSED']} missed, {verdicts['not judged']} not judged.")
    print(f"Benchmarks: {verdicts['FAILED']} failed, {verdicts['not run']} not run.")
    print(f"It took {sum(seconds.values()):.0f} s:", ", ".join(f"{name} {each:.0f}" for name, each in seconds.items()))
    return not verdicts["FAILED"]


def machine() -> str:
    pairs = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    processor = {key.strip(): value.strip() for key, _, value in pairs}
    vectors = [flag for flag in ("avx512f", "avx2") if flag in processor.get("flags", "").split()][:1]
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    hardware = [processor.get("model name", platform.machine()), f"{len(os.sched_getaffinity(0))} cores", *vectors]
    system = f"{platform.system()}, Python {platform.python_version()}"
    return f"{', '.join(hardware)}, {gigabytes:.0f} GB; {system}; load {os.getloadavg()[0]:.1f} at the start"


def versions() -> str:
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    return ", ".join(f"{name} {installed[name]}" for name in LIBRARIES.split() if name in installed)


def _run(name: str) -> list[str]:
    told = SPAWN.SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        process = SPAWN.Process(target=_print_rows, args=(name, folder, told))
        process.start()
        try:
            process.join(LIMIT_S)
            status = process.exitcode
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # also whatever a failure left running
            process.kill()
    verdicts = []
    while not told.empty():
        verdicts.append(told.get())
    if status != 0:
        print(trouble(name, f"FAILED: {f'exit status {status}' if status else f'over {LIMIT_S} s'}"), flush=True)
        verdicts.append("FAILED")
    return verdicts


def _print_rows(name: str, folder: str, verdicts: SimpleQueue) -> None:
    os.setsid()
    os.chdir(folder)
    table = os.fdopen(os.dup(1), "w", encoding="utf-8", buffering=1)
    os.dup2(2, 1)  # so that whatever libraries and children print stays out of the table
    for case in importlib.import_module(name).CASES:
        what = f"{name}: {case.__name__}"
        try:
            for row in case():
                print(row, file=table)
                verdicts.put(row.verdict)
        except (Missing, ModuleNotFoundError) as missing:
            print(trouble(what, f"not run: {missing}"), file=table)
            verdicts.put("not run")
        except Exception as error:
            traceback.print_exc()
            print(trouble(what, f"FAILED: {type(error).__name__}"), file=table)
            verdicts.put("FAILED")
    sys.stderr.flush()
    os._exit(0)  # without waiting for the children of a case that failed
