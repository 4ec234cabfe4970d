"""The agent file: versioned JSON that joins a speed model to a steering model. Loading one runs no code."""

from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, model_validator

from ..protocol.documents import Model
from .cxbr.contexts import ContextBase, Habits
from .cxbr.hierarchy import default_hierarchy
from .doctrine import Doctrine, WaypointSteering
from .neural.networks import NeuralSpeed, NeuralSteering
from .programs.assembler import Listing

FORMAT = "safsim-agent"
VERSION = 1
MAX_AGENT_BYTES = 1 << 20


class IdmSpeed(Doctrine):
    """A speed model that is doctrine in every context, with stock or calibrated parameters."""

    kind: Literal["idm"] = "idm"

    def context_base(self) -> ContextBase:
        return default_hierarchy().filled(self)

    @property
    def context_names(self) -> tuple[str, ...]:
        return self.context_base().context_names

    def listing(self) -> Listing:
        return self.context_base().listing()


class DoctrineSteering(WaypointSteering):
    kind: Literal["doctrine"] = "doctrine"


class Source(Model):
    """A log that an agent was learned from."""

    file: str
    sha256: str


class Origin(Model):
    """Where an agent came from. It holds no time, so that one seed gives one file."""

    driver: str = ""
    simulated: bool = False  # the log says that no person drove
    logs: tuple[Source, ...] = ()
    safsim: str = ""
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    fit: dict[str, float] = Field(default_factory=dict)  # to those logs, in closed loop
    notes: tuple[str, ...] = ()


# Every speed model has `context_base()`, `context_names`, and a `listing()` of all actions but the yaw rate.
SpeedModel = Annotated[ContextBase | IdmSpeed | NeuralSpeed, Field(discriminator="kind")]
# Every steering model has a `yaw_rate()` expression.
SteeringModel = Annotated[DoctrineSteering | NeuralSteering, Field(discriminator="kind")]


class AgentFile(Model):
    format: Literal["safsim-agent"] = FORMAT
    version: Literal[1] = VERSION
    name: str = Field(min_length=1, max_length=200)
    origin: Origin = Origin()
    sensors: tuple[str, ...] = ()  # what the rules read, for readers of the file; written anew on every save
    habits: Habits = Habits()
    speed: SpeedModel
    steering: SteeringModel = DoctrineSteering()

    @model_validator(mode="before")
    @classmethod
    def _check_format(cls, table: Any) -> Any:
        if not isinstance(table, dict) or "speed" not in table or table.get("format", FORMAT) != FORMAT:
            raise ValueError("not a safsim agent file")
        if table.get("version", VERSION) != VERSION:
            raise ValueError(f"its format is version {table['version']!r:.20}, and this safsim reads version {VERSION}")
        return table

    def listing(self) -> Listing:
        return self.habits.model_dump() | self.speed.listing() | {"yaw_rate": self.steering.yaw_rate()}
