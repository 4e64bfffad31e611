"""Two kinds of fault that only another system would show, looked for in the source."""

import ast
import re
from pathlib import Path

import pytest

import vitbench
import vitbench_models

PACKAGES = [Path(package.__file__).parent for package in (vitbench, vitbench_models)]
SOURCES = {file: file.read_text("utf-8") for top in PACKAGES for file in top.rglob("*.py")}
ASKS_THE_SYSTEM = re.compile(
    r"sys\.platform|os\.name\b|import (fcntl|resource|shlex|winreg)\b|/proc/|os\.path\.relpath"
    r"|os\.(fork|killpg|sched_|setsid|wait|getuid|uname)|signal\.SIG(KILL|STOP|CONT|HUP|ALRM)"
)


def uses_the_locales_encoding(call):
    name = getattr(call.func, "attr", getattr(call.func, "id", ""))
    keywords = {each.arg for each in call.keywords}
    if "encoding" in keywords:
        return False
    if name == "open":
        is_a_method = isinstance(call.func, ast.Attribute)
        if is_a_method and ast.unparse(call.func.value) in ("os", "Image", "tarfile", "lzma"):
            return False
        modes = [*call.args[not is_a_method :][:1], *(each.value for each in call.keywords)]
        return not any(isinstance(mode, ast.Constant) and "b" in str(mode.value) for mode in modes)
    before_the_encoding = {"read_text": 0, "write_text": 1}.get(name)
    return len(call.args) == before_the_encoding or (
        "text" in keywords and ast.unparse(call.func).startswith("subprocess.")
    )


def faults_in(code):
    calls = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call))
    return [ast.unparse(call) for call in calls if uses_the_locales_encoding(call)]


@pytest.mark.parametrize(
    "code",
    ["p.read_text()", "p.write_text(t)", "p.open('a')", "open(b)", "subprocess.run(c, text=True)"],
)
def test_the_search_finds_each_way(code):
    assert faults_in(code) == [code]


def test_text_is_read_and_written_in_a_named_encoding():
    assert {file.name: found for file, code in SOURCES.items() if (found := faults_in(code))} == {}


def test_only_host_knows_the_operating_system():
    outside = {f: code for f, code in SOURCES.items() if not f.is_relative_to(PACKAGES[0] / "host")}
    assert {
        f.name: m[0] for f, code in outside.items() if (m := ASKS_THE_SYSTEM.search(code))
    } == {}
