"""Asking git about a repository and its commits. Nothing here changes its files or branches."""

import os
import subprocess
from pathlib import Path
from subprocess import PIPE
from typing import IO, NamedTuple

from vitbench.schema.errors import InputError

# A hook runs with these set for its own repository, and they would override the folder we name.
_PLACE_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# A sparse checkout would leave files out of a copy. The others would write to .git or run hooks.
_SETTINGS = (
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.fsmonitor=false",
    "core.longpaths=true",
    f"core.hooksPath={os.devnull}",
    "submodule.recurse=false",
    "log.showSignature=false",
)
_DEEPEN = "In GitHub Actions, give actions/checkout `fetch-depth: 0`."


class GitError(InputError):
    """git's own words."""


class Commit(NamedTuple):
    id: str
    subject: str


def _named_work_tree() -> Path | None:
    """Return the work tree that the environment names, if its git folder is elsewhere."""
    if os.environ.get("GIT_DIR") and (named := os.environ.get("GIT_WORK_TREE")):
        return Path(named).resolve()
    return None


def git(
    folder: Path,
    *args: str,
    index: Path | None = None,
    given: bytes = b"",
    into: IO[bytes] | None = None,
) -> str:
    """Run git with `given` as its input.

    What it prints is returned, or else written `into` a file.
    """
    unset = (*_PLACE_VARIABLES, "GIT_LFS_SKIP_SMUDGE")
    environment = {k: v for k, v in os.environ.items() if k not in unset}
    if folder == _named_work_tree():
        git_folder = Path(os.environ["GIT_DIR"]).resolve()
        environment |= {"GIT_DIR": str(git_folder), "GIT_WORK_TREE": str(folder)}
    if index:
        environment["GIT_INDEX_FILE"] = str(index)
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    command = ["git", "--no-optional-locks", "-C", str(folder), *settings, *args]
    try:
        done = subprocess.run(
            command, env=environment, input=given, stdout=into or PIPE, stderr=PIPE, check=False
        )
    except FileNotFoundError:
        raise InputError("Comparing commits needs git, which is not installed.") from None
    if done.returncode:
        raise GitError(" ".join(done.stderr.decode(errors="replace").split()))
    return os.fsdecode(done.stdout or b"").removesuffix("\n")


def repository(*folders: Path) -> Path:
    """Return the first of the repositories that hold these folders."""
    if tree := _named_work_tree():
        folders = tuple(
            tree if f.is_relative_to(tree) and not _marker_above(f, tree) else f for f in folders
        )
    said = ""
    for folder in folders:
        try:
            return Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
        except GitError as error:
            if _marker_above(folder, Path(folder.anchor)):  # there is one, and git refuses it
                raise InputError(f"git cannot use the repository at {folder}: {error}") from None
            said = said or str(error)
    raise InputError(f"Comparing commits needs a git repository. In {folders[0]}, git says: {said}")


def _marker_above(folder: Path, top: Path) -> bool:
    return any((f / ".git").exists() for f in (folder, *folder.parents) if f.is_relative_to(top))


def _is_shallow(root: Path) -> bool:
    return git(root, "rev-parse", "--is-shallow-repository") == "true"


def _resolved(root: Path, ref: str) -> str:
    try:
        return git(
            root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"
        )
    except GitError as error:
        said = f" git says: {error}" if str(error) else ""
    if not git(root, "rev-list", "--all", "--max-count=1"):
        raise InputError("This repository has no commit yet. Commit the model, and then change it.")
    if not _is_shallow(root):
        raise InputError(
            f"This repository has no commit {ref!r}. Check its spelling, or fetch it.{said}"
        )
    branch = ref.removeprefix("origin/")
    advice = f"`git fetch --depth=1 origin {branch}:refs/remotes/origin/{branch}`"
    advice += f", then use `origin/{branch}`"
    if set("~^") & set(ref):
        advice = "`git fetch --unshallow`"
    raise InputError(f"This is a shallow clone, and it lacks {ref!r}. Run {advice}. {_DEEPEN}")


def commit_of(root: Path, ref: str) -> str:
    """Return the id of the commit that `ref` names.

    `A...B` is the commit at which the two parted.
    """
    if "..." not in ref:
        if ".." in ref:
            raise InputError(
                f"{ref} is a range. Give one commit, or {ref.replace('..', '...')} for the commit "
                "at which the two parted."
            )
        return _resolved(root, ref)
    ends = [_resolved(root, end or "HEAD") for end in ref.split("...", 1)]
    try:
        return git(root, "merge-base", *ends)
    except GitError:
        if not _is_shallow(root):
            raise InputError(f"The two sides of {ref} have no commit in common.") from None
    raise InputError(
        f"This is a shallow clone, and it lacks the commit at which {ref} parted. Run "
        f"`git fetch --unshallow`. {_DEEPEN}"
    )


def commits_in(root: Path, span: str) -> list[Commit]:
    """Return A, then the commits up to B, oldest first.

    A merge stands for the branch that it brings in.
    """
    start, dots, end = span.partition("..")
    if not dots or not start:
        raise InputError(f"{span!r} is not a range. Write it as A..B, such as HEAD~20..HEAD.")
    if end.startswith("."):
        first, last = commit_of(root, span), _resolved(root, end[1:] or "HEAD")
    else:
        first, last = _resolved(root, start), _resolved(root, end or "HEAD")
    listed = git(root, "rev-list", "--first-parent", "--reverse", f"{first}..{last}").split()
    if not listed:
        raise InputError(f"{span} has no commits. The older one comes first: HEAD~20..HEAD.")
    # If A is on another branch, the series starts where B's own line left it.
    ids = [_resolved(root, f"{listed[0]}^"), *listed]
    return [Commit(id, git(root, "show", "-s", "--format=%s", id, "--")) for id in ids]
