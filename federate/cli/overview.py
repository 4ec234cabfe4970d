"""The list of commands in `--help`: by task, and with no description cut short."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Start here": ("demo", "station", "learn", "show", "evaluate", "run"),
    "Logs, maps and studies": ("convert", "road", "map", "study"),
    "In a running exercise": ("console", "status", "inject", "order", "control", "gateway"),
    "Recordings": ("record", "replay", "recover"),
    "Several machines": ("doctor", "invite", "standby", "revoke"),
}
_SENTENCE_CHARACTERS = 200


class WholeSentences(TyperGroup):
    def sections(self) -> dict[str, tuple[str, ...]]:
        return {"Commands": tuple(self.commands)}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in self.sections().items():
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name.ljust(width), self.commands[name].get_short_help_str(_SENTENCE_CHARACTERS))
                        for name in names
                    ]
                )


class ByTask(WholeSentences):
    def sections(self) -> dict[str, tuple[str, ...]]:
        return SECTIONS
