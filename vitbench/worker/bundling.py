"""Copies what a model's lines need into their folder, so that they run wherever it is moved."""

import ast
import re
import shutil
import sys
from collections.abc import Collection
from pathlib import Path

from vitbench.schema import names
from vitbench.store import privacy
from vitbench.subject import datasets
from vitbench.subject.datasets.folders import is_hidden, is_image
from vitbench.subject.source import Source
from vitbench.worker import imports

_CODE, _FILES = "code", "files"
#: Downloads and compiled kernels, which any machine makes again.
_CACHE = re.compile(r"\.cache|torchinductor_.*")


def _copy(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, target)


def _pictures(source: Source) -> list[Path]:
    case, folder = source.case, source.folder
    files = datasets.files_of(case.dataset, folder) if case.dataset else []
    return [*files, *([names.file_of(case.images, folder)] if case.images else [])]


def _data_of(source: Source, reads: imports.Reads, building: list[str], folder: Path) -> set[Path]:
    """Return the other files that the model read. What the lines name is copied for them."""
    apart = [folder, *(file.resolve() for file in _named(building).values())]
    pictures = {picture.resolve() for picture in _pictures(source)}

    def is_its_own(file: Path) -> bool:
        if file in pictures or (is_image(file.name) and pictures.intersection(file.parents)):
            return False
        if any(map(file.is_relative_to, apart)) or any(map(_CACHE.fullmatch, file.parts)):
            return False
        return not imports.is_installed(file)

    return set(filter(is_its_own, reads.files - {*reads.modules.values()}))


def users_code(
    source: Source, reads: imports.Reads, building: list[str], folder: Path
) -> tuple[list[str], list[str]]:
    """Copy the files that the model imported or read, and have `building` use the copies.

    Also returns the names of those that it read and that were not copied.
    """
    modules = {file for name, file in reads.modules.items() if imports.is_the_users(name, file)}
    searched = [Path(entry).resolve() for entry in sys.path]
    searched = [
        folder for folder in searched if any(file.is_relative_to(folder) for file in modules)
    ]
    roots = [*filter(None, [privacy.project_of(source.folder)]), *sorted(searched)]

    def place(path: Path) -> str | None:
        root = next((root for root in roots if path.is_relative_to(root)), None)
        return (Path(_CODE) / path.relative_to(root)).as_posix() if root else None

    data = _data_of(source, reads, building, folder)
    # A hidden file, such as .env, may hold secrets.
    copies = {f: target for f in modules | data if (target := place(f)) and not is_hidden(target)}
    for file, target in copies.items():
        _copy(file, folder / target)
    left = sorted(file.name for file in data - copies.keys() if not imports.is_the_systems(file))
    places = list(dict.fromkeys(filter(None, map(place, searched))))
    lines = [f"sys.path[:0] = [str(HERE / each) for each in {places}]"]
    if data & copies.keys() and (working := place(Path.cwd().resolve())):
        (folder / working).mkdir(parents=True, exist_ok=True)
        inside = f"with contextlib.chdir(HERE / {working!r}):  # where the files that it reads are"
        return ["import contextlib", *lines, inside, *(f"    {line}" for line in building)], left
    return [*lines, *building], left


def _named(lines: list[str]) -> dict[str, Path]:
    """Return the files that the lines name, by each text in them that is a whole path."""
    nodes = ast.walk(ast.parse("\n".join(lines)))
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    return {text: path for text in texts if (path := names.absolute_path_in(text)[1])}


def _needed_of(folder: Path, read: Collection[Path], is_weights: bool) -> set[Path]:
    """Return the files to copy of a folder.

    Native code reads a checkpoint's shards unseen, and any other folder may be a whole dataset.
    """
    whole = is_weights or (folder / "config.json").exists()
    beside = {file for file in folder.iterdir() if whole and file.is_file()}
    return beside | {
        folder / f.relative_to(folder.resolve()) for f in read if folder.resolve() in f.parents
    }


def movable(lines: list[str], source: Source, read: Collection[Path], folder: Path) -> str:
    """Return the lines with each whole path as one from HERE, where its file now is."""
    code, weights = "\n".join(lines), names.file_of(source.case.weights or "", source.folder)
    for number, (text, path) in enumerate(_named(lines).items(), 1):
        if not (copy := path).is_relative_to(folder):
            copy = folder / _FILES / str(number) / path.name
            is_weights = bool(source.case.weights) and path == weights.resolve()
            for file in _needed_of(path, read, is_weights) if path.is_dir() else [path]:
                _copy(file, copy / file.relative_to(path))
        start, place = names.absolute_path_in(text)[0], copy.relative_to(folder).as_posix()
        code = code.replace(repr(text), (start and f"{start!r} + ") + f"str(HERE / {place!r})")
    return code
