from unittest import mock

import jax
import numpy as np
import pytest
from hypothesis import given

import jaxrl_sel as js
from jaxrl_sel.envs.alias import alias_table
from tests import reference_worlds
from tests.support import dense, generators, needs_shared, random_rows, shared_world

STAY = np.eye(2)[:, None]
FACTORIES = {
    "river-6": js.envs.river_swim(6),
    "river-25": js.envs.river_swim(25),
    "two-rooms-5": js.envs.two_rooms(5),
    "four-rooms-7": js.envs.four_rooms(7),
    "four-rooms-7-teleport": js.envs.four_rooms(7, goal="teleport"),
    "four-rooms-15-teleport": js.envs.four_rooms(15, goal="teleport"),
}


def assert_has_tables(env, tables):
    np.testing.assert_allclose(dense(env), tables.transitions, atol=1e-12)
    np.testing.assert_array_equal(env.rewards, tables.rewards)
    np.testing.assert_array_equal(env.start, tables.start)


@given(generators)
def test_an_alias_table_holds_each_outcomes_mass(rng):
    k = rng.integers(1, 20)
    probabilities = -np.sort(-random_rows(rng, (5,), k, k))
    table = alias_table(np.tile(np.arange(k), (5, 1)), probabilities)
    for row, slots in zip(probabilities, table, strict=True):
        first = slots[:, 0] / 2**32
        mass = np.bincount(slots[:, 1], first, k) + np.bincount(slots[:, 2], 1 - first, k)
        np.testing.assert_allclose(mass / len(slots), row, rtol=0, atol=1e-8)
        assert not mass[row == 0].any()


def test_starts_steps_and_rewards_have_their_frequencies():
    rng, n = np.random.default_rng(1), 200_000
    transitions, start = random_rows(rng, (5, 2), 5, 5), np.array([0, 0.3, 0, 0.7, 0])
    env = js.envs.tabular(transitions, np.full((5, 2), 0.3), start, noise="bernoulli")
    keys = jax.random.split(js.key(0), n)
    firsts, _ = jax.vmap(env.init)(keys)
    np.testing.assert_allclose(np.bincount(firsts, minlength=5) / n, start, rtol=0.02)
    next_states, outcome = jax.vmap(lambda key: env.step(np.int32(3), np.int32(1), key))(keys)
    joint = np.bincount(2 * next_states + outcome.reward.astype(int), minlength=10).reshape(5, 2)
    np.testing.assert_allclose(joint / n, np.outer(transitions[3, 1], [0.7, 0.3]), atol=0.004)


@pytest.mark.parametrize("name", FACTORIES)
def test_factories_give_the_tables_of_plain_loops(name):
    assert_has_tables(FACTORIES[name], reference_worlds.WORLDS[name])


@needs_shared
@pytest.mark.parametrize("name", FACTORIES)
def test_factories_give_the_reference_tables(name):
    env, (expected, _) = FACTORIES[name], shared_world(name)
    np.testing.assert_allclose(dense(env), dense(expected), atol=1e-12)
    np.testing.assert_array_equal(env.rewards, expected.rewards)
    np.testing.assert_array_equal(env.start, expected.start)


def test_a_river_by_hand():
    env = js.envs.river_swim(3, forward=0.3, back=0.1, first_forward=0.4, last_back=0.7, drift=0.2)
    swim = [[0.6, 0.4, 0], [0.1, 0.6, 0.3], [0, 0.7, 0.3]]
    drift = [[0.9, 0.1, 0], [0.8, 0.1, 0.1], [0, 0.8, 0.2]]
    np.testing.assert_allclose(dense(env), np.stack([drift, swim], 1))
    floating = dense(js.envs.ergodic_river_swim(6))[:, 0]
    assert np.linalg.matrix_power(floating, 6).all()


def test_a_grid_by_hand_leaves_out_cells_that_cannot_be_reached():
    env = js.envs.grid_world("S.G#.", goal="teleport")
    np.testing.assert_allclose(
        dense(env)[1], [[0.05, 0.9, 0.05]] * 2 + [[0.8, 0.2, 0], [0, 0.2, 0.8]]
    )
    np.testing.assert_allclose(dense(env)[2], [[1, 0, 0]] * 4)
    assert env.gain == pytest.approx(1 / (1 + 2 / 0.8))


def test_a_teleport_picks_among_several_starts():
    env = js.envs.grid_world("SSSSS\n....G", goal="teleport")
    np.testing.assert_allclose(dense(env)[-1, 0], [0.2] * 5 + [0] * 5)


def test_a_map_reads_the_same_however_it_is_typed():
    typed = js.envs.grid_world("\r\n    S.#  \r\n\t..G\r\n\r\n")
    np.testing.assert_array_equal(dense(typed), dense(js.envs.grid_world("S.#\n..G")))


def test_a_garnet_is_named_by_its_seed():
    first, again, other = (js.envs.garnet(30, 2, 3, seed) for seed in (1, 1, 2))
    assert first.gain == again.gain != other.gain
    assert ((dense(first) > 0).sum(-1) == 3).all()
    assert np.isfinite(js.diameter(js.envs.garnet(30, 1, 1)))


def test_a_world_copies_the_tables_that_it_is_given():
    rewards = np.array([[0.5], [0.5]])
    env = js.envs.tabular(STAY, rewards)
    rewards[:] = 0
    assert env.rewards.min() == 0.5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: js.envs.tabular(STAY * 0.9, [[0], [0]]), r"P\[0, 0\] sums to 0.9"),
        (lambda: js.envs.tabular(STAY * np.nan, [[0], [0]]), r"P\[0, 0, 0\] is nan"),
        (lambda: js.envs.tabular(np.eye(2)[None], [[0], [0]]), r"must be \[S, A, S\]"),
        (lambda: js.envs.tabular([[[1], [1, 0]]], [[0]]), "rows of equal length"),
        (lambda: js.envs.tabular(STAY, [[0, 0]]), r"must be .*\(2, 1\)"),
        (lambda: js.envs.tabular(STAY, [[0], [2]], reward_range=(0, 1)), r"R\[1, 0\] is 2"),
        (lambda: js.envs.tabular(STAY, [[0], [0]], start=2), "start is 2"),
        (lambda: js.envs.tabular(STAY, [[0], [0]], start=[1, 1]), "start sums to 2"),
        (lambda: js.envs.tabular(STAY, [[0], [0]], noise="bernouli"), "mean 'bernoulli'"),
        (lambda: js.envs.river_swim(forward=0.7, back=0.4), "add up to 1.1"),
        (lambda: js.envs.river_swim(10**9), "from 2 to 1,000,000"),
        (lambda: js.envs.garnet(10**5, 100, 100), "the limit is"),
        (lambda: js.envs.grid_world("S.\n..G"), "line 2 of the map has 3 cells"),
        (lambda: js.envs.grid_world("SxG"), "has 'x'"),
        (lambda: js.envs.grid_world("S.."), "no goal"),
        (lambda: js.envs.grid_world("S#G"), "goal in row 1, column 3 cannot be reached"),
        (lambda: js.envs.stack([js.envs.river_swim(3), js.envs.river_swim(4)]), "share"),
    ],
)
def test_bad_worlds_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(("name", "gain"), [("ladder", 0.8), ("needle", 1)])
def test_the_traps_have_the_tables_of_plain_loops(name, gain):
    env = getattr(js.envs, name)()
    assert_has_tables(env, reference_worlds.WORLDS[name])
    assert env.gain == pytest.approx(gain)
    assert js.equivalence.of(env).n_classes == 4


@needs_shared
@pytest.mark.parametrize("name", ["ladder", "needle"])
def test_the_traps_are_the_reference_worlds(name):
    env, (expected, facts) = getattr(js.envs, name)(), shared_world(name)
    np.testing.assert_allclose(dense(env), dense(expected), atol=1e-12)
    np.testing.assert_array_equal(env.rewards, expected.rewards)
    assert js.equivalence.of(env).n_classes == facts["n_classes"]


def test_wall_states_cannot_be_reached_and_leave_the_gain_alone():
    plain, walled = js.envs.two_rooms(5), js.envs.two_rooms(5, wall_states=True)
    floor = walled.cells[walled.cells >= 0]
    assert (plain.n_states, walled.n_states) == (21, 25)
    np.testing.assert_array_equal(dense(walled)[floor][..., floor], dense(plain))
    assert walled.gain == pytest.approx(plain.gain)


def test_a_decoy_earns_less_than_the_goal():
    env = js.envs.grid_world("SgG#.", decoy=0.3)
    assert env.rewards[:, 0].tolist() == [0, 0.3, 1]
    assert env.cells.tolist() == [[0, 1, 2, -1, -1]]


def test_a_grid_shows_its_map_in_a_notebook_and_an_agent_its_settings():
    js.envs.grid_world("S#g\n..G")._repr_pretty_(printer := mock.Mock(), cycle=False)
    assert printer.text.call_args.args == ("\nS # g\n. . G",)
    assert repr(js.agents.psrl()) == "<PSRL: prior=1.0, known_rewards=False>"


def test_a_world_cannot_be_built_from_traced_numbers():
    with pytest.raises(TypeError, match=r"forward cannot be traced.*js\.envs\.stack"):
        jax.jit(lambda forward: js.envs.river_swim(forward=forward).gain)(0.3)
