"""A check fetches only what a model reads, and never passes a model that it could not compare."""

import shutil
from pathlib import Path

import onnx_forms
import pytest
import torch
from repositories import check, commit, conv, counts_of, git, one_server, said, write
from safetensors.torch import save_file

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
READS = """
import pathlib, torch, safetensors.torch
def build():
    return torch.nn.Conv2d(3, len({}(pathlib.Path(__file__).with_name("w.bin"))["bias"]), 1)
"""
READERS = {"torch.load": torch.save, "safetensors.torch.load_file": save_file}
FILE = counts_of("net.py:build")


@pytest.fixture(scope="module", autouse=True)
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, one_server(patch, tmp_path_factory.mktemp("site")):
        yield


@pytest.fixture
def root(tmp_path):
    commit(tmp_path / "repo")
    return tmp_path / "repo"


def use_lfs(root):
    git(root, "lfs", "install", "--local", "--skip-repo")
    git(root, "lfs", "track", "*.bin", "*.onnx", "*.data")


def stored_objects(root):
    return sum(file.is_file() for file in (root / ".git/lfs/objects").rglob("*"))


def clone(root, *options):
    git(root, "config", "uploadpack.allowFilter", "true")
    git(root.parent, "clone", "-q", *options, root.as_uri(), "clone")
    return root.with_name("clone")


def two_widths(root, reader="torch.load"):
    """The second commit doubles the model, and replaces a file that no model reads."""
    for width in (4, 8):
        READERS[reader]({"bias": torch.ones(width)}, root / "w.bin")
        commit(
            root, {"net.py": READS.format(reader), "s.yaml": FILE, "data.bin": str(width) * 9999}
        )


def onnx_file(root, width):
    (root / "net.data").unlink(missing_ok=True)
    onnx_forms.saved(root, [onnx_forms.node("Conv")], [1, 3, 8, 8], w=(width, 3, 3, 3))
    model = onnx_forms.onnx.load(root / "net.onnx")
    onnx_forms.onnx.save(model, root / "net.onnx", save_as_external_data=True, location="net.data")


@needs_lfs
@pytest.mark.parametrize("reader", READERS)
def test_of_large_files_only_those_that_a_model_reads_are_fetched(reader, root, monkeypatch):
    use_lfs(root)
    two_widths(root, reader)
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    use_lfs(copy := clone(root))
    git(copy, "lfs", "pull", "--include", "w.bin")
    assert check(copy / "s.yaml").verdict == "unchanged" and stored_objects(copy) == 1
    assert check(copy / "s.yaml", "HEAD~").verdict == "regressed" and stored_objects(copy) == 2


@needs_lfs
def test_a_large_file_that_cannot_be_had_matters_only_to_a_model_that_reads_it(root):
    use_lfs(root)
    two_widths(root)
    commit(root, {"other.py": conv(4), "other.yaml": counts_of("other.py:build")})
    shutil.rmtree(root / ".git/lfs/objects")
    write(root, {"other.py": conv(8), "untracked.yaml": FILE})
    assert check(root / "other.yaml").verdict == "regressed"
    assert check(root / "s.yaml").verdict == "unchanged"  # the working tree has that very file
    for suite in ("s.yaml", "untracked.yaml"):
        result = check(root / suite, "HEAD~2")
        assert result.exit_code() == 2 and "reads w.bin, which git could not" in said(result)


@needs_lfs
@pytest.mark.slow
def test_a_model_file_comes_with_its_weights(root):
    use_lfs(root)
    onnx_file(root, 16)
    commit(
        root, {"s.yaml": counts_of("net.onnx").replace(": 8", ": native").replace("macs", "memory")}
    )
    onnx_file(root, 32)
    result = check(root / "s.yaml")
    assert [outcome.verdict for outcome in result.outcomes] == ["regressed"]


def test_a_partial_clone_stays_partial(root):
    two_widths(root)
    copy = clone(root, "--filter=blob:none")
    assert check(copy / "s.yaml", "HEAD~").verdict == "regressed"
    listed = git(copy, "rev-list", "--objects", "--missing=print", "HEAD~^{tree}").split("\n")
    assert [line[1:] for line in listed if line[0] == "?"] == [
        git(root, "rev-parse", "HEAD~:data.bin")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["macs", "memory"])
def test_a_file_whose_weights_git_ignores_is_never_new(metric, root):
    suite = counts_of("net.onnx").replace("macs", metric)
    onnx_file(root, 32)
    commit(root, {".gitignore": "*.data\n"})
    write(root, {"s.yaml": suite})
    result = check(root / "s.yaml")
    assert result.exit_code() == 0 and "Both sides used net.data" in result.notices[0]
    for width, code in [(64, 1), (16, 2)]:
        onnx_file(root, width)
        assert check(root / "s.yaml").exit_code() == code


def test_weights_that_fit_only_todays_model_do_not_make_it_new(root):
    commit(root, {"net.py": conv(4), ".gitignore": "*.pth\n"})
    torch.save({"0.weight": torch.ones(8, 3, 1, 1), "0.bias": torch.ones(8)}, root / "w.pth")
    write(root, {"net.py": conv(8), "s.yaml": counts_of("{name: 'net.py:build', weights: w.pth}")})
    result = check(root / "s.yaml")
    assert result.exit_code() == 2 and "do not fit" in said(result)


def test_weights_that_are_a_link_are_each_commits_own(root):
    suite = counts_of("{name: 'net.py:build', weights: best.safetensors}")
    for width in (4, 8):
        state = {"0.weight": torch.ones(width, 3, 1, 1), "0.bias": torch.ones(width)}
        save_file(state, root / f"blob{width}")
        commit(
            root, {"net.py": conv(width), "s.yaml": suite, "best.safetensors": Path(f"blob{width}")}
        )
    assert check(root / "s.yaml").verdict == "unchanged"
    assert check(root / "s.yaml", "HEAD~").verdict == "regressed"
