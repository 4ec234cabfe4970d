"""A context base, and the engine that runs it. The engine is compiled into the agent's program with the rules."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self, TypeVar

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from ...protocol.documents import Model
from ...protocol.observation import STEP_S
from ..motion import BRAKE_LIMIT, THROTTLE_LIMIT
from ..programs.assembler import PREVIOUS, Listing
from ..programs.expression import Expression, check_known, names_in, parse, substitute, text_of
from ..programs.registry import OPERATIONS

RuleKind = Literal["action", "enter", "leave"]
RULE_KINDS: tuple[RuleKind, ...] = ("action", "enter", "leave")

# What a rule may call besides sensors: the accelerations that other contexts command.
OTHERWISE = "otherwise"  # the context that this one interrupts
SUB_CONTEXT = "sub_context"  # this context's active sub-context
FREE_ROAD = "free_road"  # the first major context
CONTEXT_CALLS = (OTHERWISE, SUB_CONTEXT, FREE_ROAD)

MAX_CONTEXTS = 64


def check_readable(name: str) -> str:
    check_known(name, [*CONTEXT_CALLS, *(key for key, entry in OPERATIONS.items() if entry.is_sensor)], "sensor")
    return name


def _read_rule(text: Any) -> Expression:
    if not isinstance(text, str):
        raise ValueError("a rule is written as text")
    rule = parse(text)
    for name in names_in(rule):
        check_readable(name)
    return rule


Rule = Annotated[Any, PlainValidator(_read_rule), PlainSerializer(lambda rule: text_of(rule))]
ContextName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9 -]{0,59}$")]


class Frame(Model):
    """A context's place in its hierarchy. Of two siblings that are both engaged, the later one is active."""

    name: ContextName
    needs: Rule = 1.0  # it can be engaged only while this holds
    beside: bool = False  # it runs beside the active context, and the lower acceleration wins
    successors: tuple[ContextName, ...] | None = None  # siblings that may take over from it; all, if not given


class Context(Frame):
    source: Literal["evolved", "doctrine"] = "doctrine"
    enter: Rule = 1.0  # engages the context, which stays so until `needs` fails or `leave` holds
    leave: Rule = 0.0
    action: Rule = SUB_CONTEXT  # m/s^2
    contexts: tuple["Context", ...] = ()


class Tree(Protocol):
    @property
    def contexts(self) -> tuple[Self, ...]: ...


Node = TypeVar("Node", bound=Tree)


def walk(contexts: tuple[Node, ...]) -> Iterator[Node]:
    """Every context, each before its sub-contexts."""
    for context in contexts:
        yield context
        yield from walk(context.contexts)


def key_of(name: str) -> str:
    return re.sub(r"\W", "_", name.lower())


def check_frames(contexts: tuple[Any, ...]) -> None:
    """Raise ValueError unless the contexts form a hierarchy that always has one to drive."""
    keys = [key_of(context.name) for context in walk(contexts)]
    if len(keys) > MAX_CONTEXTS:
        raise ValueError(f"there are {len(keys)} contexts, and the limit is {MAX_CONTEXTS}")
    if len(set(keys)) < len(keys):
        raise ValueError(f"two contexts are named {next(key for key in keys if keys.count(key) > 1)!r}")
    if any(f"{key}_".startswith(PREVIOUS) for key in keys):
        raise ValueError("no context's name may begin with the word Previous, which stands for a value one step ago")
    if not contexts or contexts[0].needs != 1.0 or contexts[0].beside:
        raise ValueError("the first context drives when no other does, so it can have no `needs` and not be `beside`")
    for siblings in (contexts, *(context.contexts for context in walk(contexts))):
        for context in siblings:
            for successor in set(context.successors or ()) - {sibling.name for sibling in siblings}:
                raise ValueError(f"{context.name} has the successor {successor!r}, which is not one of its siblings")
    first, *others = contexts
    for context in [context for context in others if not context.beside]:
        rivals = [each for each in (first, *others) if each is not context and not each.beside]
        if all(each.successors is not None and context.name not in each.successors for each in rivals):
            raise ValueError(f"{context.name} could never be engaged; add it to the `successors` of {first.name}")


class Habits(Model):
    """What holds for a driver in every context."""

    reaction_time: float = Field(default=0.0, ge=0, le=10)  # s until a change of light is noticed
    pedal_lag: float = Field(default=0.0, ge=0, le=10)  # s: the time constant with which acceleration follows the rules
    usual_limit: float = Field(default=36.0, gt=0, le=100)  # m/s, assumed where the limit is unknown
    speed_spread: float = Field(default=0.0, ge=0, le=0.3)  # standard deviation of the cruising speed, as a share
    gap_spread: float = Field(default=0.0, ge=0, le=0.3)  # the same for the gap that is kept
    haste_time: float = Field(default=20.0, ge=STEP_S, le=3600)  # s over which that drift persists


class ContextBase(Model):
    """A speed model: a mission's major contexts."""

    kind: Literal["cxbr"] = "cxbr"
    mission: ContextName = "Drive"
    contexts: tuple[Context, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_frames(self.contexts)
        return self

    def context_base(self) -> Self:
        return self

    @property
    def context_names(self) -> tuple[str, ...]:
        return tuple(context.name for context in walk(self.contexts))

    def find(self, name: str) -> Context:
        return next(context for context in walk(self.contexts) if context.name == name)

    def changed(self, name: str, **fields: Any) -> Self:
        """A copy in which one context has other rules."""

        def change(context: Any) -> Any:
            own = fields if getattr(context, "name", None) == name else {}
            return context.model_copy(update={"contexts": tuple(map(change, context.contexts)), **own})

        return change(self)

    def listing(self) -> Listing:
        return _Engine(self).listing


def pedal(demand: Expression) -> Listing:
    """From what a speed model asks for to what the agent commands: finite, within the car's limits, and lagged."""
    possible = ("clamp", demand, BRAKE_LIMIT, THROTTLE_LIMIT)
    earlier = "previous_commanded_acceleration"
    return {"commanded_acceleration": ("ease", earlier, possible, "previous_running", "pedal_lag")}


class _Decision(NamedTuple):
    acceleration: Expression
    context: Expression  # an index into the context names
    evolved: Expression


class _Engine:
    """Writes the activation of contexts as branch-free expressions, so that lanes in different ones run together."""

    def __init__(self, base: ContextBase) -> None:
        self.listing: Listing = {FREE_ROAD: f"{key_of(base.contexts[0].name)}_action"}
        self._names = base.context_names
        decision = self._level(base.contexts, _Decision(0.0, 0.0, 0.0), 1.0)
        self.listing |= pedal(decision.acceleration) | {"context": decision.context, "evolved": decision.evolved}

    def _level(self, siblings: tuple[Context, ...], decision: _Decision, parent_engaged: Expression) -> _Decision:
        for context in sorted(siblings, key=lambda sibling: sibling.beside):
            key = key_of(context.name)
            calls: dict[str, Expression] = {OTHERWISE: decision.acceleration, SUB_CONTEXT: decision.acceleration}
            engaged = self._engaged(context, siblings, calls, parent_engaged)
            index = float(self._names.index(context.name))
            below = self._level(context.contexts, decision._replace(context=index), engaged)
            action = self._name(f"{key}_action", substitute(context.action, calls | {SUB_CONTEXT: below.acceleration}))
            # A context that passes on what it was given has decided nothing.
            differs = ("abs", ("subtract", action, below.acceleration))
            always_decides = context.name == self._names[0] and not context.contexts
            evolved = _select(1.0 if always_decides else differs, float(context.source == "evolved"), below.evolved)
            wins = _both(engaged, ("less", action, decision.acceleration)) if context.beside else engaged
            own = ("min", action, decision.acceleration) if context.beside else action
            decision = _Decision(
                self._name(f"acceleration_after_{key}", _select(engaged, own, decision.acceleration)),
                self._name(f"context_after_{key}", _select(wins, below.context, decision.context)),
                self._name(f"evolved_after_{key}", _select(wins, evolved, decision.evolved)),
            )
        return decision

    def _engaged(
        self, context: Context, siblings: tuple[Context, ...], calls: dict[str, Expression], parent: Expression
    ) -> Expression:
        name = f"{key_of(context.name)}_engaged"
        enter = _both(substitute(context.enter, calls), _permitted(context, siblings))
        stay = _select(substitute(context.leave, calls), 0.0, 1.0)
        wants = 1.0 if enter == stay == 1.0 else ("select", f"previous_{name}", stay, enter)
        engaged = _both(parent, _both(substitute(context.needs, calls), wants))
        self._name(name, engaged)
        return engaged if isinstance(engaged, float) else name

    def _name(self, name: str, expression: Expression) -> str:
        self.listing[name] = expression
        return name


def _permitted(context: Context, siblings: tuple[Context, ...]) -> Expression:
    """Whether the sibling that was active one step ago lets this context follow it."""
    permitted: Expression = 1.0
    for sibling in siblings:
        if not (sibling.beside or context.beside):
            allows = sibling is context or sibling.successors is None or context.name in sibling.successors
            permitted = _select(f"previous_{key_of(sibling.name)}_engaged", float(allows), permitted)
    return permitted


def _select(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    if isinstance(condition, float):
        return then if condition > 0 else otherwise
    return then if then == otherwise else ("select", condition, then, otherwise)


def _both(first: Expression, second: Expression) -> Expression:
    return first if second == 1.0 else _select(first, second, 0.0)
