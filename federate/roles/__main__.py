"""The process that the launcher starts for each role: `python -m safsim.federate.roles ROLE`."""

import sys

from .tether import play_role

play_role(sys.argv[1])
