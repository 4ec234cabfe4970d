"""The errors that users see."""


class SafsimError(Exception):
    """A failure whose message is complete: the command line prints it alone, with no traceback."""


class InputError(SafsimError, ValueError):
    """Bad input. The message names the file, the place in it and the cause."""

    def __init__(self, source: object, cause: str = "", place: str = "") -> None:
        super().__init__(": ".join(part for part in (str(source), place, cause) if part))
