"""An agent in the making."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

from ...entities.cxbr.contexts import ContextBase, Habits
from ...entities.programs.assembler import Listing, Program, assemble

# Variability is off in training, so these two need no instructions.
_STEADY: Listing = {"haste": 0.0, "running": 1.0}


@dataclass(frozen=True)
class Draft:
    base: ContextBase
    habits: Habits
    switched_off: frozenset[str] = frozenset()  # contexts that never engage in its programs, and so cost nothing

    def changed(self, context: str, **fields: Any) -> Self:
        return replace(self, base=self.base.changed(context, **fields))

    def with_habits(self, **habits: float) -> Self:
        return replace(self, habits=self.habits.model_copy(update=habits))

    def without(self, contexts: Collection[str]) -> Self:
        return replace(self, switched_off=self.switched_off.union(contexts))

    def listing(self) -> Listing:
        base = self.base
        for name in self.switched_off:
            base = base.changed(name, needs=0.0)
        return self.habits.model_dump() | base.listing() | _STEADY

    def program(self, parameters: dict[str, float] | None = None) -> Program:
        """Code for the acceleration alone, which is all that training needs."""
        return assemble(self.listing() | (parameters or {}), ("commanded_acceleration",))
