"""The RTI as one of the launcher's processes."""

import dataclasses
from typing import Any

from ...protocol import messages
from ..rti.server import Rti
from .tether import Tether


def play(tether: Tether, commands: list[bytes], **settings: Any) -> dict[str, Any]:
    rti = Rti(**settings)
    tether.on_stop = rti.stop
    for frame in commands:
        command = messages.decode(frame)
        assert isinstance(command, messages.Command)
        rti.schedule(command, lambda answer: tether.report("answer", vars(answer)))
    tether.report("address", rti.address)
    return dataclasses.asdict(rti.run(lambda step: tether.report("step", step)))
