from math import inf, nextafter

import numpy as np
import polars as pl
import pytest

from nightly.learning.design import design
from recovery.models.terms import Basis, Factor, Input

X = Input("x", "number", if_missing=0.5)


def both_ways(term, values):
    """As scoring computes it, having checked that training agrees."""
    scored = [Basis([term]).row({} if value is None else {"x": value})[0] for value in values]
    assert (
        design(pl.DataFrame({"x": values}), np.arange(len(values)), [term])[:, 0].tolist() == scored
    )
    return scored


@pytest.mark.parametrize("cut", [2.0, -2.0, 0.1, 1e-200, 1e15, -1e90])
def test_a_step_is_off_at_its_cut_and_on_just_above(cut):
    step = Factor(X, centre=0.25, scale=0.5, above=cut)
    assert both_ways((step,), [-1e99, nextafter(cut, -inf), cut]) == [-0.5] * 3
    assert both_ways((step,), [nextafter(cut, inf), 1e99]) == [1.5] * 2


def test_a_slope_is_clipped_and_a_pair_is_a_product():
    slope, step = (
        Factor(X, centre=1.0, scale=2.0, low=-3.0, high=5.0),
        Factor(X, centre=0.0, scale=1.0, above=0.0),
    )
    values = [-9.0, 0.0, None, 2.0, 9.0]
    assert both_ways((slope,), values) == [-2, -0.5, -0.25, 0.5, 2]
    assert both_ways((slope, step), values) == [0, 0, -0.25, 0.5, 2]
