"""Evolution on an NVIDIA GPU. The host breeds, and the GPU tunes and scores every island's brood at once."""

from collections.abc import Sequence
from importlib.util import find_spec

from ...protocol.errors import InputError
from ..gencl.rule_search import Candidate, Island, RuleSearch

BROOD = 64  # with eight islands, that is a few blocks of threads for each multiprocessor of a large GPU


def require_gpu(device: str) -> None:
    if find_spec("numba_cuda") is None:
        raise InputError(f"device {device}", "needs numba-cuda; install safsim with its `cuda` extra")
    from numba import cuda

    if not cuda.is_available():
        raise InputError(f"device {device}", "no NVIDIA GPU was found, or its driver is missing; leave out --device")


def survivors_on_gpu(search: RuleSearch, islands: Sequence[Island]) -> list[list[Candidate]]:
    """Each island's survivors, scored again on the processor, since a GPU rounds a little differently."""
    from .evolution import evolved

    return [
        search.rescored(island, [candidate.rule for candidate in search.ranked(population)])
        for island, population in zip(islands, evolved(search, islands), strict=True)
    ]
