"""Run folders that are damaged, retried or from a later release."""

import pytest
from helpers import made_up, stored_run

import vitbench
from vitbench import InputError, store
from vitbench.schema.errors import Failure


def test_a_damaged_record_is_named_and_the_others_load(tmp_path):
    stored_run(tmp_path, models="deit_tiny", batch_sizes=[1, 2, 3])
    lines = (tmp_path / "records.jsonl").read_bytes().splitlines()
    (tmp_path / "records.jsonl").write_bytes(
        b"\r\n".join([lines[0], b"\xff" + lines[1][:90], lines[2]])
    )
    with pytest.warns(UserWarning, match="line 2, is damaged"):
        assert vitbench.load(tmp_path).batch_size.tolist() == [1, 3]


def test_a_retry_replaces_the_attempt_before_it(tmp_path):
    (lost,) = stored_run(
        tmp_path, lambda c: made_up(c, status="error", retry=True), models="deit_tiny"
    ).records
    with store.writing(tmp_path) as writer:
        writer.append(made_up(lost.case))
    assert vitbench.load(tmp_path).status.tolist() == ["ok"]


def test_a_reason_that_utf8_cannot_hold_is_stored_escaped(tmp_path):
    error = ValueError(b"poids-\xe9.pt".decode(errors="surrogateescape"))
    reason = Failure.of(error).reason
    run = stored_run(tmp_path, lambda c: made_up(c, status="error", reason=reason), models="timm:a")
    assert run.records[0].reason == r"ValueError: poids-\udce9.pt"


def test_a_newer_format_is_refused_by_name(tmp_path):
    stored_run(tmp_path, made_up, models="deit_tiny")
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="format version 99"):
        vitbench.load(tmp_path)
