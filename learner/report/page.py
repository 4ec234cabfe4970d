"""Builds one HTML page that loads nothing else. Whatever text it is given stays text."""

from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path

import polars as pl


class Page:
    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._parts = [f"<h1>{self._title}</h1>"]

    def heading(self, text: str, level: int = 2) -> None:
        self._parts.append(f"<h{level}>{escape(text)}</h{level}>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def bullets(self, items: Iterable[str]) -> None:
        self._parts.append(f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>")

    def headlines(self, values: Mapping[str, str]) -> None:
        boxes = "".join(f"<div><b>{escape(value)}</b>{escape(label)}</div>" for label, value in values.items())
        self._parts.append(f'<div class="headlines">{boxes}</div>')

    def code(self, text: str, folded_under: str = "") -> None:
        block = f"<pre>{escape(text)}</pre>"
        self._parts.append(
            f"<details><summary>{escape(folded_under)}</summary>{block}</details>" if folded_under else block
        )

    def figure(self, svg: str, caption: str) -> None:
        self._parts.append(f"<figure>{svg[svg.index('<svg') :]}<figcaption>{escape(caption)}</figcaption></figure>")

    def table(self, table: pl.DataFrame) -> None:
        styles = [' class="number"' if kind.is_numeric() else "" for kind in table.dtypes]

        def row(tag: str, cells: Iterable[object]) -> str:
            marked = (
                f"<{tag}{style}>{escape(_shown(cell))}</{tag}>" for style, cell in zip(styles, cells, strict=True)
            )
            return f"<tr>{''.join(marked)}</tr>"

        rows = [row("th", table.columns), *(row("td", cells) for cells in table.iter_rows())]
        self._parts.append(f'<div class="table"><table>{"".join(rows)}</table></div>')

    def html(self) -> str:
        style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
        head = (
            '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        )
        body = "\n".join(self._parts)
        head += f"<title>{self._title}</title>\n<style>{style}</style>"
        return f'<!doctype html>\n<html lang="en">{head}\n{body}\n</html>\n'


def _shown(cell: object) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:.3f}" if abs(cell) <= 1 else f"{cell:.2f}"
    return "" if cell is None else str(cell)
