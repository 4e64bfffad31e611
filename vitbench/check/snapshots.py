"""A copy of a commit's files, laid out so that its code runs as it would in the working tree."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from vitbench.check import placeholders
from vitbench.check.checkout import GitError, git
from vitbench.check.placeholders import Placeholder
from vitbench.host import code, systems
from vitbench.schema.errors import InputError
from vitbench.worker.redirect import Redirect

_SUBMODULE_MODE, _LINK_MODE = "160000", "120000"
_WITHOUT_LFS = ("filter.lfs.smudge=", "filter.lfs.process=", "filter.lfs.required=false")
#: These are small, and finding out one by one which of them a model needs would be slow.
_SOURCES = (".py", ".yaml", ".yml", ".json", ".toml", ".cfg", "")


class _Entry(NamedTuple):
    name: Path
    mode: str
    #: The id of its blob, or of its commit if it is a submodule.
    content: str


def _index(folder: Path, *options: str, index: Path | None = None) -> Iterator[_Entry]:
    listed = git(folder, *options, "ls-files", "--stage", "-z", index=index)
    for entry in filter(None, listed.split("\0")):
        facts, _, name = entry.partition("\t")
        yield _Entry(Path(name), *facts.split()[:2])


class WorkingTree:
    """What git tracks and ignores in it, submodules included. Paths are relative to `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.tracked: set[Path] = set()
        #: Files, and whole folders.
        self.ignored: set[Path] = set()
        self._list(Path())

    def _list(self, place: Path) -> None:
        folder = self.root / place
        options = ("--others", "--ignored", "--exclude-standard", "--directory", "-z")
        ignored = filter(None, git(folder, "ls-files", *options).split("\0"))
        self.ignored |= {place / name for name in ignored}
        for name, mode, _ in _index(folder):
            if mode != _SUBMODULE_MODE:
                self.tracked.add(place / name)
            elif (folder / name / ".git").exists():
                self._list(place / name)

    def ignores(self, name: Path) -> bool:
        return not self.ignored.isdisjoint((name, *name.parents))


@dataclass
class Snapshot:
    """Paths are relative to the root of either tree."""

    tree: WorkingTree
    commit: str
    copy: Path
    files: set[Path] = field(default_factory=set)
    #: The commit of each submodule that this clone could not supply.
    lacking: dict[Path, str] = field(default_factory=dict)
    #: The large files that are not in the copy, since nothing has needed them yet.
    unfetched: dict[Path, Placeholder] = field(default_factory=dict)
    #: Why each of those that was needed could not be had.
    unavailable: dict[Path, str] = field(default_factory=dict)

    @property
    def redirect(self) -> Redirect:
        return Redirect(self.tree.root, self.copy)

    @cached_property
    def tracked(self) -> set[Path]:
        """Return the files that git tracks, at the commit or now."""
        return self.files | self.tree.tracked

    def differs(self, name: Path) -> bool:
        """Tell by its content whether a file changed, since git can be told to assume that it has not."""
        then, now = self.copy / name, self.tree.root / name
        if name in self.unfetched:
            return not self.unfetched[name].stands_for(now)
        if then.is_file() and now.is_file():
            return not code.same_content(then, now)
        return then.is_file() or now.is_file()

    def fetch(self, names: Iterable[Path]) -> bool:
        """Put these large files in the copy, and tell whether any has newly arrived."""
        before = len(self.unfetched)
        for name in sorted((self.unfetched.keys() & names) - self.unavailable.keys()):
            try:
                self.unfetched[name].fetch(self.copy / name, self.tree.root / name)
                del self.unfetched[name]
            except GitError as error:
                self.unavailable[name] = str(error)
        return len(self.unfetched) < before


def _homes_of(submodule: Path, parent: Path, git_folder: Path) -> Iterator[Path]:
    """Yield where a submodule's commits may be: its checkout, or what git keeps of a removed one."""
    if (submodule / ".git").exists():
        with suppress(GitError):
            yield Path(git(submodule, "rev-parse", "--absolute-git-dir"))
    with suppress(GitError):
        keys = ("--file", str(parent / ".gitmodules"), "--name-only", "--get-regexp", r"\.path$")
        for key in git(parent, "config", *keys).splitlines():
            yield git_folder / "modules" / key.removeprefix("submodule.").removesuffix(".path")


def _export(snapshot: Snapshot, place: Path, git_folder: Path, commit: str) -> None:
    target, index = snapshot.copy / place, snapshot.copy.parent.with_name("index")
    target.mkdir(parents=True, exist_ok=True)
    index.unlink(missing_ok=True)
    options = (f"--git-dir={git_folder}", f"--work-tree={target}")
    git(target, *options, "read-tree", commit, index=index)
    entries = list(_index(target, *options, index=index))
    listed = git(target, *options, "rev-list", "--objects", "--missing=print", f"{commit}^{{tree}}")
    missing = {line[1:] for line in listed.splitlines() if line.startswith("?")}  # a partial clone
    absent = {
        name
        for name, mode, content in entries
        if content in missing and mode != _LINK_MODE and name.suffix not in _SOURCES
    }
    wanted = b"".join(
        os.fsencode(e.name.as_posix()) + b"\0" for e in entries if e.name not in absent
    )
    settings = (word for setting in _WITHOUT_LFS for word in ("-c", setting))
    git(target, *options, *settings, "checkout-index", "--stdin", "-z", index=index, given=wanted)
    for name, mode, inner in entries:
        if mode != _SUBMODULE_MODE:
            snapshot.files.add(place / name)
            if name in absent or placeholders.pointer_in(target / name):
                snapshot.unfetched[place / name] = placeholders.put(
                    target / name, git_folder, target, inner if name in absent else None
                )
            continue
        for home in _homes_of(snapshot.tree.root / place / name, target, git_folder):
            with suppress(GitError):
                _export(snapshot, place / name, home, inner)
                break
        else:
            snapshot.lacking[place / name] = inner


def _mend_links(snapshot: Snapshot) -> None:
    """Rewrite links: one into the repository stays in the copy, and one that leaves it still arrives."""
    for name in snapshot.files:
        if (link := snapshot.copy / name).is_symlink():
            meant = (snapshot.tree.root / name).parent / link.readlink()
            link.unlink()
            link.symlink_to(snapshot.redirect.moved(Path(os.path.normpath(meant))))


def _lend(source: Path, target: Path) -> None:
    """Link or copy an ignored file into the copy, unless the commit has one of its own."""
    if source.name in ("__pycache__", ".git") or target.is_symlink() or target.is_file():
        return
    if target.is_dir():
        for child in source.iterdir() if source.is_dir() else ():
            _lend(child, target / child.name)
    elif source.suffix == ".py" and source.is_file() and not source.is_symlink():
        shutil.copyfile(source, target)  # so that the files beside `__file__` are the commit's
    else:
        systems.this.link(target, source)


def _lend_ignored(snapshot: Snapshot) -> None:
    """Lend the copy what git ignores: its code still needs generated files, built extensions and weights."""
    root, copy = snapshot.tree.root, snapshot.copy
    for name in sorted(snapshot.tree.ignored):
        if "__pycache__" in name.parts or not (copy / name).parent.resolve().is_relative_to(copy):
            continue
        with suppress(FileExistsError, NotADirectoryError):  # the commit has a file in its way
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            _lend(root / name, copy / name)


@contextmanager
def taken(tree: WorkingTree, commit: str) -> Iterator[Snapshot]:
    """Yield a temporary copy of a commit."""
    with tempfile.TemporaryDirectory(prefix="vitbench-", ignore_cleanup_errors=True) as scratch:
        # Under the repository's own name, which may be that of its package.
        snapshot = Snapshot(tree, commit, Path(scratch, "tree", tree.root.name).resolve())
        try:
            _export(
                snapshot, Path(), Path(git(tree.root, "rev-parse", "--absolute-git-dir")), commit
            )
        except GitError as error:
            raise InputError(f"git could not read commit {commit[:10]}: {error}") from None
        _mend_links(snapshot)
        _lend_ignored(snapshot)
        yield snapshot
