"""Scratch git repositories, and checks of them that share one fork server."""

import contextlib
import subprocess
from pathlib import Path

from vitbench.check import checkout, checks
from vitbench.launch import sweeps
from vitbench.launch.workers import Launcher
from vitbench.suite import loading

# An editable install as setuptools makes it: a finder after the usual ones, and for a namespace a
# token on the search path. `editable.json` in the current folder maps its names to folders.
EDITABLE_FINDER = """
import json, os, sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location

class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        mapping = json.load(open("editable.json")) if os.path.exists("editable.json") else {}
        if name.rpartition(".")[0] in mapping:
            return PathFinder.find_spec(name, [mapping[name.rpartition(".")[0]]])
        if name not in mapping:
            return None
        if os.path.exists(init := os.path.join(mapping[name], "__init__.py")):
            return spec_from_file_location(name, init)
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [mapping[name], "__editable__.finder.__path_hook__"]
        return spec

sys.meta_path.append(Finder)
"""


def git(folder, *args):
    settings = ["user.name=test", "user.email=test@example.invalid", "protocol.file.allow=always"]
    options = [word for setting in settings for word in ("-c", setting)]
    return subprocess.check_output(
        ["git", "-C", folder, *options, *map(str, args)], text=True
    ).strip()


def write(root, files):
    """A Path stands for a link to it."""
    for name, content in files.items():
        file = root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            file.unlink(missing_ok=True)
            file.symlink_to(content)
        else:
            file.write_text(content)


def commit(root, files=None, subject="Change"):
    root.mkdir(parents=True, exist_ok=True)
    write(root, files or {})
    if not (root / ".git").exists():
        git(root, "init", "-q", "-b", "main")
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", subject)
    return git(root, "rev-parse", "HEAD")


def conv(width):
    return (
        f"from torch import nn\ndef build():\n    return nn.Sequential(nn.Conv2d(3, {width}, 1))\n"
    )


def counts_of(model, more=""):
    return f"models: {model}\nresolutions: 8\ndevice: cpu\nmetrics: macs\n{more}"


@contextlib.contextmanager
def one_server(patch, folder):
    """Every sweep in the block forks from one server, which has the editable finder."""
    (folder / "editable_finder.py").write_text(EDITABLE_FINDER)
    patch.setenv("PYTHONPATH", str(folder), prepend=":")
    with Launcher(
        ["torch._dynamo", "vitbench.worker.trackers.static", "editable_finder"]
    ) as server:
        for module in (sweeps, checks):
            patch.setattr(module, "Launcher", lambda preload: contextlib.nullcontext(server))
        yield server


def check(suite, ref="HEAD"):
    root = checkout.repository(suite.parent)
    with contextlib.chdir(root), sweeps.opened(loading.load(suite)) as sweep:
        return checks.against_commit(
            sweep, suite, root, checkout.commit_of(root, ref), lambda *_: None
        )


def said(result):
    return " ".join(change.detail for outcome in result.outcomes for change in outcome.changes)
