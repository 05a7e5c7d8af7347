import math

import numpy as np
import pytest

from jaxrl_sel import confidence


@pytest.mark.parametrize("n", [1, 100, 2 * 10**9])
@pytest.mark.parametrize("n_states", [2, 6, 10_000])
def test_the_formulas(n, n_states):
    log, delta, t = math.log, 1e-4, 2 * 10**9
    found = [
        confidence.hoeffding_radius(n, delta),
        confidence.weissman_radius(n, n_states, delta),
        confidence.jaksch_reward_radius(n, 3 * n_states, t, delta),
        confidence.jaksch_transition_radius(n, n_states, 3, t, delta),
        *confidence.union_radii(n, n_states, t, delta),
    ]
    squares = [
        (1 + 1 / n) * log(2 * (n + 1) ** 0.5 / delta) / (2 * n),
        2 * (1 + 1 / n) * (log((n + 1) ** 0.5 / delta) + log(2**n_states - 2)) / n,
        7 * log(2 * n_states * 3 * t / delta) / (2 * n),
        14 * n_states * log(2 * 3 * t / delta) / n,
        log(2 * t**2 * (t + 1) / delta) / (2 * n),
        2 * (log(t**2 * (t + 1) / delta) + log(2**n_states - 2)) / n,
    ]
    np.testing.assert_allclose(found, np.sqrt(squares), 1e-5)


def test_without_samples_the_set_is_everything():
    assert confidence.hoeffding_radius(0, 0.1) == 1
    assert confidence.weissman_radius(0, 5, 0.1) == 2


def test_the_laplace_radii_hold_at_all_sample_sizes_at_once():
    rng, n, delta = np.random.default_rng(0), np.arange(1, 1001), 0.2
    frequencies = rng.multinomial(1, [0.5, 0.3, 0.2], (2000, 1000)).cumsum(1) / n[:, None]
    errors = np.abs(frequencies - [0.5, 0.3, 0.2])
    mean_fails = (errors[..., 0] > confidence.hoeffding_radius(n, delta)).any(1).mean()
    row_fails = (errors.sum(-1) > confidence.weissman_radius(n, 3, delta)).any(1).mean()
    assert delta / 20 < mean_fails <= delta
    assert delta / 20 < row_fails <= delta
