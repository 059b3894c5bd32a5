"""Pieces of HTML in which a user's text is escaped, so that it cannot become markup."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence


def escaped(text: str) -> str:
    """Escape text for an element or a quoted attribute, and what is unprintable as Python does."""
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    return html.escape(shown)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], attributes: str = "") -> str:
    """Return a table with every cell escaped. `attributes` go into its tag as they are."""

    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escaped(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return f"<table{attributes}><thead>{row('th', header)}</thead><tbody>{body}</tbody></table>"
