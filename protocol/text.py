"""Text for people to read."""


def printable(line: str) -> str:
    """The line with a question mark for each character that could steer a terminal or start another line."""
    return "".join(character if character.isprintable() else "?" for character in line)


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as 1 row, or 1,200 rows."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
