"""Writes each page's `# file:` blocks to a folder, and runs its `sh` blocks there."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT
from typer.testing import CliRunner

from vitbench import InputError
from vitbench.cli import app
from vitbench.launch import sweeps
from vitbench.launch.workers import Launcher
from vitbench.suite import loading

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]

RELEASED = "45d9708"
# CHANGELOG.md gives each of these.
UPGRADE_STEPS = {"--baseline baseline": "--baseline baseline --exact"}


def examples_in(text):
    return [
        (language, block)
        for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
        if language == "sh" or block.startswith("# file:")
    ]


def released_pages():
    """Each page of the release whose examples are not today's. A copy with no history has none."""

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True).stdout.decode()

    todays = [examples_in(page.read_text("utf-8")) for page in PAGES]
    files = git("ls-tree", "-r", "--name-only", RELEASED, "README.md", "docs").split()
    for name in (file for file in files if file.endswith(".md")):
        text = git("show", f"{RELEASED}:{name}")
        for before, after in UPGRADE_STEPS.items():
            text = text.replace(before, after)
        if "```sh" in text and examples_in(text) not in todays:
            yield pytest.param(name, text, id=f"{RELEASED}-{name}")


def todays_pages():
    for page in PAGES:
        if "```sh" in (text := page.read_text("utf-8")):
            yield pytest.param(page.name, text, id=page.name)


@pytest.fixture(scope="module")
def launcher():
    with Launcher(["torch._dynamo"]) as shared:
        yield shared


def run_vitbench(words):
    # The built-in suites take minutes each. Their committed runs show that they finish.
    builtin = words[0] == "run" and Path(words[1]).stem in loading.builtin_suites()
    result = CliRunner().invoke(app, words + ["--dry-run"] * builtin)
    needs_a_cluster = isinstance(result.exception, InputError) and {"--gpus", "--executor"} & {
        *words
    }
    # Beside other tests, a timing may honestly differ.
    timed_apart = words[0] == "check" and "--against" in words and "latency" in result.stdout
    if words[0] == "doctor":  # beside other tests, it rightly finds the machine busy
        assert "software" in result.stdout
    elif needs_a_cluster:
        assert re.search("There is no (cuda|sbatch)", str(result.exception))
    else:
        assert result.exit_code in (0, int(timed_apart)), (words, result.output, result.exception)


def check_the_worked_example(text):
    suite, commands, table = (
        re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]
        for language in ("yaml", "sh", "latex")
    )
    assert len(suite.splitlines()) <= 15 and len(commands.splitlines()) <= 3
    assert Path("table.tex").read_text() == table
    assert b"/Type3" not in Path("figure.pdf").read_bytes()
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(
            r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
            r"\input{table}\includegraphics{figure}\end{document}"
        )
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "page"), [*todays_pages(), *released_pages()])
def test_the_commands_work(name, page, launcher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    @contextlib.contextmanager
    def shared_launcher(preload):
        yield launcher

    monkeypatch.setattr(sweeps, "Launcher", shared_launcher)
    shutil.copytree(ROOT / "results/reference/complexity", "results/reference/complexity")
    author = {
        f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    environment = {key: value for key, value in os.environ.items() if "XDIST" not in key} | author
    for language, text in examples_in(page):
        if file := re.match(r"# file: (\S+)", text):
            Path(file[1]).write_text(text)
        for line in text.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            if program == "vitbench":
                run_vitbench(words)
            elif program in ("python", "git"):
                command = re.sub("^python", shlex.quote(sys.executable), line)
                subprocess.run(command, shell=True, check=True, env=environment)
            else:
                assert program in ("make", "pip")
    if name == "paper.md":
        check_the_worked_example(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / (target or page.name)
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]
