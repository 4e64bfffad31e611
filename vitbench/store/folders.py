"""Which files of a folder are ours. No other is ever replaced or deleted.

A folder lists its files by the part that wrote them, such as a run or its report. A file is listed
before it is written, so a kill leaves none that we cannot own.
"""

import hashlib
import itertools
import json
import logging
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter

from vitbench.host import code, systems
from vitbench.schema import words
from vitbench.schema.errors import InputError
from vitbench.store import files, upgrades

LIST_FILE = "vitbench-files.json"
RUN, TUNING, REPORT = "run", "tuning", "report"
_WORK = ".vitbench-work"
#: By part and by name, each file's digest. A file that is still being written has none.
Listed = dict[str, dict[str, str | None]]
_open: dict[tuple[int, Path], "Folder"] = {}


def listed(folder: Path) -> Listed:
    """Return what we wrote in a folder. It is ours if that is anything."""
    try:
        parts = TypeAdapter(Listed).validate_json((folder / LIST_FILE).read_bytes())
    except (OSError, ValueError):
        parts = upgrades.files_of(folder)

    def is_inside(name: str) -> bool:
        """Tell whether a name stays in the folder.

        Someone else's run must not name the reader's files.
        """
        file = folder / name
        return file.name != ".." and file.parent.resolve().is_relative_to(folder.resolve())

    return {part: {n: files[n] for n in filter(is_inside, files)} for part, files in parts.items()}


def is_empty(folder: Path) -> bool:
    """Tell whether it has nothing but what a kill at the very start would leave."""
    return not set(folder.glob("*")) - {folder / files.LOCK_FILE, folder / _WORK}


def work(folder: Path, part: str) -> Path:
    """Return the place for a part's unfinished work. All that is in it is ours."""
    return folder.resolve() / _WORK / part


def check_may_replace(file: Path, *inputs: Path | None) -> None:
    """Raise InputError if a file that the user names holds measurements, or is being read."""
    ours = listed(file.parent)
    if any(file.name in ours.get(part, ()) for part in (RUN, TUNING)):
        raise InputError(f"{file} is a part of a run. Name another file.")
    if file.resolve() in {input_file.resolve() for input_file in inputs if input_file}:
        raise InputError(f"That would overwrite {file}, which is being read. Name another file.")


def _names_under(folder: Path) -> list[str]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return sorted(file.relative_to(folder).as_posix() for file in files)


def _digest(file: Path) -> str:
    if file.stat().st_size > code.MOST_TEXT_BYTES:
        return code.sha256(file)[:16]
    # git may change line endings, which is nobody's edit.
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


class Folder:
    """One that this process has locked. Get it from `opened`."""

    def __init__(self, path: Path) -> None:
        self.path, self._listed = path, listed(path)

    def has(self, part: str) -> bool:
        return part in self._listed

    def claim(self, part: str, names: Iterable[str] = ()) -> None:
        """List files that `part` is about to write. Raises InputError if one is someone else's."""
        names, part_files = list(names), self._listed.get(part, {})
        new = [name for name in names if name not in part_files] + (
            [] if self._listed else [LIST_FILE]
        )
        if taken := [name for name in new if self._is_taken(name)]:
            raise InputError(
                f"{self.path} has {words.listed(taken, 4)}, which this command did not write and "
                "would replace. Nothing was changed. Move that away, or name another folder."
            )
        for name in names:
            self._set_aside_if_edited(name, part_files.get(name))
        self._save(part, part_files | dict.fromkeys(names))

    def remove(self, part: str, names: Iterable[str]) -> None:
        """Delete those of these files that `part` wrote. One that was edited since stays."""
        part_files = dict(self._listed.get(part, {}))
        for name in part_files.keys() & names:
            if not self._was_edited(name, part_files.pop(name)):
                (self.path / name).unlink(missing_ok=True)
                self._remove_empty_folders_above(name)
        self._save(part, part_files)

    def clear_work(self, part: str) -> None:
        shutil.rmtree(work(self.path, part), ignore_errors=True)

    @contextmanager
    def replacing(self, part: str, whole: bool = True) -> Iterator[Path]:
        """Give an empty folder to write in, whose files then take the place of the part's.

        Without `whole`, the part keeps its other files.
        """
        draft = work(self.path, f"new-{part}")
        self.clear_work(draft.name)
        draft.mkdir(parents=True)
        try:
            yield draft
            self.claim(part, names := _names_under(draft))
            # A baseline is committed, and its list should not change with each update.
            digests = {} if part == RUN else {name: _digest(draft / name) for name in names}
            for name in names:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                systems.this.replace(draft / name, self.path / name)
            self._listed[part] |= digests
            self.remove(part, self._listed[part].keys() - names if whole else ())
        finally:
            self.clear_work(draft.name)

    def move_to(self, place: Path, also: Iterable[str] = ()) -> None:
        """Move our files to a new folder, and those that are named as `also`."""
        place.mkdir()
        files.write(place / LIST_FILE, json.dumps(self._listed, indent=1) + "\n")
        for name in (*itertools.chain(*self._listed.values()), *also, _WORK):
            if (self.path / name).exists():
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self.path / name, place / name)
                self._remove_empty_folders_above(name)
        self.forget_what_is_gone()

    def forget_what_is_gone(self) -> None:
        """Unlist deleted files, so that one which someone later puts in their place does not seem ours."""
        for part, part_files in self._listed.items():
            if gone := {name for name in part_files if not (self.path / name).exists()}:
                self._save(part, {name: part_files[name] for name in part_files.keys() - gone})

    def _is_taken(self, name: str) -> bool:
        file = self.path / name
        in_the_way = (self.path / above for above in Path(name).parents[:-1])
        return (
            file.exists()
            or file.is_symlink()
            or any(path.is_symlink() or path.is_file() for path in in_the_way)
        )

    def _was_edited(self, name: str, digest: str | None) -> bool:
        file = self.path / name
        return digest is not None and file.is_file() and _digest(file) != digest

    def _set_aside_if_edited(self, name: str, digest: str | None) -> None:
        if self._was_edited(name, digest):
            file = self.path / name
            copies = (file.with_stem(f"{file.stem}-edited-{n}") for n in itertools.count(1))
            kept = file.rename(next(copy for copy in copies if not copy.exists()))
            logging.getLogger(__name__).warning("%s had been edited, and is now %s.", file, kept)

    def _remove_empty_folders_above(self, name: str) -> None:
        with suppress(OSError):
            for above in Path(name).parents[:-1]:
                (self.path / above).rmdir()

    def _save(self, part: str, part_files: dict[str, str | None]) -> None:
        self._listed[part] = part_files
        text = json.dumps(self._listed, indent=1, sort_keys=True) + "\n"
        files.write(self.path / LIST_FILE, text, drafts=self.path / _WORK)


@contextmanager
def opened(path: Path, writer: str = "command") -> Iterator[Folder]:
    """Keep any other `writer` out of a folder. A thread that has it open may open it again."""
    if (key := (threading.get_ident(), path.resolve())) in _open:
        yield _open[key]
        return
    with files.locked(path, writer):
        _open[key] = folder = Folder(path)
        try:
            yield folder
            folder.forget_what_is_gone()
        except InputError:  # after any other stop, a task on another node may still write
            folder.forget_what_is_gone()
            raise
        finally:
            del _open[key]
            with suppress(OSError):  # it stays if it has work to resume
                (path / _WORK).rmdir()


@contextmanager
def replacing(path: Path, part: str) -> Iterator[Path]:
    with opened(path) as folder, folder.replacing(part) as draft:
        yield draft
