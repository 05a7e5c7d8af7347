import numpy as np
import pytest

from jaxrl_sel.confidence import kl_interval, missing_mass
from tests import reference_equivalence as reference


@pytest.mark.parametrize("n", [0, 1, 7, 1000, 10**6, 2 * 10**9])
@pytest.mark.parametrize("delta", [0.5, 1e-4, 1e-12])
def test_the_kl_interval_is_that_of_a_root_finder(n, delta):
    means = np.array([0, 1e-9, 1e-6, 1e-3, 0.05, 0.5, 0.9, 0.999, 1 - 1e-6, 1], np.float32)
    expected = np.transpose([reference.kl_interval(float(p), n, delta) for p in means])
    found = np.array(kl_interval(means, n, delta))
    np.testing.assert_allclose(found - means, expected - means, rtol=2e-3, atol=2e-7)


@pytest.mark.parametrize("p", [0.02, 0.5])
def test_the_kl_interval_holds_at_all_sample_sizes_at_once(p):
    n, delta = np.arange(1, 1001), 0.2
    means = (np.random.default_rng(0).random((1000, 1000)) < p).cumsum(1) / n
    lower, upper = kl_interval(means, n, delta)
    assert delta / 20 < ((p < lower) | (p > upper)).any(1).mean() <= delta


def test_the_bound_on_the_missing_mass_holds_at_all_times_at_once():
    p, delta, t = 0.5 ** np.arange(1, 13), 0.3, np.arange(500)
    draws = np.random.default_rng(0).choice(12, (1000, 500), p=p / p.sum())
    seen = np.maximum.accumulate(draws[..., None] == np.arange(12), 1)
    n_seen = seen.sum(-1)
    waits = t - np.maximum.accumulate(t * (np.diff(n_seen, prepend=0) > 0), 1)
    fails = (~seen @ p / p.sum() > missing_mass(n_seen, waits, delta)).any(1)
    assert delta / 20 < fails.mean() <= delta
