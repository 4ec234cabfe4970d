"""The option by which a command names a running exercise."""

from typing import Annotated

import typer

_ADDRESS = "The address that `safsim run` printed or, across machines, a join file."


def _own_exercise() -> str:
    from ...launch.running import running_exercise

    return running_exercise()


Join = Annotated[
    str,
    typer.Option(
        "--join",
        metavar="ADDRESS",
        help=f"{_ADDRESS} Default: the exercise that you are running on this machine.",
        default_factory=_own_exercise,
        show_default=False,
    ),
]
OptionalJoin = Annotated[str | None, typer.Option("--join", metavar="ADDRESS", help=_ADDRESS)]
