"""Users' text, made safe to print."""


def printable(line: str) -> str:
    """The line with a question mark for each character that could steer a terminal or start another line."""
    return "".join(character if character.isprintable() else "?" for character in line)
