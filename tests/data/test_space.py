import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from active_rmi import InputError
from active_rmi.data.parameter import Parameter
from active_rmi.data.space import Space

SPACE = Space(
    {
        "tiny": Parameter(low=1e-19, high=3e-19),
        "rate": Parameter(low=1e-3, high=1e11, scale="log"),
        "count": Parameter(low=2, high=5, integer=True),
    }
)


@given(st.lists(st.floats(0, 1), min_size=3, max_size=3))
def test_a_point_of_the_cube_lies_in_bounds_and_survives_the_round_trip(row):
    point = SPACE.from_unit(row)
    assert not SPACE.outside(point)
    assert isinstance(point["count"], int)
    assert SPACE.from_unit(SPACE.to_unit([point])[0]) == pytest.approx(point, rel=1e-12, abs=0)


def test_every_integer_gets_an_equal_share():
    counts = [SPACE.from_unit([0, 0, u])["count"] for u in (np.arange(400) + 0.5) / 400]
    assert np.bincount(counts).tolist() == [0, 0, 100, 100, 100, 100]


def test_names_are_taken_in_any_case_and_order():
    assert list(SPACE.parse({"COUNT": "3", "Rate": 1, "tiny": "2e-19"}).items()) == [
        ("tiny", 2e-19),
        ("rate", 1.0),
        ("count", 3),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"speed": 1}, "Unknown parameter 'speed'"),
        ({"tiny": "nan"}, "tiny must be a finite number"),
        ({"rate": 0}, "must be positive"),
        ({"count": 2.5}, "whole number"),
        ({"COUNT": 2}, "given twice"),
    ],
)
def test_a_bad_point_is_named(change, message):
    with pytest.raises(InputError, match=message):
        SPACE.parse({"tiny": 2e-19, "rate": 1, "count": 3} | change)
