"""A score ranks only once it is known which way is better, and stands only at a size that is known."""

import pytest
from helpers import made_up, stored_run, suite_of

from vitbench import InputError
from vitbench.results import choice, columns, pareto, scores
from vitbench.results.row import Row
from vitbench.suite import planning, score_keys


@pytest.mark.parametrize(
    ("higher", "names"),
    [
        (True, "top1, Top-5 (%), mIoU, AP@50, box AP, F1, PSNR (dB), val_acc, Q ↑, R@1"),
        (False, "LPIPS, Top-1 error, FID-50k, val_loss, RMSE, AbsRel, ECE, mCE, acc drop, Q ↓"),
        (False, "error_top1, Err. Top-5, drop in accuracy, latency p95, Hausdorff p95"),
        (None, "score, ImageNet-C, quality, top-1 gap, acc std, MAE top-1, 1-IoU, 1 - SSIM"),
    ],
)
def test_the_usual_names_are_known_and_no_other_is_guessed(higher, names):
    assert {name: score_keys.higher_is_better(name) for name in names.split(", ")} == dict.fromkeys(
        names.split(", "), higher
    )


@pytest.mark.parametrize(("name", "best"), [("LPIPS", ["A"]), ("Q ↑", ["BB"]), ("Q", [])])
def test_a_score_with_no_direction_has_no_best_front_or_rank(tmp_path, name, best):
    models = [{"name": "deit_tiny", "label": n, "scores": {name: len(n)}} for n in ("A", "BB")]
    entries, notices = scores.of(stored_run(tmp_path, models=models))
    column = columns.of_score(name)
    assert [each.name for each in column.best(entries)] == best
    assert (
        bool(pareto.of(entries, columns.of_metric("macs"), column)) == bool(best) != bool(notices)
    )
    assert (choice.own_score(entries, None) is None) == (not best)
    if not best:
        with pytest.raises(InputError, match="End its name with ↑ or ↓"):
            choice.own_score(entries, name)


def test_a_score_with_no_size_goes_to_none_of_several_that_are_not_the_models_own(tmp_path):
    model = {"name": "deit_tiny", "scores": {"top1": 72}}
    entries, notices = scores.of(stored_run(tmp_path, models=model, resolutions=[160, 384]))
    assert not any(each.scores for each in entries) and "`scored_at`" in notices[0]


def test_one_limit_is_not_held_to_both_tensors_and_resident_memory():
    loaded = suite_of(models="deit_tiny", runtime=["torch", "onnxruntime"], memory_limit="1GiB")
    with pytest.raises(InputError, match="one limit cannot hold"):
        planning.check_memory_limit(loaded.suite, loaded.plan)
    counted, other = map(made_up, loaded.plan.cases)
    resident = other.but(memory=other.memory.model_copy(update={"weight_bytes": None}))
    with pytest.raises(InputError, match="Choose one kind"):
        choice.choose([Row.of(counted), Row.of(resident)], {"memory": 2**30})
    assert choice.choose([Row.of(resident)], {"memory": 2**30}).rankings
