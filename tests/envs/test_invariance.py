"""A world's results do not depend on its units, its states' numbers, or parts that are not used."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxrl_sel as js
from jaxrl_sel.sweeping.facts import facts_of, measurements
from tests.support import dense, generators

CURVES = ("reward", "regret", "realised_regret", "gap_regret")
S, T = 4, 300
FOLLOW = js.agents.optimal(js.envs.river_swim(S))
few = settings(max_examples=10)


def random_mdp(rng):
    """P, R and a policy. Each pair has two next states, and a ring joins them all."""
    P, states = np.zeros((S, 2, S)), np.arange(S)
    for action in range(2):
        P[states, action, (states + 1) % S] = probability = rng.uniform(0.1, 0.9, S)
        P[states, action, (states + rng.integers(2, S + 1, S)) % S] = 1 - probability
    return P, rng.uniform(2, 3, (S, 2)), rng.integers(2, size=S)


def curves(env, policy):
    """[4, N] those of the fixed `policy`, with the same draws in every world."""
    run = js.simulate(env, dataclasses.replace(FOLLOW, policy=np.int32(policy)), js.key(0), T)
    return np.array([getattr(run, name) for name in CURVES], float)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=3e-7, atol=1e-6)


@given(generators)
@few
def test_units(rng):
    P, R, policy = random_mdp(rng)
    scale, shift = 10 ** rng.uniform(-9, 9), rng.choice([-1, 1]) * 10 ** rng.uniform(1, 6)
    plain, other = js.envs.tabular(P, R), js.envs.tabular(P, scale * (R + shift))
    np.testing.assert_allclose(other.unit_rewards, plain.unit_rewards, atol=1e-9)
    assert other.gain / scale == pytest.approx(plain.gain + shift, rel=1e-14, abs=1e-13)
    ours, theirs = curves(other, policy) / scale, curves(plain, policy)
    assert_close(ours[0, -1], theirs[0, -1] + shift * T)
    assert_close(ours[1:], theirs[1:])


@given(generators)
@few
def test_relabelling_states(rng):
    (P, R, policy), old = random_mdp(rng), rng.permutation(S)
    plain, other = js.envs.tabular(P, R), js.envs.tabular(P[old][..., old], R[old], old.argmin())
    assert (other.gain, other.span) == pytest.approx((plain.gain, plain.span), rel=1e-12)
    assert_close(curves(other, policy[old]), curves(plain, policy))


@given(generators)
@few
def test_adding_an_unreachable_state(rng):
    (P, R, policy), position = random_mdp(rng), rng.integers(S + 1)
    more = np.insert(np.insert(P, position, 0, 2), position, 1 / (S + 1), 0)
    plain = js.envs.tabular(P, R)
    other = js.envs.tabular(more, np.insert(R, position, [1e30, -1e30], 0), int(position == 0))
    assert other.spec.reachable.tolist() == [state != position for state in range(S + 1)]
    assert (other.units, other.spec.branching) == (plain.units, 2)
    assert (other.gain, other.span) == (plain.gain, plain.span)
    assert measurements(other, facts_of(other), 9) == measurements(plain, facts_of(plain), 9)
    np.testing.assert_array_equal(
        curves(other, np.insert(policy, position, 0)), curves(plain, policy)
    )


@given(generators)
@few
@pytest.mark.filterwarnings("ignore:.* has a huge penalty")
def test_adding_a_dominated_action(rng):
    P, R, policy = random_mdp(rng)
    penalties = -(10 ** rng.uniform(10, 15, S))
    other = js.envs.tabular(P[:, [0, 1, 0]], np.column_stack([R, penalties]))
    assert_close(curves(other, policy), curves(js.envs.tabular(P, R), policy))


@pytest.mark.parametrize(
    ("rewards", "noise", "ends"),
    [
        ([0.25, 0.5], "none", [0, 1]),
        ([0.1, 0.35], "none", [0, 1]),
        ([0, 0.01], "none", [0, 0.01]),
        ([0, 0.01], "bernoulli", [0, 1]),
        ([1000, 1001], "bernoulli", [1000, 1001]),
        ([-200, -10], "none", [-200, -10]),
        ([0.3, 0.1 + 0.2], "none", [0, 1]),
        ([5, 5], "none", [0, 5]),
        ([-5, -5], "none", [-5, 1]),
    ],
)
def test_the_default_range(rewards, noise, ends):
    assert js.envs.tabular([[[1], [1]]], [rewards], noise=noise).units.ends == ends


def test_every_factory_has_that_default():
    river = js.envs.river_swim(small_reward=0.001, large_reward=0.01)
    assert river.units.ends == [0, 0.01]
    np.testing.assert_allclose(river.unit_rewards[[0, -1], [0, 1]], [0.1, 1])


def test_unreachable_states_and_observations_are_shown_only_on_request(tmp_path):
    P, R, Z = np.eye(3)[[1, 0, 0], None], [0, 1, 0], np.eye(3)[[2, 0, 1]]
    (path := tmp_path / "a.pomdp").write_text(
        "states: 2\nactions: 1\nobservations: 3\nT: 0 uniform\nO: 0 : * : 1 1"
    )
    for make, arguments, expected in (
        (js.envs.tabular, (P, R), [True, True, False]),
        (js.envs.pomdp, (P, R, Z), [True, False, True]),
        (js.envs.read, (path,), [False, True, False]),
    ):
        assert make(*arguments).spec.reachable.tolist() == expected
        assert make(*arguments, show_unreachable=True).spec.reachable is None
    assert not js.envs.garnet(50, 1, 1, communicating=False).spec.reachable.all()
    assert js.envs.two_rooms(5, wall_states=True).spec.reachable is None
    assert js.envs.river_swim().spec.reachable is None


def test_results_record_whether_a_state_can_be_left_for_ever():
    P = np.eye(3)[[1, 0, 0], None]
    found = [facts_of(js.envs.tabular(P, [0, 1, 0], start))["transient"] for start in (0, 2)]
    assert found == [False, True]


@pytest.mark.filterwarnings("ignore:.* has a huge penalty")
def test_each_world_of_a_stack_runs_as_it_does_alone():
    rng = np.random.default_rng(0)
    P, R = random_mdp(rng)[0], rng.random((S, 2, S))
    closed = np.broadcast_to([0.2, 0.3, 0.5, 0], P.shape)
    worlds = [js.envs.tabular(P, R.round(1)), js.envs.tabular(closed, np.where(R < 0.2, -1e20, R))]

    def totals(env):
        run = js.simulate(env, js.agents.uniform(), js.key(0), T, checkpoints=1)
        return [getattr(run, name)[-1] for name in CURVES]

    stacked = js.envs.stack(worlds)
    assert stacked.spec.reachable.tolist() == [[True] * 4, [True] * 3 + [False]]
    assert_close(np.transpose(jax.vmap(totals)(stacked)), [totals(env) for env in worlds])


def test_a_stack_keeps_its_crowded_states_or_is_refused():
    river = js.envs.river_swim(16)

    def restarting(state):
        P = dense(river)
        P[state, 1] = 1 / 16
        return js.envs.tabular(P, river.rewards)

    crowding = js.envs.stack([restarting(3), restarting(7)]).crowding
    assert (crowding.states.tolist(), crowding.others) == ([[3], [7]], 3)
    with pytest.raises(ValueError, match=r"share their crowded states.*world 1 has none"):
        js.envs.stack([restarting(3), river])


def test_an_agent_whose_run_depends_on_the_branching_refuses_a_stack_that_widens_it():
    stacked = js.envs.stack([js.envs.river_swim(16), js.envs.garnet(16, 2, 5)])
    with pytest.raises(ValueError, match=r"share their spec\.branching"):
        jax.vmap(lambda env: js.simulate(env, js.agents.c_ucrl2(), js.key(0), 10))(stacked)


def test_gaps_too_large_to_add_up_are_refused():
    with pytest.raises(ValueError, match=r"costs \S+e\+7\d in the long run"):
        js.envs.river_swim(70, forward=0.05, back=0.6, last_back=0, small_reward=0.5)


def test_options_that_would_go_unused_are_refused():
    with pytest.raises(ValueError, match="the map has no decoy"):
        js.envs.grid_world("S.G", decoy=0.2)
    with pytest.raises(ValueError, match="branching would go unused"):
        js.envs.from_function(lambda key: (0, 0), lambda *_: (0, 0, 0.0), 1, branching=2)
    with pytest.raises(ValueError, match="branching would go unused"):
        js.by_hand(js.agents.uniform(), None, 2, branching=2, observation=0.0)
