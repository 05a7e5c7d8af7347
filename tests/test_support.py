import numpy as np
import pytest

from tests.support import Figure, assert_agrees

FIGURE = Figure(mean=1000, error=10, spread=100, worst=1300)
SIGNS = np.resize([1.0, -1.0], 100)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (1110 + 100 * SIGNS, "the mean"),
        (890 + 190 * SIGNS, "the mean"),
        (1000 + 210 * SIGNS, "the spread"),
        (np.append(1000 + 100 * SIGNS, 1510), "the worst seed"),
        (np.append(1000 + 100 * SIGNS, np.nan), "the worst seed"),
    ],
    ids=["too high", "too low and wide", "too wide", "one bad seed", "one NaN"],
)
def test_a_sample_cannot_widen_its_own_tolerance(values, message):
    assert_agrees(1100 + 190 * SIGNS, FIGURE)
    with pytest.raises(AssertionError, match=message):
        assert_agrees(values, FIGURE)
