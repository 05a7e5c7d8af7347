import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.ops.vectorised import vectorised
from jaxrl_sel.planning import evi, value_iteration
from tests.support import dense

ENV = js.envs.garnet(6, 3, 3, seed=1)
P, R = dense(ENV), np.asarray(ENV.rewards)


def solved(rewards, transitions=P, **options):
    return evi(lambda u: rewards + transitions @ u, jnp.zeros(len(rewards)), 1e-6, **options)


def occupancy(transitions, policy):
    """[S, A] the long-run share of each pair, from the balance equations in float64."""
    states = np.arange(len(policy))
    balance = np.vstack([transitions[states, policy].T - np.eye(len(states)), np.ones(len(states))])
    table = np.zeros(transitions.shape[:2])
    table[states, policy] = np.linalg.lstsq(balance, np.eye(len(balance))[-1])[0]
    return table


@pytest.mark.parametrize(
    ("env", "batched"),
    [(ENV, False), (ENV, True), (js.envs.garnet(7, 1, 1), False), (js.envs.river_swim(25), False)],
    ids=["garnet", "batched", "periodic", "slow to mix"],
)
def test_the_gradient_of_the_gain_in_the_rewards_is_the_occupancy_measure(env, batched):
    gradient = jax.grad(jax.jit(lambda rewards: solved(rewards, dense(env)).gain))
    with vectorised(batched):
        found = jax.jit(jax.vmap(gradient))(np.stack([env.rewards, 3 * env.rewards]))
    expected = occupancy(dense(env), js.solve(env).policy)
    np.testing.assert_allclose(found, [expected] * 2, atol=2e-5)


def test_both_modes_give_the_finite_differences_of_the_exact_solution():
    rng = np.random.default_rng(0)
    towards, raised = rng.dirichlet(np.ones(6), (6, 3)) - P, rng.normal(size=R.shape)

    def exact(x):
        transitions, rewards = P + x * towards, R + x * raised
        best = js.solve(js.envs.tabular(transitions, rewards))
        return best.gain, best.bias, np.ptp(best.bias), rewards + transitions @ best.bias

    def ours(x):
        solution = solved(R + x * raised, P + x * towards)
        return solution.gain, solution.bias, solution.span, solution.values

    for mode in (jax.jacfwd, jax.jacrev):
        found = jax.jit(mode(ours))(0.1)
        for slope, above, below in zip(found, exact(0.1001), exact(0.0999), strict=True):
            np.testing.assert_allclose(slope, (above - below) / 2e-4, atol=2e-4)
    curvature = (exact(0.101)[0] - 2 * exact(0.1)[0] + exact(0.099)[0]) / 1e-6
    assert jax.jit(jax.hessian(lambda x: ours(x)[0]))(0.1) == pytest.approx(curvature, rel=0.01)


def test_the_optimistic_gain_is_differentiable_in_delta_and_the_rewards():
    counts, available = np.rint(3000 * P), np.arange(18).reshape(6, 3) % 4 > 0
    counts[~available] = 0
    estimate = js.confidence.Estimate.of(js.Counts.from_dense(counts, counts.sum(-1) * R), 10**5)

    @jax.jit
    @jax.value_and_grad
    def gain(x):
        scaled = dataclasses.replace(estimate, rewards=x[0] * estimate.rewards)
        backup = js.confidence.laplace(scaled, jnp.exp(x[1])).backup
        return evi(lambda u: jnp.where(available, backup(u), -np.inf), np.zeros(6), 0).gain

    at, steps = np.array([0.7, -5.0]), np.diag([0.003, 0.3])
    slopes = [(gain(at + h)[0] - gain(at - h)[0]) / (2 * h.sum()) for h in steps]
    assert min(map(abs, slopes)) > 1e-5
    np.testing.assert_allclose(gain(at)[1], slopes, rtol=0.03)


def test_unavailable_actions_and_padding_get_no_gradient():
    best = js.solve(ENV).policy
    barred = np.zeros((7, 3))
    barred[np.arange(6), best] = barred[6] = -np.inf  # the last state is padding
    padded = np.pad(P, ((0, 1), (0, 0), (0, 1)))

    def gain(rewards):
        return evi(lambda u: rewards + barred + padded @ u, np.zeros(7), 1e-6, n_states=6).gain

    value, gradient = jax.jit(jax.value_and_grad(gain))(np.pad(R, ((0, 1), (0, 0))))
    second = js.solve(js.envs.tabular(P, R + np.maximum(barred[:6], -100)))
    assert value == pytest.approx(second.gain, abs=1e-5)
    np.testing.assert_allclose(gradient, [*occupancy(P, second.policy), [0] * 3], atol=1e-5)


def test_a_derivative_that_does_not_exist_is_nan():
    assert np.isnan(jax.jit(jax.grad(lambda r: solved(r, max_sweeps=2).gain))(R)).any()
    apart = jax.jacfwd(lambda r: solved(r, np.eye(2)[:, None]).bias)  # two absorbing states
    assert np.isnan(jax.jit(apart)(np.ones((2, 1)))).all()


def test_without_derivatives_the_program_is_that_of_plain_value_iteration():
    def lowered(solve):
        def run(rewards):
            return solve(lambda u: rewards + u[::-1, None], jnp.zeros(6), 1e-4)

        return jax.jit(run).lower(R).as_text()

    assert lowered(evi) == lowered(value_iteration.evi)


@pytest.mark.parametrize("mode", [jax.grad, jax.jacfwd])
@pytest.mark.parametrize("moved", range(3))
def test_counts_refuse_a_derivative(mode, moved):
    def total(x):
        tables = [np.rint(100 * P), 10 * R, 5 * R]
        tables[moved] = x * tables[moved]
        return js.confidence.Estimate.of(js.Counts.from_dense(*tables), 1).rewards.sum()

    for function in (total, jax.jit(total)):
        with pytest.raises(TypeError, match="from_dense cannot be differentiated"):
            mode(function)(1.0)
