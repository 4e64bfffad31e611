from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vitbench.cli import options
from vitbench.counting import laws
from vitbench.worker import in_process


@given(
    st.lists(st.fractions(-99, 99, max_denominator=64), min_size=1, max_size=4).filter(
        lambda c: c[-1]
    )
)
def test_interpolation_recovers_any_polynomial(coefficients):
    law = laws.Polynomial(tuple(coefficients))
    assert laws.checked_polynomial((x, law(x)) for x in (3, 50176, 7, 90, 10**7)) == law


def test_a_polynomial_needs_a_point_that_did_not_determine_it():
    assert laws.checked_polynomial([(1, 1), (2, 4), (3, 9)]) is None
    assert laws.checked_polynomial([(1, 1), (2, 2), (3, 3), (3, 4)]) is None


def test_a_cost_that_is_no_polynomial_has_no_law():
    assert laws.find_law(lambda size: size[0] ** 3) is None


def test_a_law_that_fails_off_the_square_says_so():
    assert laws.find_law(lambda size: size[0] ** 2).squares_only


def test_touching_is_not_crossing():
    square = laws.Polynomial(tuple(map(Fraction, (4, -4, 1))))
    assert square.meets(laws.Polynomial((Fraction(0),))) == []
    assert square.meets(laws.Polynomial((Fraction(1),))) == [1, 3]


@pytest.mark.slow
def test_swin_and_deit():
    found = in_process.laws(
        options.suite_of_flags("", ["swin_tiny", "deit_small"], None), (224, 384)
    )
    swin, deit = found.by_model.values()
    assert (swin.polynomial.text(), swin.step) == ("89481 P + 768000", 224)
    assert (deit.polynomial.text(), deit.step) == ("9/64 P^2 + 84168 P + 21626880", 16)
    assert "4 crossings" in found.crossings[0]
