"""The intervals of a score and of a drop hold the truth as often as they say."""

import functools

import numpy as np
import pytest
from helpers import answers
from scipy import stats

from vitbench.schema.accuracy import Disagreement
from vitbench.timing import proportions

TRIALS = 20_000


@pytest.mark.parametrize("images", [100, 1000])
@pytest.mark.parametrize("true", [0.001, 0.05, 0.3, 0.5, 0.72, 0.885, 0.9, 0.99, 1])
def test_a_scores_interval_holds(images, true):
    share = functools.cache(proportions.share)
    drawn = np.random.default_rng(0).binomial(images, true, TRIALS)
    found = (share(int(right), images) for right in drawn)
    assert np.mean([low <= 100 * true <= high for _, low, high in found]) >= 0.94


@pytest.mark.parametrize("images", [100, 1000])
@pytest.mark.parametrize("lost", [0, 0.001, 0.002, 0.01, 0.03, 0.1])
@pytest.mark.parametrize("gained", [0, 0.005, 0.03])
def test_a_drops_interval_holds_even_where_no_image_differs(images, lost, gained):
    drop = functools.cache(proportions.drop)
    drawn = np.random.default_rng(0).multinomial(images, [lost, gained, 1 - lost - gained], TRIALS)
    found = [drop(Disagreement(a, b, images)) for a, b, _ in drawn.tolist()]
    assert np.mean([low <= 100 * (lost - gained) <= high for _, low, high in found]) >= 0.94
    assert all(high > low for _, low, high in found)


def test_a_scores_interval_is_scipys():
    expected = stats.binomtest(885, 1000).proportion_ci(method="wilsoncc")
    assert proportions.share(885, 1000).over(100)[1:] == pytest.approx(expected)


@pytest.mark.parametrize(("lost", "gained", "points"), [(6, 4, 0.5), (12, 4, 0.5), (0, 0, 0.1)])
def test_the_images_that_are_asked_for_decide_and_a_tenth_fewer_do_not(lost, gained, points):
    def decides(images):
        scale = images / 1000
        _, low, high = proportions.drop(Disagreement(lost * scale, gained * scale, images))
        return not low <= points < high

    needed = proportions.images_to_decide(Disagreement(lost, gained, 1000), points)
    assert decides(needed) and not decides(0.9 * needed)
    assert proportions.images_to_decide(Disagreement(5, 0, 1000), 0.5) is None


def test_only_images_that_both_scored_are_paired():
    first, second = answers("1120-1"), answers("1011--")
    assert proportions.disagreement(first, second) == (1, 2, 4)
    assert proportions.disagreement(first, second, top=5) == (1, 1, 4)
    assert proportions.disagreement(first, answers("1120-1", "other")) is None
