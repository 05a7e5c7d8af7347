"""Worlds whose actions depend on the state, and the agents in them."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxrl_sel as js
from jaxrl_sel.commands import experiment
from jaxrl_sel.confidence import Estimate, Pooled, Region, laplace
from jaxrl_sel.exact.gain import uniform_gain
from jaxrl_sel.sweeping.fingerprints import of_world
from tests.support import random_rows, small_programs

MASK = np.array([[1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 1, 1]], bool)
P = 0.8 * random_rows(np.random.default_rng(3), (4, 3), 4, 2) + 0.05
R = np.where(MASK, np.random.default_rng(4).random((4, 3)), 50)  # what is forbidden pays best
ENV = js.envs.tabular(P, R, available=MASK)
KEY, r = js.key(0), js.representations
HALVES = r.lookup([0, 0, 1, 1], name="halves")
POLICIES = list(itertools.product(*map(np.flatnonzero, MASK)))


def gain_of(policy):
    """From the stationary distribution of a policy, given as probabilities [S, A]."""
    chain = np.einsum("sa,say->sy", policy, P)
    return np.linalg.matrix_power(chain, 2**12)[0] @ (policy * R).sum(1)


def test_the_solution_is_the_best_of_the_available_policies():
    gains = [gain_of(np.eye(3)[list(policy)]) for policy in POLICIES]
    optimum = js.solve(ENV)
    assert ENV.gain == pytest.approx(max(gains))
    assert tuple(optimum.policy) == POLICIES[np.argmax(gains)]
    gaps = ENV.gain + optimum.bias[:, None] - R - P @ optimum.bias
    np.testing.assert_allclose(optimum.gaps, np.where(MASK, gaps, np.inf), atol=1e-9)
    uniform = gain_of(MASK / MASK.sum(1, keepdims=True))
    assert uniform_gain(ENV.table(), ENV.available) == pytest.approx(uniform)


def test_an_unavailable_action_is_no_shortcut():
    ring = np.eye(5)[(np.arange(5)[:, None] + [-1, 1]) % 5]
    assert js.diameter(js.envs.tabular(ring, np.arange(5))) == 2
    assert js.diameter(js.envs.tabular(ring, np.arange(5), available=[[0, 1]] * 5)) == 4
    stuck = js.envs.tabular(ring, np.arange(5), available=[[0, 1], [1, 0]] + [[1, 1]] * 3)
    assert (stuck.gain, stuck.reachable.tolist()) == (0.5, [1, 1, 0, 0, 0])


ROWS, FULL = ~MASK[..., None].repeat(4, 2), R[..., None].repeat(4, 2)
SPELLINGS = {
    "junk": {"P": np.where(ROWS, np.nan, P), "R": np.where(MASK, R, np.nan), "available": MASK},
    "-inf": {"P": P * ~ROWS, "R": np.where(MASK, R, -np.inf)},
    "-inf by transition": {"P": P, "R": np.where(ROWS, -np.inf, FULL)},
    "masked R": {"P": P, "R": np.ma.array(R, mask=~MASK)},
    "masked P": {"P": list(np.ma.array(P, mask=ROWS)), "R": R},
    "sparse": {"P": sparse.csr_array((P * ~ROWS).reshape(12, 4)), "R": R, "available": MASK * 1},
    "by action": {"P": P.swapaxes(0, 1), "R": R, "available": MASK, "layout": "action_first"},
}


@pytest.mark.parametrize("arguments", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_world(arguments):
    assert of_world(js.envs.tabular(**arguments)) == of_world(ENV)


def test_files_and_stacks_keep_the_mask(tmp_path):
    np.savez(tmp_path / "world.npz", P=P, R=R, available=MASK, noise="gaussian", noise_scale=R)
    world = js.envs.read(tmp_path / "world.npz")
    np.testing.assert_array_equal(world.available, MASK)
    np.testing.assert_array_equal(world.noise_scale[MASK], R[MASK])
    (tmp_path / "run.toml").write_text(
        "horizon = 10\nagents = ['ucrl2']\n[world]\nname = 'tabular'\nP = [[[1], [1], [1]]]\n"
        "R = [[1, 2, -inf]]\navailable = [[true, false, true]]\n"
        "noise = 'gaussian'\nnoise_scale = [[3, 1, 1]]"
    )
    (listed,) = experiment.read(tmp_path / "run.toml")
    assert (listed.plan.env.gain, listed.plan.env.noise_scale.max()) == (1, 3)
    free = js.envs.tabular(P, R, available=np.ones((4, 3)))
    assert free.spec.available is None
    assert of_world(free) == of_world(js.envs.tabular(P, R))
    np.testing.assert_array_equal(js.envs.stack([ENV, free]).available, [MASK, MASK | True])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"available": MASK & [True, False, True]}, "state 2 has no available action"),
        ({"R": [0, -np.inf, 0, 0]}, "state 1 has no available action"),
        ({"available": MASK.T}, "transpose it"),
        ({"available": MASK * 2}, r"available\[0, 0\] is 2"),
        ({"P": P * ~ROWS, "available": None}, r"P\[0, 2\] sums to 0.*available="),
        ({"P": P * [[1], [2], [1]] / [[[1], [2], [1]], *[[[1]] * 3] * 3]}, r"P\[1, 1\] sums to 2"),
        ({"P": np.ma.array(P, mask=P > 0.5)}, "only if they cover all of it"),
        ({"R": np.where(P > 0.5, -np.inf, FULL)}, "only if they cover all of it"),
        ({"observations": [0, 0, 1, 2]}, "observation 0 have different available actions"),
        ({"observations": np.eye(4)}, "must be whole numbers"),
    ],
)
def test_bad_action_sets_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        js.envs.tabular(**{"P": P, "R": R, "available": MASK} | changes)


def test_taxi_has_gymnasiums_mask_on_request():
    gymnasium = pytest.importorskip("gymnasium")
    name = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    taxi, original = js.envs.from_gymnasium(name, action_mask=True), gymnasium.make(name).unwrapped
    np.testing.assert_array_equal(taxi.available, list(map(original.action_mask, taxi.origins)))
    assert taxi.gain == pytest.approx(js.envs.from_gymnasium(name).gain)
    assert taxi.units.ends == [-1, 20]
    with pytest.raises(ValueError, match="has no action_mask"):
        js.envs.from_gymnasium("FrozenLake-v1", action_mask=True)


def test_a_huge_penalty_points_to_the_mask():
    assert js.envs.tabular(P, np.where(MASK, R, -100)).penalty is None
    assert js.envs.tabular(np.eye(4)[[1, 2, 3, 0], None], [0, 0, 0.9999, 1]).penalty is None
    with pytest.raises(UserWarning, match=r"action 2 in state 0 pays -1e\+06.*available="):
        js.simulate(js.envs.tabular(P, np.where(MASK, R, -1e6)), js.agents.ucrl2(), KEY, 10)


def test_union_bounds_and_classes_count_only_the_pairs_that_exist():
    truth, n = js.equivalence.of(ENV), 400
    assert truth.n_classes == 8
    assert (truth.classes[~MASK] == 8).all() and (truth.profiles[~MASK] == -1).all()
    counts = js.Counts.from_dense(n // 4 * ~ROWS, n / 2 * MASK)
    estimate = Estimate.of(dataclasses.replace(counts, available=MASK), 1)
    radius = np.sqrt((1 + 1 / n) * np.log(2 * np.sqrt(n + 1) * 2 * 8 / 0.05) / (2 * n))
    expected = np.where(MASK, 0.5 + radius, -np.inf)
    np.testing.assert_allclose(jax.jit(lambda: laplace(estimate, 0.05).rewards)(), expected, 1e-6)
    pooled = Pooled(laplace, js.equivalence.known_pooling(np.where(MASK, [0, 1, 1], 2)))
    region = Region(pooled, estimate, 0.05, None, None, 0.05)
    assert jax.jit(lambda: region.build().pooled.n_groups)() == 2


AGENTS = {
    "tight_ucrl": js.agents.tight_ucrl(js.equivalence.of(ENV).classes),
    "c_ucrl2": js.agents.c_ucrl2(),
    "psrl": js.agents.after(100, js.agents.psrl()),
    "imed_rl": js.agents.imed_rl(),
    "q_learning": js.agents.q_learning(epsilon=0.05),
    "actor_critic": js.agents.actor_critic(),
    "select": js.agents.select([HALVES, r.identity(4)]),
}


@pytest.mark.parametrize("agent", AGENTS.values(), ids=AGENTS)
@pytest.mark.slow
def test_agents_learn_and_play_only_available_actions(agent):
    steps = jax.device_get(js.trajectory(ENV, agent, KEY, 20_000))
    assert MASK[steps.observation, steps.action].all()
    gaps = js.solve(ENV).gaps
    of_uniform = np.nanmean(np.where(MASK, gaps, np.nan), 1).mean()
    assert gaps[steps.observation, steps.action][10_000:].mean() < of_uniform / 4


def test_uniform_plays_each_available_action_equally():
    steps = jax.device_get(js.trajectory(ENV, js.agents.uniform(), KEY, 20_000))
    visits = np.bincount(3 * steps.observation + steps.action, minlength=12).reshape(4, 3)
    expected = MASK * visits.sum(1, keepdims=True) / MASK.sum(1, keepdims=True)
    assert (abs(visits - expected) <= 4 * np.sqrt(expected)).all()


@js.core.pytree
class Heedless:
    def init(self, spec):
        return None

    def plan(self, state, counts, key, t):
        return None, js.core.Plan(jnp.zeros(4, int), (js.core.StepBudget(10),))


def test_a_users_unavailable_action_is_refused():
    with pytest.raises(ValueError, match="not available in its state"):
        js.simulate(ENV, js.agents.follow(r.identity(4), [1, 0, 1, 1]), KEY, 100)
    with pytest.raises(ValueError, match=r"action 0, which is not available in state [12]"):
        js.check_agent(Heedless(), ENV)


def step(state, action, key):
    following = jax.random.categorical(key, jnp.log(jnp.asarray(P)[state, action]))
    return following, following, jnp.asarray(R)[state, action]


WALK = js.envs.from_function(
    lambda key: (3, 3), step, 3, n_states=4, available=lambda state: jnp.asarray(MASK)[state]
)


def test_a_models_state_offers_the_actions_common_to_its_states():
    problem = js.problem(ENV, [HALVES, r.identity(4), r.window(2, 4)])
    assert problem.markov == (False, True, True)
    assert problem.gain == pytest.approx(ENV.gain)
    fitted = js.agents.select(problem.models).state_map(ENV, None)
    np.testing.assert_array_equal(fitted.available(None)[0, :2], [[0, 1, 0], [0, 1, 0]])
    np.testing.assert_array_equal(fitted.available(None)[1, :4], MASK)
    apart = js.envs.tabular(P, R, available=np.eye(3)[[0, 1, 1, 1]])
    with pytest.raises(ValueError, match=r"'halves' has one state .* no available action in com"):
        js.simulate(apart, js.agents.on(HALVES, js.agents.ucrl2()), KEY, 10)


@pytest.mark.slow
def test_in_a_function_world_those_actions_are_found_as_the_run_goes():
    agent, runs = js.agents.on(HALVES, js.agents.ucrl2()), []
    js.check_env(WALK)
    with small_programs():
        for schedule in ("sequential", "batched"):  # either would refuse an unavailable action
            runs.append(js.simulate(WALK, agent, KEY, 500, schedule=schedule))
    for run in runs:
        np.testing.assert_array_equal(run.final_state.agent.counts.available, [[[0, 1, 0]] * 2])
        np.testing.assert_array_equal(run.reward, runs[0].reward)
    apart = dataclasses.replace(WALK.spec, available=np.eye(3, dtype=bool)[[0, 1, 1, 1]])
    with pytest.raises(ValueError, match="'halves' has one state"):
        js.simulate(dataclasses.replace(WALK, spec=apart), agent, KEY, 500)
