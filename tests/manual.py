"""The README and the pages in docs/, and how the tests run their examples.

A block that begins with a comment such as `# camera.py` is that file. A guide's commands run as they are written, but
shortened in one way: exercises last a second, in lockstep where they can; searches get little effort; no browser opens;
and DIS gets a free port.
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)
LEFT_RUNNING = "# leave it running"

_BRIEF = ["--duration", "1", "--no-browser"]
_SHORTENING = {"run": [*_BRIEF, "--lockstep"], "station": _BRIEF, "learn": ["--effort", "0.02", "--islands", "2"]}
_WITH_A_PLUGIN = _SHORTENING | {"learn": ["--effort", "0.3"]}  # enough to find a use for its sensor


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file_name(self):
        return (name := re.match(r"# (\w+\.\w+)\n", self.text)) and name[1]


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks_of(page, language=None):
    return [Block(*found) for found in FENCED.findall(text_of(page)) if language in (None, found[0])]


def files_of(page):
    return {block.file_name: block.text for block in blocks_of(page) if block.file_name}


def words_of(line):
    return shlex.split(line, comments=True)


def guide_of(page):
    """The words of each command at the top of a page, shortened, and whether it is left running."""
    for line in blocks_of(page, "sh")[0].text.splitlines():
        words = words_of(line)
        if LEFT_RUNNING in line:
            yield [*words, "--no-browser"], True
        else:
            yield [*words, *(_WITH_A_PLUGIN if "--plugin" in words else _SHORTENING).get(words[1], ())], False
