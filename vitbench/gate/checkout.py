"""A copy of another commit's files. The repository's tree, index and branches are never written."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vitbench.schema.errors import InputError
from vitbench.worker.redirect import Redirect


def _git(folder: Path, *args: str, index: Path | None = None) -> str | None:
    environment = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    # A sparse checkout would leave files out of the copy, and a split index would write to .git.
    settings = ["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"]
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *settings, *args],
            env=environment,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise InputError("--against needs git, which is not installed.") from None
    return None if done.returncode else os.fsdecode(done.stdout).strip()


def repository(*folders: Path) -> Path:
    """The first of the repositories that hold these folders."""
    for folder in folders:
        if root := _git(folder, "rev-parse", "--show-toplevel"):
            return Path(root).resolve()
    raise InputError(f"--against needs a git repository, and {folders[0]} is not in one.")


def commit_of(root: Path, ref: str) -> str:
    if commit := _git(
        root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"
    ):
        return commit
    branch = ref.removeprefix("origin/")
    fetch = f"git fetch --depth=1 origin {branch}:refs/remotes/origin/{branch}"
    if _git(root, "rev-parse", "--is-shallow-repository") != "true":
        raise InputError(f"This repository has no commit {ref!r}. Check its spelling, or fetch it.")
    advice = (
        "git fetch --unshallow" if set("~^") & set(ref) else f"{fetch}`, then use `origin/{branch}"
    )
    raise InputError(
        f"This is a shallow clone, and it lacks {ref!r}. Run `{advice}`. In GitHub Actions, give "
        "actions/checkout `fetch-depth: 0`."
    )


@contextmanager
def exported(root: Path, commit: str) -> Iterator[Redirect]:
    with tempfile.TemporaryDirectory(prefix="vitbench-") as scratch:
        index, tree = Path(scratch, "index"), Path(scratch, "tree").resolve()
        tree.mkdir()
        for command in (("read-tree", commit), ("checkout-index", "--all", f"--prefix={tree}/")):
            if _git(root, *command, index=index) is None:
                raise InputError(
                    f"git {command[0]} could not read {commit}. Is the clone complete?"
                )
        yield Redirect(root, tree)
