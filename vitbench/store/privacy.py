"""A run can be published, so it names no host, and no folder outside the user's project."""

import hashlib
import os
import re
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from vitbench.host import code, paths
from vitbench.schema import names, words
from vitbench.store import files

#: Stands for the folders above a file that lies outside the project.
ELSEWHERE = ".../"
_TYPED_PATH = re.compile(r"(?:hf:|timm:local-dir:)?((?:[/~]|[A-Za-z]:[\\/]|\.\.[\\/]).*?)(?::\w+)?")
_BEFORE, _AFTER = r"(?<![\w./\\-])", r"(?![\w-]|\.\w)"
_REST_OF_A_PATH = r"""[^\s'"`,;:()<>\[\]]*"""
_DRIVE = r"[A-Za-z]:[\\/](?!/)"
Stored = TypeVar("Stored", bound=BaseModel)


def node(host: str) -> str:
    """Return an alias that tells machines apart, and is too short to find a name from."""
    if re.fullmatch("node-[0-9a-f]{4}", host):
        return host
    return f"node-{hashlib.sha256(os.fsencode(host)).hexdigest()[:4]}"


def without_host(message: str) -> str:
    host = socket.gethostname()
    short = re.escape(host.partition(".")[0])
    return re.sub(
        rf"(?<![A-Za-z0-9./-]){short}(\.[a-z][\w-]*){{2,}}|\b{short}(?![A-Za-z0-9-]|\.py)",
        node(host),
        message,
    )


def project_of(folder: Path) -> Path | None:
    """Return the repository that a suite's folder is in, or else that folder. None is above a home."""
    folder = folder.resolve()
    root = next(
        (parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), folder
    )
    return None if root in Path.home().parents else root


def relative(path: Path, start: Path, project: Path | None) -> str | None:
    """Return the way from `start`, unless it would name a folder outside the project."""
    path, start = Path(os.path.normpath(path.absolute())), start.resolve()
    way = paths.relative(path, start)
    is_inside = project and path.is_relative_to(project) and start.is_relative_to(project)
    return way if is_inside or way.replace("../", "") == path.name else None


def digests(modules: Iterable[Path], folder: Path) -> dict[str, str]:
    """Return Python files' digests, by their paths from a suite's `folder`, or else from their packages."""
    project, by_path = project_of(folder), {}
    for file in sorted(modules):
        root = next(parent for parent in file.parents if not (parent / "__init__.py").exists())
        name = relative(file, folder, project) or ELSEWHERE + file.relative_to(root).as_posix()
        if name.isprintable() and (digest := code.digest(file)):
            by_path[name] = digest
    return by_path


def _is_on_this_machine(path: Path) -> bool:
    """Tell whether a path could disclose something.

    A node of an ONNX graph has a name like a path, and what a system keeps discloses nothing.
    """
    with suppress(OSError, ValueError):
        top = Path(*path.parts[:2])
        return len(path.parts) > 1 and top.name not in ("proc", "sys", "dev") and top.exists()
    return False


def _endings(outside: dict[str, Path]) -> dict[str, str]:
    """Return each path's last part, or as many as tell it from the others."""

    def ending(path: Path) -> str:
        others = set(outside.values()) - {path}
        counts = range(1, len(path.parts))
        told = (n for n in counts if all(other.parts[-n:] != path.parts[-n:] for other in others))
        return ELSEWHERE + "/".join(path.parts[1:][-next(told, 0) :])

    return {typed: ending(path) for typed, path in outside.items()}


class Privacy:
    """Rewrites the paths that a suite in `folder` names, and any that a message holds."""

    def __init__(self, folder: Path, suite: Any = None) -> None:
        self._folder, self._project = folder.resolve(), project_of(folder)
        self._shown: dict[str, str] = {}
        self._outside: dict[str, Path] = {}
        words.in_every_text(suite, self._note)
        self._shown |= _endings(self._outside)
        typed = sorted(map(re.escape, self._shown), key=len, reverse=True) or ["(?!)"]
        # These may have spaces in them, at which any other path is taken to end.
        known = {self._folder, Path.cwd(), Path.home(), Path(sys.prefix)}
        starts = sorted((re.escape(str(place)) for place in known if place.name), key=len)[::-1]
        anywhere = "|".join([*starts, "/(?!/)", _DRIVE, r"\.\.[\\/]"])
        self._paths = re.compile(
            rf"{_BEFORE}({'|'.join(typed)}){_AFTER}"
            rf"""|(?<=['"])(?:/|{_DRIVE})[^'"\n]*(?=['"])"""
            rf"|(?:{_BEFORE}|(?<=-[IL])|(?<=file://))(?:{anywhere}){_REST_OF_A_PATH}"
        )

    def _note(self, text: str) -> str:
        if match := _TYPED_PATH.fullmatch(text):
            with suppress(RuntimeError):  # a ~ that is nobody's home
                self._place(match[1], Path(os.path.normpath(names.file_of(match[1], self._folder))))
        return text

    def _place(self, typed: str, path: Path) -> None:
        if _is_on_this_machine(path):
            if (way := relative(path, self._folder, self._project)) is None:
                self._outside[typed] = path
            elif not typed.startswith(".."):
                self._shown[typed] = way

    def _short(self, match: re.Match[str]) -> str:
        if match[1]:
            return self._shown[match[1]]
        if not _is_on_this_machine(path := Path(os.path.normpath(self._folder / match[0]))):
            return match[0]
        if "site-packages" in path.parts:
            return ELSEWHERE + path.as_posix().rpartition("site-packages/")[2]
        if path in (Path.home(), self._folder):
            return "." if path == self._folder else "~"
        way = relative(path, self._folder, self._project)
        return (match[0] if way and match[0].startswith("..") else way) or ELSEWHERE + path.name

    def text(self, text: str) -> str:
        return self._paths.sub(self._short, text) if "/" in text or "\\" in text else text

    def message(self, text: str) -> str:
        """Clean what a library wrote, which may name this machine too."""
        return without_host(self.text(text))

    def of(self, stored: Stored) -> Stored:
        plain = stored.model_dump(exclude_defaults=True)
        shown = words.in_every_text(plain, self.text)
        if shown.get("reason"):
            shown["reason"] = self.message(shown["reason"])
        return stored if shown == plain else type(stored).model_validate(shown)

    def clean_log(self, log: Path) -> None:
        with (
            files.replacing(log) as draft,
            log.open(encoding="utf-8", errors="replace") as lines,
            draft.open("w", encoding="utf-8") as clean,
        ):
            clean.writelines(map(self.message, lines))


def pointer_to(path: Path) -> str:
    """Return a name by which a suite finds a file on this machine alone, and which shows no folder."""
    above = os.path.normpath(path.absolute().parent)
    key = hashlib.sha256(os.fsencode(above)).hexdigest()[:12]
    files.write(paths.cache() / "folders" / key, above)
    return f"{ELSEWHERE}{key}/{path.name}"


def moved(text: str, base: Path, folder: Path) -> str:
    """Return a path from `base` as a suite in `folder` should name it."""
    path = names.file_of(text, base)
    if not (path.exists() or "*" in text):
        return text
    return relative(path, folder, project_of(base)) or pointer_to(path)


def hidden(text: str) -> str:
    """Replace a whole path with a pointer, for what is not looked for from the suite's folder."""
    start, path = names.absolute_path_in(text)
    return start + pointer_to(path) if path else text


def moved_model(name: str, base: Path, folder: Path) -> str:
    place, colon, function = name.rpartition(":")
    if names.split(name)[0] == "file":
        return moved(name, base, folder)
    return moved(place, base, folder) + colon + function if place.endswith(".py") else hidden(name)
