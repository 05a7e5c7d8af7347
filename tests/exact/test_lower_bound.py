import itertools
import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

import jaxrl_sel as js
from jaxrl_sel.exact import lower_bound as module
from jaxrl_sel.exact.lower_bound import lower_bound
from tests import reference_worlds
from tests.support import random_rows


def bandit(means, noise="bernoulli"):
    return js.envs.tabular(np.ones((1, len(means), 1)), [means], noise=noise)


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


@pytest.mark.parametrize(
    ("variant", "noise", "expected"),
    [
        ({}, "bernoulli", 25.610),
        ({}, "none", 25.176),
        ({"forward": 0.4, "small_reward": 0.005}, "bernoulli", 39.585),
        ({"forward": 0.4, "small_reward": 0.005}, "none", 39.060),
    ],
)
def test_the_rivers_have_their_known_constants(variant, noise, expected):
    constant = lower_bound(js.envs.river_swim(6, noise=noise, **variant))
    assert type(constant) is float
    assert constant == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("means", [[0.5, 0.4], [0.9, 0, 0.9, 0.3], [1, 0.5], [0.3, 0.3]])
def test_a_bandit_has_the_bound_of_lai_and_robbins(means):
    best = max(means)
    expected = sum((best - mean) / kl(mean, best) for mean in means if mean < best)
    assert lower_bound(bandit(means)) == pytest.approx(expected, rel=1e-7)
    assert lower_bound(bandit(means, "none")) == 0


@pytest.mark.parametrize("scales", [[2, 2, 2, 2], [1, 0.1, 0, 30]])
def test_a_gaussian_bandit_has_its_closed_form(scales):
    means = np.array([7, 5, -3, 6.5])  # the best is the top of the range, which is no limit here
    env = js.envs.tabular(np.ones((1, 4, 1)), [means], noise="gaussian", noise_scale=[scales])
    expected = sum(2 * np.square(scales[1:]) / (7 - means[1:]))
    assert lower_bound(env) == pytest.approx(expected, rel=1e-6)


def test_gaussian_noise_shares_the_gap_with_the_transitions():
    """Waiting in state 0 of a ring has the gap 0.2, and a move to state 1 is worth 0.3."""
    tables = np.eye(2)[[[1, 0], [0, 0]]], [[0.1, 0.2], [0.7, 0.7]]
    rise = np.linspace(0, 0.2, 10**4)
    cost = (rise**2 / (2 * 0.15**2) - np.log(1 - (0.2 - rise) / 0.3)).min()
    env = js.envs.tabular(*tables, noise="gaussian", noise_scale=0.15)
    assert lower_bound(env) == pytest.approx(0.2 / cost, rel=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"noise": "bernoulli"}, {"noise": "gaussian", "noise_scale": 0.3}]
)
def test_an_unavailable_pair_counts_for_nothing(options):
    transitions, rewards, _ = reference_worlds.river(6)
    plain = js.envs.tabular(transitions, rewards, **options)
    # Each state gets a third action, at another place in each, and a state 0 is never reached.
    available = np.arange(3) != np.arange(7)[:, None] % 3
    P, R = np.tile(np.eye(7)[0], (7, 3, 1)), np.zeros((7, 3))
    P[1:][available[1:]] = np.pad(transitions.reshape(12, 6), [(0, 0), (1, 0)])
    P[1:][~available[1:]], R[1:][available[1:]] = np.eye(7)[6], rewards.ravel()
    masked = js.envs.tabular(P, R, 1, available=available, **options)
    assert lower_bound(masked) == pytest.approx(lower_bound(plain), rel=1e-7)


def test_a_tiny_gap_is_accurate_and_rounding_is_no_gap():
    assert lower_bound(bandit([0.5, 0.5 - 1e-8])) == pytest.approx(1 / 2e-8, rel=1e-5)
    assert lower_bound(bandit([0.3, 0.1 + 0.2])) == 0
    coins = np.array([[[0.5, 0.5], [0.5 + 1e-8, 0.5 - 1e-8]]] * 2)  # state 1 pays
    assert lower_bound(js.envs.tabular(coins, [0, 1])) == pytest.approx(2 / 2e-8, rel=1e-5)


def test_a_pair_that_can_at_best_tie_costs_nothing():
    """On a ring, waiting in state 0 wins if it may move to state 1, and earns more than moving."""
    ring = np.eye(2)[[[1, 0], [0, 0]]]
    assert lower_bound(js.envs.tabular(ring, [[0.1, 0.1], [0.7, 0.7]])) == 0
    # Earning 0.2, its gap is 0.2, and the bias of 0.3 must be reached with probability 2/3.
    env = js.envs.tabular(ring, [[0.1, 0.2], [0.7, 0.7]])
    assert lower_bound(env) == pytest.approx(0.2 / math.log(3), rel=1e-6)


def by_enumeration(transitions, rewards):
    """The gain and the bias of the best policy. Every policy must have one recurrent class."""
    states = np.arange(len(rewards))

    def evaluate(policy):
        system = np.eye(len(states)) - transitions[states, policy]
        system[:, 0] = 1
        return tuple(np.linalg.solve(system, rewards[states, policy]))

    gain, *bias = max(map(evaluate, itertools.product(*[range(rewards.shape[1])] * len(states))))
    return gain, np.array([0, *bias])


def least_divergence(reward, row, bias, target, known):
    """C as it is defined, by a general optimiser over the mean reward and the whole row."""
    if (reward if known else 1) + bias.max() <= target:
        return np.inf
    inside = 1e-12, 1 - 1e-12
    solution = minimize(
        lambda x: kl(reward, x[0]) + rel_entr(row, x[1:]).sum(),
        np.append(reward, 0.9 * row + 0.1 / len(row)),
        method="SLSQP",
        bounds=[(reward, reward) if known else inside] + [inside] * len(row),
        constraints=[
            {"type": "eq", "fun": lambda x: x[1:].sum() - 1},
            {"type": "ineq", "fun": lambda x: x[0] + x[1:] @ bias - target},
        ],
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert solution.status in (0, 8), solution.message  # with 8, rounding ended its last search
    return solution.fun


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")
@pytest.mark.parametrize("noise", ["none", "bernoulli"])
@pytest.mark.parametrize("seed", range(3))
def test_a_general_optimiser_agrees(seed, noise):
    rng, ring = np.random.default_rng(seed), np.roll(np.eye(4), 1, 1)[:, None]
    transitions = 0.7 * random_rows(rng, (4, 3), 4, 3) + 0.3 * ring  # ergodic, with zeros
    rewards = rng.uniform(0.1, 0.3, (4, 3)) + np.linspace(0, 0.6, 4)[:, None]
    gain, bias = by_enumeration(transitions, rewards)
    gaps = gain + bias[:, None] - rewards - transitions @ bias
    expected = sum(
        gaps[s, a]
        / least_divergence(rewards[s, a], transitions[s, a], bias, gain + bias[s], noise == "none")
        for s, a in np.argwhere(gaps > 1e-9)
    )
    assert expected > 0
    env = js.envs.tabular(transitions, rewards, noise=noise)
    assert lower_bound(env) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("noise", "expected"), [("bernoulli", 25.610), ("none", 25.176)])
def test_it_is_in_the_users_units_and_ignores_unreachable_states(noise, expected):
    transitions, rewards, _ = reference_worlds.empty(7, 2)
    transitions[1:, :, 1:], rewards[1:], _ = reference_worlds.river(6)
    transitions[0, :, 0], rewards[0] = 1, 1
    tables, options = (transitions, 1000 * rewards - 7, 1, noise), {"reward_range": (-7, 993)}
    assert lower_bound(js.envs.tabular(*tables, **options)) == pytest.approx(1e3 * expected, abs=1)
    with pytest.raises(ValueError, match="keeps visiting every state"):
        lower_bound(js.envs.tabular(*tables, **options, show_unreachable=True))


def test_tied_actions_may_together_visit_every_state():
    """Neither arm of this star is visited by a deterministic policy that visits the other."""
    transitions = np.eye(3)[[[1, 2, 0], [0, 0, 0], [0, 0, 0]]]
    env = js.envs.tabular(transitions, [[0, 0, 0.25], [1, 1, 1], [1, 1, 1]])
    assert lower_bound(env) == pytest.approx(0.25 / math.log(2), rel=1e-6)


HALVES = np.full((2, 1, 2), 0.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (js.envs.three_state, "never leads from state 2 to state 0"),
        (lambda: js.envs.three_state(0), "never leads from state 2 to state 0"),
        (js.envs.two_loops, "never leads from state 0 to state 1"),
        (lambda: js.envs.tabular(np.eye(2)[:, None], [1, 1], [0.5, 0.5]), "never leads"),
        (lambda: js.envs.tabular(HALVES, [0, 1], observations=[0, 0]), "shows observations"),
        (lambda: js.envs.tabular(HALVES, [[[0, 1]]] * 2), "depend on the next state"),
        (lambda: js.envs.stack([js.envs.river_swim(3)] * 2), "one world"),
    ],
)
def test_a_world_without_a_closed_form_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        lower_bound(make())


def test_other_things_and_huge_worlds_are_refused(monkeypatch):
    with pytest.raises(TypeError, match="takes a finite world"):
        lower_bound(js.envs.river_swim)
    monkeypatch.setattr(module, "MAX_TRANSITIONS", 5)
    with pytest.raises(ValueError, match="the limit is 5"):
        lower_bound(js.envs.river_swim(6))
