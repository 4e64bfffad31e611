"""Runs each page's `sh` blocks, with its `# file:` blocks, and checks the output that it shows."""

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

from vitbench.cli import app
from vitbench.launch import sweeps
from vitbench.launch.workers import Launcher
from vitbench.suite import loading

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
IN_A_CLONE = ("examples", "suites", "benchmarks", "vitbench")
RELEASED = "45d9708"
# CHANGELOG.md gives each of these.
UPGRADE_STEPS = {"--baseline baseline": "--baseline baseline --exact"}


# A few trials show that a benchmark works.
SHORTER = {
    "repeatability.py": "--runs 2 --minutes 0",
    "gate_accuracy.py": "--trials 1",
    "plain_programs.py": "resnet18 mobilenetv3_small_100 --processes 1",
}


def blocks_in(text):
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def released_pages():
    """Each page of the release that has commands. A copy with no history has none."""

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True).stdout.decode()

    files = git("ls-tree", "-r", "--name-only", RELEASED, "README.md", "docs").split()
    for name in (file for file in files if file.endswith(".md")):
        text = git("show", f"{RELEASED}:{name}")
        for before, after in UPGRADE_STEPS.items():
            text = text.replace(before, after)
        if "```sh" in text:
            yield pytest.param(text, False, id=f"{RELEASED}-{name}")


def todays_pages():
    for page in PAGES:
        if "```sh" in (text := page.read_text("utf-8")):
            yield pytest.param(text, True, id=page.name)


@pytest.fixture(scope="module")
def launcher():
    with Launcher(["torch._dynamo"]) as shared:
        yield shared


def run_vitbench(line, is_todays):
    _, *words = shlex.split(line, comments=True)
    # Today's pages run the built-in suites, which take minutes each.
    is_builtin = words[0] == "run" and Path(words[1]).stem in loading.builtin_suites()
    result = CliRunner().invoke(app, words + ["--dry-run"] * (is_builtin and not is_todays))
    # Beside other tests, a timing may honestly differ.
    is_timed = words[0] == "check" and "--against" in words and "latency" in result.stdout
    if words[0] == "doctor":  # and it rightly finds the machine busy
        assert "software" in result.stdout
    elif {"--gpus", "--executor"} & {*words} and not is_todays:
        assert re.search("There is no (cuda|sbatch)", str(result.exception))
    else:
        wanted = {1} if line.endswith("# exits 1") else {0, int(is_timed)}
        assert not isinstance(result.exception, Exception), (line, result.exception)
        assert result.exit_code in wanted, (line, result.output)
    return result.stdout


def run_in_a_shell(line):
    author = [f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")]
    environment = {key: value for key, value in os.environ.items() if "XDIST" not in key}
    command = re.sub(r"\bpython(?= )", shlex.quote(sys.executable), line)
    command += "".join(f" {more}" for script, more in SHORTER.items() if script in line)
    # A benchmark may write into the package, so it gets the page's own copy.
    environment |= dict.fromkeys(author, "test") | {"PYTHONPATH": str(Path.cwd())}
    subprocess.run(command, shell=True, check=True, env=environment)


def check_that_the_paper_compiles():
    assert b"/Type3" not in Path("figure.pdf").read_bytes()
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(
            r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
            r"\input{table}\includegraphics{figure}\end{document}"
        )
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True)


def squashed(text):
    return " ".join(re.sub("-{4,}", "", text).split())


@pytest.mark.slow
@pytest.mark.parametrize(("page", "is_todays"), [*todays_pages(), *released_pages()])
def test_the_commands_work(page, is_todays, launcher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    @contextlib.contextmanager
    def shared_launcher(preload):
        yield launcher

    monkeypatch.setattr(sweeps, "Launcher", shared_launcher)
    for folder in ("results/reference/complexity", *(IN_A_CLONE if is_todays else ())):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("__pycache__"))
    if is_todays:
        shutil.copy(ROOT / ".gitignore", ".")
        run_in_a_shell("git init -q && git add . && git commit -qm Clone")
    printed = ""
    for language, text in blocks_in(page):
        if file := re.match(r"# file: (\S+)", text):
            Path(file[1]).write_text(text)
        for line in text.splitlines() if language == "text" and is_todays else ():
            assert squashed(line) in squashed(printed), printed
        printed = ""
        for line in text.splitlines() if language == "sh" else ():
            if line.startswith("vitbench "):
                printed += run_vitbench(line, is_todays)
            elif is_todays or not line.startswith(("make", "pip")):
                run_in_a_shell(line)
    if Path("table.tex").exists():
        check_that_the_paper_compiles()


def test_only_commands_that_need_more_than_a_clone_are_left_unrun():
    needs_more = r"\$ (make|python -m (pip|pytest|vitbench run complexity)|curl|tar|mv)|.*(--dataset|--gpus|results/m(erging|y-gpu))"
    blocks = (block for page in MANUAL for block in blocks_in(page.read_text("utf-8")))
    unrun = [
        line for language, text in blocks if language == "console" for line in text.splitlines()
    ]
    assert unrun and all(re.match(needs_more, line) for line in unrun)


def test_the_manual_is_short_and_of_todays_release():
    text = " ".join(page.read_text("utf-8") for page in MANUAL)
    assert len(text.split()) <= 20_000 and not re.search(r"\b0\.\d\.0\b", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r'src="([^"]*)"', r"](\1)", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!https)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / (target or page.name)
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]
