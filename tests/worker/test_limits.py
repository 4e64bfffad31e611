"""When a case is not worth starting."""

from dataclasses import replace

from helpers import NETS, in_this_process, jobs_of, suite_of


def test_a_disturbed_probe_of_the_cpu_skips_no_model_that_has_shown_its_own_rate():
    suite = suite_of(models=f"{NETS}:tiny", resolutions=32, metrics="memory")
    disturbed = replace(jobs_of(suite)[0], cpu_macs_per_second=1.0)
    assert in_this_process(disturbed).status == "skipped"
    assert in_this_process(replace(disturbed, own_macs_per_second=1e9)).status == "ok"
