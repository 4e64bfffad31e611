"""Which cases are ready together, and how many processes a GPU then pays for."""

from dataclasses import replace

import pytest
from helpers import jobs_of, suite_of

from vitbench.launch import grouping, in_turns
from vitbench.schema.record import Record
from vitbench.schema.turns import Footprint
from vitbench.store.journal import Played, SetUp
from vitbench.suite import loading
from vitbench.timing import rounds

GIB = 2**30


def set_up(jobs, **footprint):
    room = Footprint(**{"host_bytes": 1} | footprint)
    return [(job, SetUp(lane="", record=Record(case=job.case), footprint=room)) for job in jobs]


def complexity(device):
    return [j for j in jobs_of(loading.load("complexity", {"device": device})) if j.case.is_timed]


def sizes(jobs, ids):
    return {job.case.height for job in jobs if job.case.id in ids}


@pytest.mark.parametrize("card", [8 * 10**9, 80 * 10**9])
def test_complexity_pays_for_few_contexts_and_keeps_a_sizes_rivals_together(card):
    jobs = complexity("cuda")
    room = {"device_bytes": 200 * 10**6, "context_bytes": GIB, "device_capacity_bytes": card}
    groups = grouping.groups(set_up(jobs, host_bytes=2 * GIB, **room), 8 * GIB)
    assert [(len(ids), len(sizes(jobs, ids))) for group in groups for ids in group] == [(8, 1)] * 6
    assert len({grouping.shared_process(job) for job in jobs} - {None}) == 1
    assert len(jobs) + rounds.MOST_ROUNDS * len(groups) <= 261 / 2


def test_only_known_models_in_one_process_wide_setting_share_a_process():
    def key(model="deit_tiny", device="cuda", **keys):
        (job,) = jobs_of(suite_of(models=model, device=device, **keys))
        return grouping.shared_process(job)

    assert key() == key("timm:resnet18", batch_sizes=8, mode="train") != key(precision="tf32")
    alone = [key("nets.py:tiny"), key(device="cpu"), key(compile=True), key(memory_limit="1GiB")]
    assert key() and alone == [None] * 4


def test_groups_fit_the_host_and_split_rivals_only_if_they_must():
    jobs = complexity("cpu")

    def shape(host_bytes, **more):
        groups = grouping.groups(set_up(jobs), host_bytes, **more)
        return [list(map(len, group)) for group in groups]

    assert shape(100) == [[8] * 4, [8] * 2]
    assert shape(20) == [[8, 8]] * 3
    assert shape(5) == [[5], [3]] * 6
    assert shape(0) == shape(100, most=1) == [[1]] * 48


def test_a_lap_stays_short_however_many_rivals_there_are():
    (job,) = jobs_of(suite_of(models="deit_tiny"))
    jobs = [replace(job, case=job.case.model_copy(update={"label": str(n)})) for n in range(50)]
    assert list(map(len, grouping.sets_of_rivals([job.case for job in jobs]))) == [10] * 5


def test_a_pools_gpus_get_whole_sizes_and_none_is_left_idle():
    jobs = complexity("cuda")
    hands = grouping.share_among_gpus(jobs, ["cuda:0", "cuda:1"]).values()
    assert [(len(own), len({job.case.size for job in own})) for own in hands] == [(24, 3)] * 2
    one_size = [job for job in jobs if job.case.height == 224]
    assert list(map(len, grouping.share_among_gpus(one_size, "abcd").values())) == [2] * 4


def test_with_another_pool_cases_keep_their_rounds_and_no_newcomer_joins_them():
    jobs = complexity("cuda")[:4]
    entries = [
        entry.model_copy(update={"lane": f"cuda:{n % 2}", "group": f"begun on {n % 2}"})
        for n, (_, entry) in enumerate(set_up(jobs))
    ]
    entries += [Played.model_construct(group=f"begun on {n}") for n in range(2)]
    cohorts = {c.group: c for c in in_turns._cohorts(jobs, entries, [0, 2])}
    assert cohorts.pop("begun on 0")[::2] == ("cuda:0", jobs[::2])
    assert {job.case.id for c in cohorts.values() for job in c.todo} == {
        j.case.id for j in jobs[1::2]
    }
    assert "begun on 1" not in cohorts
