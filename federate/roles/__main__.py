"""The process that the launcher starts for each role: `python -m safsim.federate.roles ROLE`.

Its orders come as one msgpack map on standard input, and the end of that input means stop. So it also stops when
the launcher is killed. It reports on standard output, as a stream of msgpack pairs of a kind and a value.
"""

import gc
import importlib
import os
import sys
import traceback

from ...protocol.errors import SafsimError
from .tether import Tether


def main(role: str) -> None:
    tether = Tether()
    try:
        gc.disable()  # imports make no garbage, and searching them for it would slow start-up and later steps
        module = importlib.import_module(f".{role}", __package__)
        gc.freeze()
        gc.enable()
        tether.report("result", module.play(tether, **tether.orders()))
    except SafsimError as error:
        tether.report("error", str(error))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        tether.report("error", f"the {role} process failed at {place.filename}:{place.lineno}: {error!r}")
    os._exit(0)  # every file is closed, and unloading compiled code takes a while


main(sys.argv[1])
