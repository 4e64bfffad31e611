"""We touch only what we wrote, and what we wrote can be published."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from drawn import PLAIN, class_folders
from helpers import COMMAND, HERE, cli, only_on_linux, stored_run
from repositories import commit, conv, counts_of, write
from typer.testing import CliRunner

import vitbench
from vitbench import InputError, store
from vitbench.cli import app
from vitbench.report import pages
from vitbench.schema.errors import lack_of_room
from vitbench.store import folders, privacy, spreadsheets

NAMES = """run.json records.jsonl turns.jsonl workers.log results.csv claims.json table.tex report.md
report.html plots/macs.pdf plots/latency.png compare.md compare.html compare.csv history.jsonl history.csv
history.md history.png profile.md profile.json trace.json roofline.png tuned.json suite.yaml ship/run.py
stages/train.py predictions/test.csv exports/model.onnx slurm/job.sh .lock vitbench-files.json""".split()  # noqa: SIM905


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def vb(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def project(shared_server, tmp_path, monkeypatch):
    root = tmp_path / "unannounced/project"
    commit(root, {"s.yaml": counts_of("net.py:build"), "net.py": conv(4)})
    commit(root, {"net.py": conv(8)})
    monkeypatch.chdir(root)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return root


@pytest.mark.parametrize("content", ["mine", '{"experiment": "mine"}'])
@pytest.mark.parametrize(
    "names", [NAMES, NAMES[:-1], NAMES[2:-1]], ids=["all", "no list", "no run"]
)
def test_no_command_changes_a_byte_of_someone_elses_folder(project, tmp_path, names, content):
    write(theirs := tmp_path / "theirs", dict.fromkeys(names, content))
    before, out = contents(theirs), ("--out", theirs)
    for name in "ab":
        stored_run(tmp_path / name, models="deit_tiny")
    commands = [
        ("audit", Path(__file__).parents[2] / "examples/dinov3_table.csv", *out),
        *(("run", "s.yaml", *out, *more) for more in ((), ("--resume",))),
        *(("bench", "net.py:build", *out, *more) for more in ((), ("--resume", "--keep-files"))),
        *(("tune", "net.py:build", "-r", 8, *out, *more) for more in ((), ("--resume",))),
        ("profile", "net.py:build", "-r", 8, *out),
        ("report", theirs),
        ("compare", tmp_path / "a", tmp_path / "b", *out),
        ("check", "s.yaml", "--baseline", theirs, "--update"),
        ("history", "s.yaml", "HEAD~1..HEAD", *out),
    ]
    calls = [lambda command=command: vb(*command) for command in commands]
    calls += [
        lambda: vitbench.bench("net.py:build", out=theirs),
        lambda: vitbench.run("s.yaml", theirs, resume=True),
        lambda: vitbench.run({"models": "net.py:build"}, theirs),
    ]
    for call in calls:
        with pytest.raises(InputError):
            call()
        assert contents(theirs) == before
    assert sorted(path.name for path in tmp_path.glob("theirs*")) == ["theirs"]


def test_in_our_own_folder_the_users_files_stay_and_an_edit_is_kept(project, caplog):
    vb("run", "s.yaml", "--out", out := project / "out")
    mine = {
        "plots/latency.pdf": "mine",
        "exports/model.onnx": "mine",
        "predictions/x.jsonl": "mine",
    }
    write(out, mine | {"table.tex": "edited"})
    vb("run", "s.yaml", "--out", out, "--resume")
    vb("check", "s.yaml", "--baseline", out, "--update")
    assert "tabular" in (out / "table.tex").read_text() and "table-edited-1.tex" in caplog.text
    vitbench.bench("net.py:build", out=out, resolutions=8, metrics="macs", device="cpu")
    assert len(vitbench.load(project / "out-1")) == len(vitbench.load(out)) == 1
    for name, text in (mine | {"table-edited-1.tex": "edited"}).items():
        assert (out / name).read_text() == text


def test_a_report_does_not_replace_a_file_that_it_never_wrote(tmp_path):
    run = stored_run(tmp_path, models="deit_tiny")
    (tmp_path / "report.md").write_text("My notes")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"has report\.md"):
        pages.write(run)
    assert contents(tmp_path) == before


def test_a_part_is_replaced_whole_or_not_at_all(tmp_path):
    def part(*names, fail=False):
        with folders.replacing(tmp_path, "pages") as draft:
            write(draft, dict.fromkeys(names, "ours"))
            if fail:
                raise KeyboardInterrupt
        return sorted(contents(tmp_path).keys() - {folders.LIST_FILE})

    write(tmp_path, {"plots/theirs.pdf": ""})
    assert part("a", "plots/b") == ["a", "plots/b", "plots/theirs.pdf"]
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        part("c", fail=True)
    assert contents(tmp_path) == before and part("c") == ["c", "plots/theirs.pdf"]
    write(tmp_path, {"a": "theirs now"})
    with pytest.raises(InputError, match="has a,"):
        part("a")


def test_a_list_cannot_name_a_file_outside_its_folder(tmp_path):
    run = stored_run(tmp_path / "run", models="deit_tiny", metrics="macs")
    write(tmp_path, {"mine": "mine"})
    listed = folders.listed(run.folder) | {
        "report": {"../mine": None, str(tmp_path / "mine"): None}
    }
    (run.folder / folders.LIST_FILE).write_text(json.dumps(listed))
    pages.write(run)
    assert (tmp_path / "mine").exists()


def test_an_earlier_releases_run_is_ours_and_a_figure_put_there_is_not(data, tmp_path):
    run = shutil.copytree(data / "run_v2", tmp_path / "run")
    write(run, {"plots/energy.pdf": "mine", "plots/macs.png": "", "plots/gone.svg": ""})
    write(run, {"report.md": '<img src="plots/macs.png">\n![](plots/gone.png)'})
    pages.write(store.read(run))
    assert (run / "plots/energy.pdf").read_text() == "mine" and not list(run.rglob("*edited*"))
    assert (run / "plots/macs.png").read_bytes() and not (run / "plots/gone.svg").exists()


def test_a_named_file_is_never_a_runs_own_or_one_that_is_being_read(project):
    stored_run(project / "run", models="deit_tiny")
    for command in (
        ("report", "run", "--table", "csv", "--out", "run/records.jsonl"),
        ("check", "s.yaml", "--against", "HEAD", "--markdown", "s.yaml"),
    ):
        before = contents(project)
        with pytest.raises(InputError, match="Name another file"):
            vb(*command)
        assert contents(project) == before


def test_a_second_writer_is_refused_and_a_killed_one_leaves_nothing_in_the_way(project):
    def report():
        with folders.opened(project / "base"):
            pass

    with folders.opened(project / "base"), ThreadPoolExecutor() as pool:
        assert "Another command is writing" in str(pool.submit(report).exception())
    killed = "import os, pathlib\nfrom vitbench.store import folders\n"
    killed += "with folders.replacing(pathlib.Path('base'), 'run') as d: (d / 'run.json').touch(), os._exit(9)"
    assert subprocess.run([sys.executable, "-c", killed], check=False).returncode == 9
    vb("check", "s.yaml", "--baseline", "base", "--update")
    left = sorted(path.name for path in (project / "base").iterdir())
    assert left == ["records.jsonl", "run.json", folders.LIST_FILE]


@only_on_linux("A limit on a file's size stands in for a quota.")
def test_a_full_disk_leaves_the_run_unfinished_and_it_resumes(tmp_path):
    import resource

    photos = class_folders(tmp_path / "val", count=400)
    bench = ["bench", f"{HERE}/drawn.py:colours", "-r", 8, "-b", 32, "--metric", "accuracy"]
    bench += ["--dataset", photos, "--device", "cpu", "--out", tmp_path / "out"]
    done = subprocess.run(
        [*COMMAND, *map(str, bench)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
        # Python would keep bytecode that the limit cut short, and later tests would import it.
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    run = store.read(tmp_path / "out")
    assert (done.returncode, run.records, run.info.finished) == (1, [], False)
    assert "--resume" in done.stderr and "Traceback" not in done.stderr
    cli(*bench, "--resume")
    assert vitbench.load(tmp_path / "out").images_scored.tolist() == [400]


def test_a_full_disk_is_known_inside_a_librarys_own_error():
    error = RuntimeError("The export failed")
    assert lack_of_room(error) is None
    error.__cause__ = RuntimeError("g++: fatal error: No space left on device")
    assert lack_of_room(error).errno == 28


def test_a_run_names_no_host_and_no_folder_outside_the_project_and_still_resumes(project, tmp_path):
    photos = class_folders(tmp_path / "unannounced/val")
    write(tmp_path, {"unannounced/lib/drawn.py": (HERE / "drawn.py").read_text()})
    write(
        project,
        {"bad.py": "import socket\ndef build(): raise ValueError(__file__, socket.gethostname())"},
    )
    models = [
        {"name": f"{tmp_path}/unannounced/lib/drawn.py:colours", "preprocess": PLAIN},
        {"name": f"{project}/bad.py:build"},
    ]
    keys = {"models": models, "resolutions": 8, "device": "cpu", "dataset": str(photos)}
    keys |= {"metrics": ["accuracy", "latency"], "timing": {"seconds": 0.02}}
    (project / "far.yaml").write_text(json.dumps(keys))
    vitbench.run("far.yaml", out := tmp_path / "out")
    for name, content in contents(out).items():
        assert b"unannounced" not in content + name.encode(), name
        assert f"'{socket.gethostname()}'".encode() not in content, name
    table = vitbench.load(out).sort_values("model", ignore_index=True)
    assert table.model.tolist() == [".../drawn.py:colours", "bad.py:build"]
    assert table.node[0].startswith("node-") and table.latency_ms[0] > 0
    assert (out / f"predictions/{table.case_id[0]}.jsonl").exists()
    before = (out / "records.jsonl").read_bytes()
    vitbench.run("far.yaml", out, resume=True)
    assert (out / "records.jsonl").read_bytes() == before


def test_a_baseline_of_a_model_outside_the_project_gates_it(project, tmp_path):
    write(tmp_path, {"unannounced/lib/far.py": conv(4)})
    write(project, {"s.yaml": counts_of(json.dumps(f"{tmp_path}/unannounced/lib/far.py:build"))})
    vb("check", "s.yaml", "--baseline", "base", "--update")
    assert b"unannounced" not in b"".join(contents(project / "base").values())
    assert "1 unchanged" in " ".join(vb("check", "s.yaml", "--baseline", "base").stdout.split())


def test_a_path_through_the_users_home_is_cut_short_and_two_stay_apart(tmp_path):
    (suite := tmp_path / "env/lib/suites").mkdir(parents=True)
    typed = ["../../../home/me/photos", f"{tmp_path}/a/best.pth", f"{tmp_path}/b/best.pth"]
    typed += ["../net.py:build", "/blocks/0/MatMul", "images/s"]
    shown = privacy.Privacy(suite, typed)
    assert list(map(shown.text, typed)) == [
        ".../photos",
        ".../a/best.pth",
        ".../b/best.pth",
        *typed[3:],
    ]
    assert (
        shown.text(f"cannot read {Path.home()}/secret/x.yaml: no") == "cannot read .../x.yaml: no"
    )


@pytest.mark.parametrize(
    "message",
    [
        "No such file: '{0}/Dropbox (unannounced)/a b/w.pt'",
        "file://{0}/unannounced/w.pt",
        "g++ -I{0}/unannounced/include",
        "PATH=/bin:{0}/unannounced/bin",
        "../../unannounced/x/w.pt",
        "no route to {1}.unannounced.example",
        "/run/{1}_123",
    ],
)
def test_a_message_keeps_no_folder_or_host_however_it_is_written(tmp_path, monkeypatch, message):
    monkeypatch.setattr(socket, "gethostname", lambda: "unannounced1")
    shown = privacy.Privacy(tmp_path / "a/b")
    assert "unannounced" not in shown.message(message.format(tmp_path, "unannounced1"))
    assert shown.message("see https://pytorch.org/docs/x") == "see https://pytorch.org/docs/x"


def test_a_carriage_return_in_a_cell_does_not_end_its_row():
    assert spreadsheets.as_csv(["a", "b"], [["Mine\r", 1]]) == 'a,b\n"Mine\r",1\n'
