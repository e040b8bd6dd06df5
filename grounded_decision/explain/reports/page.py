"""The page that every report is built on.

Each function escapes the plain strings that it is given and passes `Html` through, so text from
a user's file cannot become markup.
"""

import html
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Literal

Tone = Literal["good", "bad", "caution"]

# Even if markup did slip through, the browser would run and fetch nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class Html(str):
    """Markup that is already safe."""


def element(tag: str, *children: str, style: str = "") -> Html:
    """`style` names classes of page.css."""
    inner = "".join(c if isinstance(c, Html) else html.escape(c) for c in children)
    classes = f' class="{html.escape(style)}"' if style else ""
    return Html(f"<{tag}{classes}>{inner}</{tag}>")


def page(title: str, subtitle: str, *blocks: str) -> str:
    """A whole document. Write it as UTF-8."""
    stylesheet = Html(files(__package__).joinpath("page.css").read_text("utf-8"))
    header = element("header", element("h1", title), element("p", subtitle, style="muted"))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<link rel="icon" href="data:,">'
        f"{element('title', title)}{element('style', stylesheet)}</head>\n"
        f"{element('body', element('main', header, *blocks))}</html>\n"
    )


def section(title: str, *blocks: str) -> Html:
    return element("section", element("h2", title), *blocks)


def paragraph(*text: str) -> Html:
    return element("p", *text)


def banner(tone: Tone, headline: str, *text: str) -> Html:
    """The finding that a reader must not miss."""
    return element(
        "div", element("strong", headline), *map(paragraph, text), style=f"banner {tone}"
    )


def tiles(*figures: tuple[str, str]) -> Html:
    """A row of headline figures, each a value and what it is."""
    cells = (element("div", element("b", value), element("span", name)) for value, name in figures)
    return element("div", *cells, style="tiles")


def bullets(items: Iterable[str]) -> Html:
    return element("ul", *(element("li", item) for item in items))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> Html:
    """Columns after the first `text_columns` hold numbers, and are aligned right."""

    def row(tag: str, cells: Sequence[str]) -> Html:
        styles = ["" if place < text_columns else "number" for place in range(len(cells))]
        return element(
            "tr", *(element(tag, c, style=s) for c, s in zip(cells, styles, strict=True))
        )

    body = element("tbody", *(row("td", cells) for cells in rows))
    return element("div", element("table", element("thead", row("th", header)), body), style="wide")


def bar(share: float) -> Html:
    """A small bar for a table cell, as long as `share` of its track."""
    return Html(f'<div class="bar"><div style="width:{share:.1%}"></div></div>')


def side_by_side(*blocks: str) -> Html:
    """Two to a row on a wide screen, one on a narrow one."""
    return element("div", *blocks, style="columns")
