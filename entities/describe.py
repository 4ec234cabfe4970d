"""An agent as rules that a person can read."""

import textwrap
from collections.abc import Iterator

from ..protocol.observation import STEP_S
from ..protocol.text import printable
from .agent_file import AgentFile, DoctrineSteering, IdmSpeed
from .cxbr.contexts import FREE_ROAD, OTHERWISE, RULE_KINDS, SUB_CONTEXT, Context, ContextBase, walk
from .cxbr.hierarchy import default_hierarchy
from .doctrine import Doctrine
from .neural.networks import NeuralSpeed, NeuralSteering
from .programs.expression import names_in, text_of
from .programs.registry import OPERATIONS

WIDTH = 116

_CALLS = {
    OTHERWISE: "What the context that this one interrupts would command.",
    SUB_CONTEXT: "What this context's active sub-context commands.",
    FREE_ROAD: "What the first context would command.",
}
_MODELS = {"cxbr": "rules evolved by GenCL", "idm": "IDM with signal and turn rules", "neural": "a 5-5-1 network"}


def describe(file: AgentFile) -> str:
    lines = [*_heading(file), "", *_speed(file), "", *_steering(file), "", *_habits(file)]
    if file.origin.notes:
        lines += ["", "Notes", *(f"  - {note}" for note in file.origin.notes)]
    return "\n".join(map(_wrapped, lines))


def _wrapped(line: str) -> str:
    line = printable(line)
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    return textwrap.fill(line, WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _heading(file: AgentFile) -> Iterator[str]:
    origin = file.origin
    yield f"{file.name}: {_MODELS[file.speed.kind]}"
    if origin.logs:
        logs = ", ".join(log.file for log in origin.logs[:5]) + (" and others" if len(origin.logs) > 5 else "")
        yield f"Learned from {'the simulated driver ' if origin.simulated else ''}{origin.driver} in {logs}"
    if origin.fit:
        yield "Fit to that driving: " + ", ".join(f"{name} {value:g}" for name, value in origin.fit.items())


def _speed(file: AgentFile) -> Iterator[str]:
    if isinstance(file.speed, IdmSpeed):
        yield "Doctrine drives in every context, with these parameters (metres and seconds):"
        yield from (f"  {name} = {value:.4g}" for name, value in file.speed if name != "kind")
        return
    base = file.speed.context_base()
    yield f"Mission: {base.mission}. Every {STEP_S:g} s, the last engaged context of a level sets the acceleration."
    stock = default_hierarchy().filled(file.speed.doctrine if isinstance(file.speed, NeuralSpeed) else Doctrine())
    for context in base.contexts:
        yield from _context(context, stock, "  ")
    if isinstance(file.speed, NeuralSpeed):
        yield from ("", "speed_network, in m/s², kept from stalling and from overspeeding:", *_network(file.speed))
    evolved = [context for context in walk(base.contexts) if context.source == "evolved"]
    read = {
        name: None
        for context in evolved
        for kind in (*RULE_KINDS, "needs")
        for name in names_in(getattr(context, kind))
    }
    known = [name for name in read if name in _CALLS or name in OPERATIONS]
    yield from ("", "Where") if known else ()
    for name in known:
        unit, meaning = ("m/s²", _CALLS[name]) if name in _CALLS else (OPERATIONS[name].unit, OPERATIONS[name].meaning)
        yield f"  {name + (f' [{unit}]' if unit else ''):28}{meaning}"


def _context(context: Context, stock: ContextBase, indent: str) -> Iterator[str]:
    """Doctrine's rules are long and always the same, so they are shown only if someone has edited them."""
    evolved = context.source == "evolved"
    namesakes = [each for each in walk(stock.contexts) if each.name == context.name]
    edited = _rules(context) not in map(_rules, [*namesakes, Context(name="Empty")])
    has_rule = context.action != SUB_CONTEXT
    status = "learned" if evolved else "doctrine, not learned" if has_rule else "empty: it changes nothing"
    status = "passes control to its sub-contexts" if context.contexts and not (has_rule or evolved) else status
    beside = "; runs beside the others, and the lower acceleration wins" if context.beside else ""
    yield f"{indent}{context.name} ({status}{beside})"
    for label, rule, idle in (
        ("while", context.needs, 1),
        ("from when", context.enter, 1),
        ("until", context.leave, 0),
    ):
        if rule != idle and (evolved or edited or label == "while"):
            yield f"{indent}    {label} {text_of(rule)}"
    if evolved or edited:
        yield f"{indent}    acceleration [m/s²] = {text_of(context.action)}"
    for below in context.contexts:
        yield from _context(below, stock, indent + "    ")


def _rules(context: Context) -> list[str]:
    return [text_of(getattr(context, kind)) for kind in RULE_KINDS]


def _network(model: NeuralSpeed | NeuralSteering) -> Iterator[str]:
    inputs = model.inputs()
    yield from (f"  {name} = {text_of(expression)}" for name, expression in inputs.items())
    units = [f"h{number}" for number in range(1, len(model.network.hidden) + 1)]

    def weighed(names: list[str], row: tuple[float, ...]) -> str:
        return " ".join(
            [f"{row[-1]:.4g}", *(f"{weight:+.4g} {name}" for weight, name in zip(row, names, strict=False))]
        )

    for unit, row in zip(units, model.network.hidden, strict=True):
        yield f"  {unit} = sigmoid({weighed(list(inputs), row)})"
    yield f"  output = {weighed(units, model.network.output)}"


def _steering(file: AgentFile) -> Iterator[str]:
    if isinstance(file.steering, DoctrineSteering):
        steering = file.steering
        yield f"Steering: doctrine. It holds the centre line, turning {steering.switch_distance:.3g} m from a waypoint."
    else:
        yield from ("Steering: a 5-5-1 network, in radians for each metre driven:", *_network(file.steering))


def _habits(file: AgentFile) -> Iterator[str]:
    habits = file.habits
    yield "Habits"
    yield f"  notices a light change after {habits.reaction_time:g} s; acceleration lags by {habits.pedal_lag:g} s"
    yield f"  assumes a limit of {habits.usual_limit:.3g} m/s where none is known"
    if habits.speed_spread or habits.gap_spread:
        drift = f"speed drifts by {habits.speed_spread:.1%} and gap by {habits.gap_spread:.1%}"
        yield f"  with variability on, its {drift}, over about {habits.haste_time:.0f} s"
