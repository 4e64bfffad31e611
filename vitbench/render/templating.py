"""A page as HTML and as Markdown."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from vitbench.render import tables
from vitbench.runs import files
from vitbench.schema import words

_CODE = re.compile(r"`([^`]+)`")


def _html_prose(text: str) -> Markup:
    """Our messages put commands and keys between backticks."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(words.printable(text)))))


def _markdown_prose(text: str) -> str:
    def plain(part: str, is_first: bool) -> str:
        # Escaping drops the spaces at each end of a part, which the dots keep.
        before = "" if is_first else "."
        return tables.markdown_text(f"{before}{part}.")[len(before) : -1]

    parts = enumerate(_CODE.split(words.one_line(text)))
    return "".join(f"`{part}`" if index % 2 else plain(part, index == 0) for index, part in parts)


def render(folder: Path, stem: str, context: Mapping[str, Any]) -> None:
    """Write `stem`.html and `stem`.md. Each template escapes whatever it is given."""

    def embedded(name: str) -> str:
        content = base64.b64encode((folder / "plots" / f"{name}.svg").read_bytes()).decode()
        return f"data:image/svg+xml;base64,{content}"

    for suffix, prose in (("html", _html_prose), ("md", _markdown_prose)):
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("vitbench.render"),
            autoescape=suffix == "html",
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"text": tables.markdown_text, "prose": prose, "embedded": embedded}
        page = environment.get_template(f"page.{suffix}").render(context)
        files.write(folder / f"{stem}.{suffix}", words.printable(page) + "\n")
