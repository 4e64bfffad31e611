"""However a repository is laid out, a regression never passes. None of these tests is timed."""

import json
import py_compile
import shutil
from pathlib import Path
from xml.etree import ElementTree

import drawn
import pytest
from helpers import HERE
from repositories import check, commit, conv, counts_of, git, one_server, said, write
from typer.testing import CliRunner

from vitbench import InputError
from vitbench.check import checkout, summary
from vitbench.cli import app

FILE, PACKAGE = counts_of("net.py:build"), counts_of("pkg.net:build")
WIDTH_FROM = "from torch import nn\n{}\ndef build():\n    return nn.Conv2d(3, width, 1)\n"
CALLS = """
from torch import nn

class Net(nn.Conv2d):
    calls = 0
    def forward(self, x):
        self.calls += 1
        {}
        return super().forward(x)

def build():
    return Net(3, 8, 1)
"""
TIMED = FILE.replace("metrics: macs", "metrics: latency\ncheck: {seconds: 0.01}")


@pytest.fixture(scope="module", autouse=True)
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, one_server(patch, tmp_path_factory.mktemp("site")):
        yield


@pytest.fixture
def root(tmp_path):
    return tmp_path / "repo"


# Each layout commits a model. It gives the suite, and the files that would double that model.


def flat(root, patch):
    commit(root, {"s.yaml": FILE, "net.py": conv(8)})
    return root / "s.yaml", {"net.py": conv(16)}


def src(root, patch):
    commit(root, {"s.yaml": PACKAGE, "src/pkg/__init__.py": "", "src/pkg/net.py": conv(8)})
    patch.syspath_prepend(root / "src")
    return root / "s.yaml", {"src/pkg/net.py": conv(16)}


def namespace(root, patch):
    mapping = json.dumps({"pkg": str(root / "lib")})
    commit(root, {"s.yaml": PACKAGE, "lib/net.py": conv(8), "editable.json": mapping})
    return root / "s.yaml", {"lib/net.py": conv(16)}


def editable(root, patch):
    write(root, {"lib/__init__.py": ""})
    return namespace(root, patch)


def editable_by_links(root, patch):
    files = {"s.yaml": PACKAGE, "lib/net.py": conv(8), ".gitignore": "build"}
    commit(root, files | {"build/links/pkg/net.py": root / "lib/net.py"})
    patch.syspath_prepend(root / "build/links")
    return root / "s.yaml", {"lib/net.py": conv(16)}


def monorepo(root, patch):
    reach = (
        "import sys, pathlib\nsys.path.append(str(pathlib.Path(__file__).parents[2] / 'libs'))\n"
    )
    net = reach + "from shared import build\n"
    commit(root, {"apps/a/s.yaml": FILE, "apps/a/net.py": net, "libs/shared.py": conv(8)})
    return root / "apps/a/s.yaml", {"apps/a/../../libs/shared.py": conv(16)}


def submodule(root, patch):
    commit(root.with_name("inner"), {"net.py": conv(8)})
    commit(root, {"s.yaml": PACKAGE})
    git(root, "submodule", "add", "-q", root.with_name("inner"), "pkg")
    commit(root)
    return root / "s.yaml", {"pkg/net.py": conv(16)}


def nested_submodule(root, patch):
    submodule(root.with_name("middle"), patch)
    commit(root, {"s.yaml": counts_of("vendor/pkg/net.py:build")})
    git(root, "submodule", "add", "-q", root.with_name("middle"), "vendor")
    git(root, "submodule", "update", "-q", "--init", "--recursive")
    commit(root)
    return root / "s.yaml", {"vendor/pkg/net.py": conv(16)}


def link(root, patch):
    commit(root, {"s.yaml": FILE, "v1.py": conv(8), "v2.py": conv(16), "net.py": Path("v1.py")})
    return root / "s.yaml", {"net.py": Path("v2.py")}


def absolute_link(root, patch):
    commit(root, {"s.yaml": FILE, "v1.py": conv(8), "net.py": root / "v1.py"})
    return root / "s.yaml", {"v1.py": conv(16)}


def linked_folder_on_the_path(root, patch):
    files = {"s.yaml": PACKAGE, "v1/pkg/net.py": conv(8), "v2/pkg/net.py": conv(16)}
    commit(root, files | {"current": Path("v1")})
    patch.syspath_prepend(root / "current")
    return root / "s.yaml", {"current": Path("v2")}


def link_that_leaves(root, patch):
    write(root.parent, {"v1.py": conv(8), "v2.py": conv(16)})
    commit(root, {"s.yaml": FILE, "net.py": Path("../v1.py"), "README": ""})
    write(root.parent, {"v1.py": "from width import width\n" + conv("width")})
    commit(root, {"width.py": "width = 8"})
    return root / "s.yaml", {"net.py": Path("../v2.py")}


def linked_worktree_in_a_hook(root, patch):
    commit(root.with_name("first"), {"perf/s.yaml": FILE, "perf/net.py": conv(8)})
    git(root.with_name("first"), "worktree", "add", "-q", root)
    patch.setenv("GIT_DIR", git(root, "rev-parse", "--absolute-git-dir"))
    patch.setenv("GIT_INDEX_FILE", ".git/index")
    return root / "perf/s.yaml", {"perf/net.py": conv(16)}


def shallow_clone(root, patch):
    flat(root.with_name("origin"), patch)
    commit(root.with_name("origin"))
    git(root.parent, "clone", "-q", "--depth=1", root.with_name("origin").as_uri(), root)
    return root / "s.yaml", {"net.py": conv(16)}


def generated_file(root, patch):
    files = {
        "pkg/__init__.py": "from pkg._version import version",
        "pkg/_version.py": "version = 1",
    }
    commit(root, files | {"s.yaml": PACKAGE, "pkg/net.py": conv(8), ".gitignore": "_version.py"})
    return root / "s.yaml", {"pkg/net.py": conv(16)}


def config_file(root, patch):
    net = WIDTH_FROM.format("width = int(open('width.txt').read())")
    commit(root, {"s.yaml": FILE, "net.py": net, "width.txt": "8"})
    return root / "s.yaml", {"width.txt": "16"}


def config_in_the_arguments(root, patch):
    net = conv("int(open(config).read())").replace("build()", "build(config)")
    model = f"[{{name: 'net.py:build', args: {{config: {root / 'width.txt'}}}}}]"
    commit(root, {"s.yaml": counts_of(model), "net.py": net, "width.txt": "8"})
    return root / "s.yaml", {"width.txt": "16"}


def absolute_search_path(root, patch):
    net = f"import sys\nsys.path.insert(0, '{root}/lib')\nfrom inner import build\n"
    commit(root, {"s.yaml": FILE, "net.py": net, "lib/inner.py": conv(8)})
    return root / "s.yaml", {"lib/inner.py": conv(16)}


def stale_bytecode(root, patch):
    suite, doubling = flat(root, patch)
    py_compile.compile(
        root / "net.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH
    )
    return suite, doubling


# These cannot be compared once they change, and the message names the file.


def absolute_config(root, patch):
    net = WIDTH_FROM.format(f"width = int(open('{root}/width.txt').read())")
    commit(root, {"s.yaml": FILE, "net.py": net, "width.txt": "8"})
    return root / "s.yaml", {"width.txt": "16"}


def installed_copy(root, patch):
    commit(root, {"s.yaml": PACKAGE, "src/pkg/__init__.py": "", "src/pkg/net.py": conv(8)})
    shutil.copytree(root / "src/pkg", root / ".venv/lib/site-packages/pkg")
    patch.syspath_prepend(root / ".venv/lib/site-packages")
    return root / "s.yaml", {"src/pkg/net.py": conv(16)}


def built_copy(root, patch):
    files = {"src/pkg/net.py": conv(8), "build/lib/pkg/net.py": conv(8), ".gitignore": "build"}
    commit(root, files | {"s.yaml": PACKAGE})
    patch.syspath_prepend(root / "build/lib")
    return root / "s.yaml", {"src/pkg/net.py": conv(16)}


def template(root, patch):
    files = {"size.py.in": "width = 8", "size.py": "width = 8", ".gitignore": "size.py"}
    commit(root, files | {"s.yaml": FILE, "net.py": WIDTH_FROM.format("from size import width")})
    return root / "s.yaml", {"size.py.in": "width = 16"}


COMPARED = [
    *(flat, src, editable, editable_by_links, namespace, monorepo, submodule, nested_submodule),
    *(link, absolute_link, linked_folder_on_the_path, link_that_leaves, linked_worktree_in_a_hook),
    *(shallow_clone, generated_file, config_file, config_in_the_arguments, absolute_search_path),
    stale_bytecode,
]
REFUSED = [absolute_config, installed_copy, built_copy, template]


@pytest.mark.parametrize("layout", COMPARED + REFUSED)
def test_an_unchanged_model_passes_and_a_doubled_one_never_does(layout, root, monkeypatch):
    suite, doubling = layout(root, monkeypatch)
    result = check(suite)
    assert (result.verdict, result.exit_code(True)) == ("unchanged", 0), said(result)
    write(root, doubling)
    result = check(suite)
    if layout in REFUSED:
        assert (result.verdict, result.exit_code()) == ("not compared", 2)
        assert next(iter(doubling)) in said(result)
    else:
        (macs,) = (change for change in result.outcomes[0].changes if change.metric == "macs")
        assert (macs.verdict, macs.ratio.value, result.exit_code()) == ("regressed", 2, 1)


def test_a_submodule_that_lacks_the_earlier_commit_says_what_to_fetch(root, monkeypatch):
    suite, _ = submodule(root, monkeypatch)
    git(root, "update-index", "--cacheinfo", f"160000,{'1' * 40},pkg")
    git(root, "commit", "-qm", "Point at a commit that was never fetched")
    result = check(suite)
    assert result.exit_code() == 2 and f"in pkg: `git fetch origin {'1' * 40}`" in said(result)


def test_a_model_that_git_ignores_is_not_compared_with_itself(root):
    commit(root, {"s.yaml": FILE, "net.py": conv(8), ".gitignore": "net.py"})
    result = check(root / "s.yaml")
    assert result.exit_code() == 2 and "does not track" in said(result)


def test_a_file_that_is_run_late_and_by_its_absolute_path_is_named(root):
    late = f"if self.calls == 9: exec(open('{root}/late.py').read())"
    commit(root, {"s.yaml": TIMED, "net.py": CALLS.format(late), "late.py": ""})
    assert "loaded the working tree's late.py" in said(check(root / "s.yaml"))


@pytest.mark.parametrize(
    "crash", ["assert self.calls < 9", "self.calls < 9 or __import__('os')._exit(0)"]
)
def test_a_late_crash_is_blamed_on_its_own_side(root, crash):
    commit(root, {"s.yaml": TIMED, "net.py": CALLS.format("pass")})
    write(root, {"net.py": CALLS.format(crash)})
    result = check(root / "s.yaml")
    assert result.exit_code() == 1 and "It now ends in error" in said(result)
    commit(root)
    write(root, {"net.py": CALLS.format("pass")})
    result = check(root / "s.yaml")
    assert result.exit_code() == 2 and "It fails at commit" in said(result)


def test_a_new_model_passes_and_a_broken_base_does_not(root):
    commit(root, {"s.yaml": FILE, "net.py": conv(8)})
    models = "[net.py:build, net.py:second, other.py:build, pkg.net:build]"
    more = {"other.py": conv(4), "pkg/net.py": conv(4), "net.py": conv(8) + "second = build\n"}
    write(root, more | {"s.yaml": counts_of(models), "untracked.yaml": counts_of(models)})
    for suite in ("s.yaml", "untracked.yaml"):
        result = check(root / suite)
        assert [outcome.verdict for outcome in result.outcomes] == ["unchanged", *["new"] * 3]
        assert result.exit_code(fail_on_inconclusive=True) == 0
    commit(root, {"net.py": "import helper\n" + conv(8), "s.yaml": FILE})
    write(root, {"helper.py": "", "fresh.yaml": FILE})
    for suite in ("s.yaml", "fresh.yaml"):
        result = check(root / suite)
        assert result.exit_code() == 2 and "No module named 'helper'" in said(result)


def test_a_model_that_no_longer_imports_is_a_regression_and_a_typo_is_not(root, monkeypatch):
    commit(root, {"s.yaml": FILE, "net.py": conv(8)})
    monkeypatch.chdir(root)
    command = ["check", "s.yaml", "--against", "HEAD", "--junit", "out.xml"]
    for files, code, tag in (
        ({"net.py": "raise ValueError('broken')"}, 1, "failure"),
        ({"net.py": conv(8), "s.yaml": counts_of("net.py:biuld")}, None, "error"),
    ):
        write(root, files)
        done = CliRunner().invoke(app, command)
        assert done.exit_code == code if code else isinstance(done.exception, InputError)
        assert ElementTree.parse("out.xml").find(f"*/*/{tag}") is not None


def test_three_dots_compare_with_where_the_branch_left(root):
    parting = commit(root, {"s.yaml": FILE, "net.py": conv(16)})
    git(root, "branch", "topic")
    commit(root, {"net.py": conv(8)})
    git(root, "checkout", "-q", "topic")
    commit(root)
    assert checkout.commit_of(root, "main...HEAD") == checkout.commit_of(root, "main...") == parting
    with pytest.raises(InputError, match=r"main\.\.\.HEAD"):
        checkout.commit_of(root, "main..HEAD")


def test_gits_own_complaint_is_passed_on(root):
    commit(root)
    (root / ".git/config").write_text("[broken")
    with pytest.raises(InputError, match="bad config line"):
        checkout.repository(root)


def test_a_change_cannot_loosen_its_own_check(root):
    commit(root, {"s.yaml": FILE, "net.py": conv(8)})
    loose = "check: {macs: 50%, params: 50%, memory: 50%}"
    write(root, {"net.py": conv(9), "s.yaml": FILE + loose})
    result = check(root / "s.yaml")
    assert result.exit_code() == 1 and "loosens check.macs to 50%" in " ".join(result.notices)
    commit(root)
    write(root, {"net.py": conv(10)})
    assert check(root / "s.yaml").verdict == "unchanged"


def test_the_suggested_acceptance_works_for_that_change_alone(root):
    commit(root, {"s.yaml": FILE, "net.py": conv(8)})
    write(root, {"net.py": conv(16)})
    entry = "\n".join(summary.acceptance(check(root / "s.yaml")))
    write(root, {"s.yaml": FILE + entry.replace("reason:", "reason: Two points of accuracy")})
    result = check(root / "s.yaml")
    assert (result.verdict, result.exit_code(True)) == ("accepted", 0)
    assert "Two points of accuracy" in summary.markdown(result).partition("<details>")[0]
    write(root, {"net.py": conv(17)})
    assert check(root / "s.yaml").verdict == "regressed"
    commit(root)
    write(root, {"net.py": conv(18)})
    assert check(root / "s.yaml").verdict == "regressed"


def test_more_uncounted_work_is_a_regression_and_the_same_is_not(root):
    ffts = CALLS.format("for _ in range(DEPTH): x = __import__('torch').fft.fft(x).real")
    commit(root, {"s.yaml": FILE, "net.py": ffts.replace("DEPTH", "2")})
    assert check(root / "s.yaml").verdict == "unchanged"
    write(root, {"net.py": ffts.replace("DEPTH", "101")})
    result = check(root / "s.yaml")
    assert result.exit_code() == 1 and "More work that MACs leave out" in said(result)


def test_a_smaller_largest_batch_is_a_regression(root):
    suite = FILE + "batch_sizes: max\nmemory_limit: 10MB\n"
    commit(root, {"s.yaml": suite, "net.py": CALLS.format("pass")})
    write(root, {"net.py": CALLS.format("x = x.repeat(1, 10, 1, 1)[:, :3]")})
    changes = {change.metric: change for change in check(root / "s.yaml").outcomes[0].changes}
    assert (
        changes["macs"].verdict == "unchanged" and changes["largest_batch"].verdict == "regressed"
    )
    assert changes["largest_batch"].after < changes["largest_batch"].before


def test_a_suite_in_which_nothing_runs_does_not_pass(root):
    commit(root, {"s.yaml": TIMED + "precision: tf32\n", "net.py": conv(8)})
    assert check(root / "s.yaml").exit_code() == 2


def test_a_change_that_costs_accuracy_is_caught_on_todays_images(tmp_path):
    net = (HERE / "drawn.py").read_text()
    suite = (
        "models: net.py:colours\nresolutions: 16\ndevice: cpu\nmetrics: accuracy\ndataset: val\n"
    )
    drawn.class_folders(tmp_path / "val", count=90)
    commit(tmp_path, {"net.py": net, "s.yaml": suite})
    drawn.write(tmp_path, {"val/a_red/im003.png": drawn.picture(0, 77)})
    assert check(tmp_path / "s.yaml").verdict == "unchanged"
    write(
        tmp_path,
        {"net.py": net.replace("[list(places), range(3)] = 1", "[list(places), [0, 1, 1]] = 1")},
    )
    result = check(tmp_path / "s.yaml")
    assert result.verdict == "regressed" and "turned wrong" in said(result)
