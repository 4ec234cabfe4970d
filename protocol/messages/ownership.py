"""Entities that change hands. All of these pass through the RTI."""

from .wire import Count, Fields, Message, Step, on_the_wire


class Parcel(Fields):
    states: bytes  # packed entity states
    luggage: bytes = b""  # what else an owner needs of those entities, and maybe of others


@on_the_wire
class Give(Message, Parcel):
    to: Count
    step: Step  # the first in which they are the new owner's
    request: Count = 0  # of the transfer that asked for it


@on_the_wire
class Take(Message, Parcel):
    step: Step = 0
    request: Count = 0  # of a transfer, which the new owner acknowledges
    left_by: Count | None = None  # they are from the checkpoints of this federate, which has gone
    left_after: Step = 0  # the last step that it finished
    unsure: bool = False  # it may not have adopted them yet, so its silence does not mean that they have left


@on_the_wire
class Checkpoint(Message, Parcel):
    taken: Count = 0  # how many takes the sender has acted on
    completes: Count = 0  # the last so many checkpoints, with this one, hold all that the sender owns
