"""From one federate straight to another."""

from .wire import Count, Message, Name, Step, on_the_wire


class LinkMessage(Message):
    sender: Count
    sequence: Count  # from 1, on each link


@on_the_wire
class Records(LinkMessage):
    topic: Name  # the name of their class
    step: Step
    snapshot: bool = False  # everything that the sender holds of this class
    partial: bool = False  # entities only: just those of the receiver's area
    stream: Count = 0  # observations only: the id that the sender had when it first joined
    first: Count = 0  # observations only: how many records of that stream came before these
    finished: bool = False  # it also stands for a `Finished` of this step


@on_the_wire
class Finished(LinkMessage):
    """Within a stretch of lockstep: nothing more is coming for this step."""

    step: Step
    cut: bool = False  # the stretch ends here


@on_the_wire
class Resend(LinkMessage):
    """Asks for a snapshot."""

    topic: Name


@on_the_wire
class Stored(LinkMessage):
    """So many records of the receiver's stream of observations are on disk."""

    count: Count
    last: bool = False  # this recorder is being stopped on purpose, so keep nothing more for it
