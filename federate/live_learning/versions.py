"""Learns the next version of a driver's agent, and saves it with its report and the driving that it came from."""

import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ...learner import Observer, evaluate, learn
from ...learner.logs.recorded import operator_tracks
from ...learner.logs.tidy import write_tidy
from ...learner.report.agent import agent_page
from ...protocol.classes import OBSERVATIONS
from ...protocol.errors import InputError, SafsimError
from ...protocol.files import file_stems, write_whole
from ...protocol.messages import Operator

SEARCH_SHARE = 0.95  # of the work; the report is the rest


class _Progress(Observer):
    def __init__(self, show: Callable[[float, str], None]) -> None:
        self._show = show

    def progress(self, share_done: float, doing: str) -> None:
        self._show(share_done * SEARCH_SHARE, doing)


def learn_version(
    operator: Operator, drives: Sequence[bytes], folder: Path, effort: float, show: Callable[[float, str], None]
) -> tuple[int, Path]:
    """Gives the version's number and its agent file. `safsim learn` on the log beside it gives the same agent."""
    (stem,) = file_stems([operator.name])
    taken = (path.stem.removeprefix(f"{stem}-") for path in folder.glob(f"{glob.escape(stem)}-*"))
    version = max((int(number) for number in taken if number.isdecimal() and 3 <= len(number) <= 9), default=0) + 1
    log = folder / f"{stem}-{version:03d}.csv"
    runs = (operator_tracks(operator, OBSERVATIONS.unpack(each), f"drive-{n}") for n, each in enumerate(drives, 1))
    write_tidy([track for tracks in runs for track in tracks], log)
    threads = max((os.cpu_count() or 1) - 1, 1)  # one core is left to the exercise
    try:
        agent = learn(log, effort=effort, threads=threads, observer=_Progress(show))
    except InputError as refusal:
        log.unlink()
        raise SafsimError(f"More driving is needed: {str(refusal).removeprefix(f'{log}: ')}") from None
    agent.save(log.with_suffix(".json"))
    show(SEARCH_SHARE, "writing the report")
    page = agent_page(f"{agent.name}, version {version}", agent, evaluate(agent, log), log.with_suffix(".json"))
    write_whole(log.with_suffix(".html"), page.html())
    return version, log.with_suffix(".json")
