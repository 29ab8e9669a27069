"""Pieces of a self-contained HTML page. Each escapes the text that it is given."""

import base64
import io
import numbers
from collections.abc import Iterable
from html import escape
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

_DPI, _SCREEN_DPI = 160, 96
_NAMES = ("participant", "region", "word", "label", "true", "predicted", "category")
_MILLIMETRES = ("x", "y", "z", "volume_mm3")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccc; }
p, figcaption { max-width: 50rem; }
p, figcaption, h3, summary { overflow-wrap: anywhere; }
figure { margin: 1.5rem 0; break-inside: avoid; }
figcaption { font-size: 0.9rem; color: #444; }
img { max-width: 100%; height: auto; }
summary { cursor: pointer; margin: 0.5rem 0; }
.table { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-size: 0.85rem; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 0.6rem; text-align: left; }
th { border-bottom: 1px solid #1a1a1a; vertical-align: bottom; }
tbody tr:nth-child(even) { background: #f3f3f3; }
.number { text-align: right; }
td.number { white-space: nowrap; }
"""


def page(title: str, parts: Iterable[str]) -> str:
    """Return a document of pieces from this module. Its policy forbids scripts and requests."""
    head = (
        '<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"{element('title', title)}\n<style>{_CSS}</style>"
    )
    body = "\n".join([element("h1", title), *parts])
    return (
        f'<!DOCTYPE html>\n<html lang="en">\n<head>\n{head}\n</head>\n'
        f"<body>\n{body}\n</body>\n</html>\n"
    )


def element(tag: str, text: Any) -> str:
    """Return a heading, a paragraph or the like."""
    return f"<{tag}>{escape(str(text))}</{tag}>"


def collapsed(title: str, *parts: str) -> str:
    """Return pieces that the reader opens with a click."""
    return "\n".join(["<details>", element("summary", title), *parts, "</details>"])


def picture(figure: Figure, caption: str) -> str:
    """Return a figure as an embedded PNG; the caption's first sentence stands in for it."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_DPI, facecolor="white")
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    width, text = round(figure.get_figwidth() * _SCREEN_DPI), escape(caption.partition(". ")[0])
    image = f'<img alt="{text}" width="{width}" src="{source}">'
    return f"<figure>{image}{element('figcaption', caption)}</figure>"


def table(frame: pd.DataFrame) -> str:
    """Return a frame without its index, and without the columns that hold no value."""
    frame = frame.dropna(axis="columns", how="all")
    names = [str(name) for name in frame.columns]
    styles = [' class="number"' if dtype.kind in "iuf" else "" for dtype in frame.dtypes]

    def row(tag: str, texts: Iterable[str]) -> str:
        cells = (f"<{tag}{s}>{escape(x)}</{tag}>" for s, x in zip(styles, texts, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    head = row("th", (name.replace("_", " ") for name in names))
    rows = frame.itertuples(index=False, name=None)
    body = "\n".join(row("td", map(_cell, names, values)) for values in rows)
    return f'<div class="table"><table><thead>{head}</thead><tbody>\n{body}\n</tbody></table></div>'


def summary(**values: Any) -> str:
    """Return a table of one row, without the values that are None."""
    return table(pd.DataFrame([values]))


def _cell(column: str, value: Any) -> str:
    if value is None or (isinstance(value, float) and pd.isna(value)):
        return "n/a"
    if not isinstance(value, numbers.Real) or isinstance(value, numbers.Integral):
        return str(value)
    if column in _NAMES:
        return f"{float(value):g}"
    if column in _MILLIMETRES:
        return f"{float(value):.1f}"
    if "pvalue" in column:
        return f"{float(value):#.2g}" if value < 0.01 else f"{float(value):.3f}"
    return f"{float(value):.{0 if column.startswith(('n_', 'df_')) else 3}f}"
