"""A study's protocol: the parts that a person drives in turn, and how a recording says which part it holds."""

from typing import Annotated

from pydantic import AfterValidator, Field

from ..protocol.documents import Model

BEGAN, COMPLETED = "Began the part ", "Completed the part "  # and its name, as the text of a bookmark


class Part(Model):
    """`safsim study` learns from the parts whose names begin with training, and checks on those with validation."""

    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,39}$")]
    scenario: Annotated[str, Field(min_length=1, max_length=1000)] | None = None  # or else the protocol's own file
    instructions: Annotated[str, Field(max_length=1000)] = ""


def _distinct(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    if len({part.name for part in parts}) < len(parts):
        raise ValueError("each needs a name of its own")
    return parts


Parts = Annotated[tuple[Part, ...], Field(max_length=12), AfterValidator(_distinct)]
