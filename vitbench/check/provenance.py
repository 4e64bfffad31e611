"""From the files that each side really read: were two versions compared, or one with itself?"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib import metadata
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from vitbench.check.snapshots import Snapshot
from vitbench.host import code
from vitbench.schema.words import first_few
from vitbench.subject.datasets.folders import is_image
from vitbench.worker.imports import Reads, is_installed

_USUAL_HOMES = (Path(), Path("src"))
_NATIVE_SOURCES = {".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", ".rs"}
_NATIVE_LIBRARIES = {".so", ".dylib", ".pyd", ".dll"}
EDITABLE = "Install the repository with `pip install -e .`."


def named(files: Iterable[Path]) -> str:
    return first_few([file.as_posix() for file in files], ", ")


class Proof:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._root = snapshot, snapshot.tree.root
        self._by_file_name: dict[str, list[Path]] = defaultdict(list)
        for name in snapshot.tracked:
            self._by_file_name[name.name].append(name)

    def _within(self, files: Iterable[Path], top: Path) -> set[Path]:
        inside = (file for file in files if file.is_relative_to(top) and not is_installed(file))
        return {file.relative_to(top) for file in inside}

    def own_files(self, reads: Reads) -> set[Path]:
        """Return what a side read of the repository, from either tree, less what git ignores."""
        then = self._within(reads.everything, self._snapshot.copy) & self._snapshot.files
        now = self._within(reads.everything, self._root)
        return then | {name for name in now if not self._snapshot.tree.ignores(name)}

    def ignored_files(self, reads: Reads) -> list[Path]:
        """Return the files that were read and that git ignores.

        Both sides get the working tree's.
        """
        read = self._within(reads.everything, self._root)
        read |= self._within(reads.everything, self._snapshot.copy)
        ignored = filter(self._snapshot.tree.ignores, read - self._snapshot.files)
        return sorted(name for name in ignored if name.parent.suffix != ".egg-info")

    def leaks(self, earlier: Reads, lent: Iterable[Path] = ()) -> Iterator[str]:
        """Yield a problem if the commit's side used the working tree's code, or data that has changed."""
        snapshot = self._snapshot
        data = {path.resolve() for path in lent}
        in_a_folder = {f for f in earlier.everything if is_image(f.name) and data & {*f.parents}}
        files = earlier.everything - data - in_a_folder
        read = self._within((f for f in files if not f.is_relative_to(snapshot.copy)), self._root)
        leaked = [
            name
            for name in sorted(read)
            if name in snapshot.tracked or not snapshot.tree.ignores(name)
            if name.suffix == ".py" or (name in snapshot.tracked and snapshot.differs(name))
        ]
        if leaked:
            yield (
                f"Commit {snapshot.commit[:10]} loaded the working tree's {named(leaked)}. "
                "Find files from `__file__` or the current folder, not by an absolute path."
            )

    def lacking_submodules(self, later: Reads | None = None) -> Iterator[str]:
        """Yield advice for each submodule that this clone lacks, or only for those that `later` used."""
        for place, commit in self._snapshot.lacking.items():
            if later is None or self._within(later.everything, self._root / place):
                yield (
                    f"This clone lacks commit {commit[:10]} of the submodule {place.as_posix()}. Run `git "
                    f"submodule update --init --recursive`, then in {place.as_posix()}: `git fetch origin {commit}`."
                )

    @cached_property
    def _installed_from_here(self) -> set[Path]:
        """Return the files that `pip install .` copied out of this repository."""
        files: set[Path] = set()
        for package in metadata.distributions():
            url = json.loads(package.read_text("direct_url.json") or "{}").get("url", "")
            folder = Path(url2pathname(urlparse(url).path))
            if url.startswith("file:") and folder.resolve().is_relative_to(self._root):
                files |= {Path(file.locate()).resolve() for file in package.files or ()}
        return files

    def _has_content_of(self, file: Path, name: Path) -> bool:
        versions = (top / name for top in (self._root, self._snapshot.copy))
        same = any(v.is_file() and code.same_content(v, file) for v in versions)
        return same and file.stat().st_size > 0

    def _source_of(self, module: str, file: Path, name: Path) -> Path | None:
        """Return the package or file that `file` is a copy of, if the tracked `name` is its source."""
        depth = module.count(".") + 1 + (file.name == "__init__.py")
        if name.parts[-depth:] == file.parts[-depth:]:
            home = name.parents[depth - 1]
            # A folder such as tests/timm shares no more than its `__init__.py` with the library.
            telling = home in _USUAL_HOMES or (depth > 1 and file.name != "__init__.py")
            is_top = home / "__init__.py" not in self._snapshot.tracked
            if is_top and (telling or self._has_content_of(file, name)):
                return home / name.parts[-depth]
        if is_installed(file):
            return name if file in self._installed_from_here else None
        return name if self._has_content_of(file, name) else None

    def copies(self, reads: Reads) -> dict[Path, Path]:
        """Map each part of the repository that was imported from a copy elsewhere to that copy."""
        own_files, copied = self.own_files(reads), {}
        own_paths = {top / name for name in own_files for top in (self._root, self._snapshot.copy)}
        for module, file in sorted(reads.modules.items(), reverse=True):
            if file in own_paths or not file.is_file():
                continue
            for name in self._by_file_name.get(file.name, ()):
                if name not in own_files and (source := self._source_of(module, file, name)):
                    copied[source] = file
        return copied

    def _changed(self, names: Iterable[Path]) -> list[Path]:
        return sorted(filter(self._snapshot.differs, names))

    def unseen_changes(self, later: Reads) -> Iterator[str]:
        """Yield a problem for changed files that reached the model only through a copy or a build."""
        unread = self._snapshot.tracked - self.own_files(later)
        for source, file in self.copies(later).items():
            if changed := self._changed(name for name in unread if name.is_relative_to(source)):
                yield (
                    f"{named(changed)} changed, but both sides imported the copy at "
                    f"{file.parent}. {EDITABLE}"
                )
        yield from self.stale_builds(later)

    def stale_builds(self, reads: Reads) -> Iterator[str]:
        """Yield a problem for each ignored file that was built from sources that have changed."""
        unread = self._snapshot.tracked - self.own_files(reads)
        for built in self.ignored_files(reads):
            if built.suffix in _NATIVE_LIBRARIES:
                sources = [name for name in unread if name.suffix in _NATIVE_SOURCES]
            else:  # such as net.py.in beside net.py
                sources = [name for name in unread if name.with_suffix("") == built]
            if changed := self._changed(sources):
                yield (
                    f"{named(changed)} changed, but both sides used the working tree's "
                    f"{built.as_posix()}, which git ignores. Build each commit, and compare with --baseline."
                )
