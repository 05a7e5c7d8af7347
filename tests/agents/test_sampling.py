import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_sel as js
from tests.support import counts_of, only, sweep

TABLE = np.array([[[3, 0, 1], [0, 0, 0]], [[0, 20, 5], [1, 0, 0]], [[0, 0, 2], [40, 0, 0]]])
PAID = np.array([[1, 0], [20, 1], [0, 30]], float)
BIAS = np.array([0.0, 4.0, 1.0], np.float32)


@pytest.mark.parametrize(
    ("agent", "prior"),
    [
        (js.agents.optimistic_sampling(), [0, 1, 0]),
        (js.agents.psrl(), [1 / 3] * 3),
        (js.agents.psrl(3), [1] * 3),
        (js.agents.psrl("flat"), [1] * 3),
    ],
    ids=["optimistic", "psrl", "a prior of 3", "the flat prior"],
)
def test_drawn_values_have_the_law_of_numpys_posterior(agent, prior):
    counts, rng = counts_of(TABLE, PAID, 2), np.random.default_rng(0)
    keys = jax.random.split(js.key(0), 4000)
    drawn = jax.jit(lambda keys: jax.lax.map(lambda k: agent.draw(counts, k)[0](BIAS), keys))(keys)
    for pair in np.ndindex(PAID.shape):
        rows = rng.dirichlet(TABLE[pair] + prior, 4000)
        expected = rng.beta(1 + PAID[pair], 1 + TABLE[pair].sum() - PAID[pair], 4000) + rows @ BIAS
        assert stats.ks_2samp(drawn[:, *pair], expected).pvalue > 1e-4


def test_a_width_multiplies_the_deviations_of_the_draws():
    # The counts are large, since the prior's one count is widened by more.
    counts, agent = counts_of(10**5 * TABLE, 10**5 * PAID, 2), js.agents.optimistic_sampling()

    def deviations(width):
        keys = jax.random.split(js.key(0), 200)
        return jax.lax.map(lambda k: agent.draw(counts, k, None, width)[0](BIAS), keys).std(0)

    plain, wider = map(jax.jit(deviations), (1.0, 3.0))
    np.testing.assert_allclose(wider[[0, 1, 2], [0, 0, 1]] / plain[[0, 1, 2], [0, 0, 1]], 3, 0.02)


def test_it_draws_again_within_a_twentieth_of_the_time_and_learns_a_river():
    results = sweep(js.envs.river_swim(6), js.agents.optimistic_sampling(), 10**5, 20)
    assert (only(results.longest_episode) <= np.maximum(32, results.times / 20)).all()
    assert only(results.summary()).still_losing == 0
    assert only(results.agents).late_loss.max() < 0.005 * results.world["gain"]


def test_a_prior_below_one_is_refused():
    with pytest.raises(ValueError, match="from 1 to 1,000"):
        js.agents.psrl(0.5)
