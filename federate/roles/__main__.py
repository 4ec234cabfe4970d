"""The process that the launcher starts for each role: `python -m safsim.federate.roles ROLE`."""

import sys

from ..startup import favour_a_quick_start, import_structlog_without_rich

favour_a_quick_start()
import_structlog_without_rich()

from .tether import play_role  # noqa: E402 (its imports are among those to be made quicker)

play_role(sys.argv[1])
