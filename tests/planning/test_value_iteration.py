import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.confidence import Estimate, laplace
from jaxrl_sel.planning import evi, greedy
from tests.support import dense


def plain_backup(env):
    return lambda bias: env.rewards + jnp.asarray(dense(env)) @ bias


@pytest.mark.parametrize(
    "env",
    [js.envs.river_swim(6), js.envs.garnet(15, 12, 3), js.envs.garnet(7, 1, 1)],
    ids=["river", "many actions", "periodic"],
)
def test_on_the_true_model_it_finds_the_exact_solution(env):
    solution, exact = evi(plain_backup(env), np.zeros(env.n_states), 1e-5), js.solve(env)
    assert solution.converged
    assert solution.residual < 1e-5
    assert float(solution.gain) == pytest.approx(exact.gain, abs=2e-5)
    np.testing.assert_allclose(solution.bias, exact.bias, atol=1e-3)
    np.testing.assert_array_equal(greedy(solution.values, js.key(0)), exact.policy)


def test_it_reports_its_cap_and_stops_at_the_precision_of_floats():
    backup = plain_backup(js.envs.river_swim(25))
    capped = evi(backup, np.zeros(25), 1e-5, max_sweeps=3)
    assert (capped.sweeps, capped.converged) == (3, False)
    assert evi(backup, np.zeros(25), 0.0).converged


def test_it_runs_from_dense_counts_inside_a_users_jit_and_vmap():
    env = js.envs.river_swim(6)

    def gain(n):
        counts = js.Counts.from_dense(jnp.rint(n * dense(env)), n * env.rewards)
        return evi(laplace(Estimate.of(counts, 12 * n), 0.05).backup, jnp.zeros(6), 1e-5).gain

    gains = jax.jit(jax.vmap(gain))(np.array([0, 1e4, 1e6, 1e8]))
    assert gains[0] == 1
    assert (np.diff(gains) < 0).all()
    assert env.gain < gains[-1] < env.gain + 0.005


@pytest.mark.parametrize("n_actions", [4, 12])
def test_ties_are_broken_evenly(n_actions):
    values = np.zeros((30_000, n_actions), np.float32)
    values[:, [0, 2, -1]] = 1
    shares = np.bincount(greedy(values, js.key(0))) / len(values)
    np.testing.assert_allclose(shares, values[0] / 3, rtol=0.03)
