"""What a federate of one's own declares and overrides. `Federate` calls all of it on the thread that runs it."""

from collections.abc import Sequence
from pathlib import Path

from ..protocol.classes import Batch, Handover, RecordClass
from ..protocol.errors import SafsimError
from ..protocol.messages import Acknowledge, Command, Operator


class NotOwned(SafsimError):
    """A refusal of a command that is another federate's to obey. Any other refusal outranks it."""


class Hooks:
    name: str
    publishes: Sequence[RecordClass] = ()
    subscribes: Sequence[RecordClass] = ()
    obeys: Sequence[type[Command]] = ()
    sync_points: Sequence[str] = ()  # these are not passed until this federate has reached them
    operators: Sequence[Operator] = ()  # who drives its entities; assign a new sequence at any time
    keeps_objects = True  # False saves the work behind `objects`, for one that only uses `receive`
    skips_late_steps = False  # in real time, go straight to the present instead of catching up step by step
    exact_states = False  # in real time, be sent every entity's state in every step
    stores = False  # it puts observations on disk, and then calls `confirm_stored`
    rank: int | None = None  # its place among the SAFs, which adopt each other's entities
    spool_folder = Path()  # where observations go that no recorder has confirmed

    def prepare(self) -> None:
        """Called once, after joining and before any step. Do slow set-up here."""

    def step(self) -> None:
        """Called for each step of 0.1 s. Publish the state of `self.time`, having seen that of the step before."""

    def receive(self, record_class: RecordClass, batch: Batch) -> None:
        """Called before `step` with each batch that has arrived, in the order of their senders' names."""

    def obey(self, command: Command) -> int | str | None:
        """Carry out a command. Give the entity concerned or the text asked for, or raise `SafsimError`."""
        raise SafsimError(f"{self.name} does not know how to {command.kind}")

    def release(self, entity: int) -> Handover:
        """Give up an entity for a `Transfer`, after the `step` that published it last; or raise `SafsimError`."""
        raise NotOwned(f"{self.name} does not own an entity {entity}")

    def adopt(self, handover: Handover) -> None:
        """Become the owner of these entities, before the `step` that publishes them; or raise `SafsimError`."""
        raise SafsimError(f"{self.name} cannot take an entity over")

    def acknowledged(self, answer: Acknowledge) -> None:
        """Called with the answer to each command given by `send`."""

    def synchronised(self, label: str) -> None:
        """Called when everyone who declared a synchronisation point has reached it."""

    def idle(self) -> None:
        """Called at least ten times a second while waiting for a step, and while winding down."""

    def notes(self) -> Sequence[str]:
        """A few lines for the exercise's status. Called about twice a second."""
        return ()

    def rejoined(self) -> None:
        """Called after an eviction. Everyone has dropped this federate's objects, and its next step is the present."""

    def restarted(self) -> None:
        """Called after a reset, before step 0 of the new run."""

    def finish(self) -> None:
        """Called once when `run` ends, whatever ended it."""
