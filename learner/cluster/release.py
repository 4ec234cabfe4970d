"""What a worker must have in common with the client to give the same results."""

import hashlib
import sys
from importlib.metadata import version
from pathlib import Path

_LAYERS = ("protocol", "scenarios", "entities", "learner")
_LIBRARIES = ("numpy", "numba", "llvmlite", "scipy", "pydantic")


def _code_digest() -> str:
    """Two checkouts can differ and still carry one version number."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for file in sorted((file for layer in _LAYERS for file in (root / layer).rglob("*.py")), key=Path.as_posix):
        digest.update(file.read_text(encoding="utf-8").encode())  # as text, since git may change line ends
    return digest.hexdigest()[:8]


RELEASE = {
    "safsim": f"{version('safsim')} (code {_code_digest()})",
    "Python": "{}.{}".format(*sys.version_info),
    **{name: version(name) for name in _LIBRARIES},
}


def mismatch(worker: dict[str, str], client: dict[str, str]) -> str | None:
    for name, wanted in client.items():
        if worker.get(name) != wanted:
            return f"has {name} {worker.get(name)}, not {wanted}; install the same there, and start the worker again"
    return None
