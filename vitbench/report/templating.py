"""A page as HTML and as Markdown."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from vitbench.report import tables
from vitbench.schema import words
from vitbench.store import files

_CODE = re.compile(r"`([^`]+)`")


def _html_prose(text: str) -> Markup:
    """Escape a message, and set what stands between backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(words.printable(text)))))


def _markdown_prose(text: str) -> str:
    def plain(part: str, is_first: bool) -> str:
        # Escaping drops the spaces at each end of a part, which the dots keep.
        before = "" if is_first else "."
        return tables.markdown_text(f"{before}{part}.")[len(before) : -1]

    parts = enumerate(_CODE.split(words.one_line(text)))
    return "".join(f"`{part}`" if index % 2 else plain(part, index == 0) for index, part in parts)


def render(file: Path, plots: Path, context: Mapping[str, Any]) -> None:
    """Write `file` as .html and as .md. Each template escapes whatever it is given."""

    def embedded(name: str) -> str:
        content = base64.b64encode((plots / f"{name}.svg").read_bytes()).decode()
        return f"data:image/svg+xml;base64,{content}"

    def linked(name: str) -> str:
        return (plots / f"{name}.png").relative_to(file.parent).as_posix()

    for suffix, prose in (("html", _html_prose), ("md", _markdown_prose)):
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("vitbench.report"),
            autoescape=suffix == "html",
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"text": tables.markdown_text, "prose": prose}
        environment.filters |= {"embedded": embedded, "linked": linked}
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        page = environment.get_template(f"page.{suffix}").render(context)
        # Vega's script must keep its tabs and control characters.
        library = context["library"] or ""
        parts = page.split(library) if library else [page]
        files.write(
            file.with_suffix(f".{suffix}"), library.join(map(words.printable, parts)) + "\n"
        )
