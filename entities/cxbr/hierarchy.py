"""A hierarchy: the empty contexts that the learner fills, and what each one's rules may be made of."""

import functools
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from ...protocol.documents import Model, from_toml, validate
from ...protocol.files import read_text
from ..doctrine import RULES, Doctrine
from ..programs.expression import check_known
from ..programs.registry import OPERATIONS
from .contexts import FREE_ROAD, Context, ContextBase, ContextName, Frame, RuleKind, check_frames, check_readable, walk

MAX_HIERARCHY_BYTES = 1 << 20
MAX_ARITY = 3


def _check_function(name: str) -> str:
    check_known(name, [key for key, entry in OPERATIONS.items() if not entry.is_sensor], "function")
    if not 1 <= len(OPERATIONS[name].operands) <= MAX_ARITY:
        raise ValueError(f"evolution uses functions of 1 to {MAX_ARITY} values, which {name} is not")
    return name


Terminals = Annotated[tuple[Annotated[str, AfterValidator(check_readable)], ...], Field(min_length=1, max_length=32)]
Functions = Annotated[tuple[Annotated[str, AfterValidator(_check_function)], ...], Field(min_length=1, max_length=32)]


class EmptyContext(Frame):
    doctrine: str | None = None  # the doctrine rules that stand in if no log exercises it
    evolve: dict[RuleKind, Terminals] = Field(default_factory=dict)  # the rules to evolve, and what each may read
    functions: Functions | None = None  # instead of the hierarchy's
    contexts: tuple["EmptyContext", ...] = ()

    @field_validator("doctrine")
    @classmethod
    def _check_doctrine(cls, name: str | None) -> str | None:
        if name is not None and name not in RULES:
            raise ValueError(f"there is no doctrine {name!r}; choose from {', '.join(RULES)}")
        return name

    def filled(self, doctrine: Doctrine | None) -> Context:
        """The context with doctrine's rules, or with none."""
        frame = {field: getattr(self, field) for field in Frame.model_fields}
        rules = doctrine.rules(self.doctrine) if doctrine and self.doctrine else {}
        below = tuple(context.filled(doctrine) for context in self.contexts)
        return Context.model_construct(None, **frame, **rules, contexts=below)


class Hierarchy(Model):
    version: Literal[1] = 1
    mission: ContextName
    functions: Functions
    contexts: tuple[EmptyContext, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_frames(self.contexts)
        for context in walk(self.contexts[:1]):
            reads_itself = any(FREE_ROAD in names for names in context.evolve.values())
            if reads_itself or context.doctrine in ("stop", "follow"):
                raise ValueError(f"{context.name} is itself {FREE_ROAD}, so it cannot read that, stop or follow")
        return self

    def filled(self, doctrine: Doctrine | None) -> ContextBase:
        return ContextBase(mission=self.mission, contexts=tuple(context.filled(doctrine) for context in self.contexts))

    def find(self, name: str) -> EmptyContext:
        return next(context for context in walk(self.contexts) if context.name == name)


_ADDED: list[EmptyContext] = []


def add_context(**table: Any) -> None:
    """Add a major context, with the keys of a hierarchy file, to every hierarchy that this process learns with."""
    _ADDED.append(validate(EmptyContext, table, f"the context {table.get('name', '')}"))


def with_added_contexts(hierarchy: Hierarchy) -> Hierarchy:
    """Added contexts come last, and may follow any other."""
    names = tuple(context.name for context in _ADDED)
    earlier = [
        context if context.successors is None else context.model_copy(update={"successors": context.successors + names})
        for context in hierarchy.contexts
    ]
    return validate(Hierarchy, dict(hierarchy) | {"contexts": (*earlier, *_ADDED)}, "the added contexts")


def default_text() -> str:
    return Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")


@functools.cache
def default_hierarchy() -> Hierarchy:
    return from_toml(Hierarchy, default_text(), "the default hierarchy")


def load_hierarchy(path: str | Path) -> Hierarchy:
    return from_toml(Hierarchy, read_text(Path(path), MAX_HIERARCHY_BYTES), path)
