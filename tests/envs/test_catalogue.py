"""The published worlds against their definitions and linear programs, and the manual's tables."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

import jaxrl_sel as js
from jaxrl_sel.commands.catalogue import Catalogue
from tests import reference_worlds
from tests.support import dense

PAGE = (Path(__file__).parents[2] / "docs" / "catalogue.md").read_text(encoding="utf-8")
GAINS = {
    "three_state()": 2 / 3,
    "three_state(0)": 2 / 3,
    "jump_river_swim()": 0.209603,
    "six_arms()": 6000,
    "access_control()": 2.743218,
    "access_control(accept_first=True)": 2.747642,
    "two_loops()": 0.4,
    "forest()": 3.24,
    "forest(10)": 1.549682,
    "forest(20)": 0.540341,
    "deep_sea(10)": 0.99 / 10,
    "deep_sea(3, seed=5)": 0.99 / 3,
    "deep_sea(10, windy=True)": 0.038091,
    "nasty()": 0.791205,
    "published_river('osband')": 0.428622,
    "published_river('ucrl3_drawn')": 0.428622,
    "published_river('ucrl3_drawn', 25)": 0.428571,
    "published_river('ucrl3')": 0.875003,
    "published_river('c_ucrl')": 0.875,
    "published_river('statisticalrl_25')": 0.86625,
    "published_river('c_ucrl_ergodic')": 0.875,
    "published_river('c_ucrl_ergodic', 50)": 0.875,
    "river_swim(25, forward=0.35, first_forward=0.6, drift_up=0.1)": 0.857143,
    "published_river('boone', 3)": 0.818462,
    "published_river('boone')": 0.814371,
    "published_river('lyu')": 0.466674,
}
DIAMETERS = {
    "three_state()": 200,
    "jump_river_swim()": 22.79,
    "six_arms()": 101,
    "published_river('ucrl3_drawn')": 14.72,  # these two are printed in the UCRL3 paper
    "published_river('ucrl3_drawn', 12)": 34.72,
}


def world(call):
    return eval(call, dict(vars(js.envs)))


def programmed_gain(env):
    """The most reward that stationary frequencies of the pairs earn.

    The solver drops probabilities below 1e-9, after which the S equations of balance contradict
    each other. One of them is redundant, so the total of the frequencies takes its place.
    """
    balance = (np.eye(env.n_states)[:, None] - dense(env)).reshape(-1, env.n_states).T
    balance[0], totals = 1, np.eye(env.n_states)[0]
    tight = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
    return -linprog(-env.rewards.ravel(), A_eq=balance, b_eq=totals, options=tight).fun


@pytest.mark.parametrize("call", GAINS)
def test_a_gain_is_the_known_one_and_that_of_a_linear_program(call):
    env = world(call)
    assert env.gain == pytest.approx(GAINS[call], abs=5e-7)
    assert env.gain == pytest.approx(programmed_gain(env), rel=1e-7)
    np.testing.assert_allclose(env.probabilities.sum(-1), 1, rtol=1e-14)


@pytest.mark.parametrize("call", DIAMETERS)
def test_a_diameter_is_the_known_one_and_that_of_a_linear_program(call):
    env = world(call)
    assert js.diameter(env) == pytest.approx(DIAMETERS[call], abs=0.005)
    assert js.diameter(env) == pytest.approx(reference_worlds.diameter(dense(env)))


def test_three_states_have_a_small_span_even_if_one_cannot_be_reached():
    assert js.envs.three_state().span == pytest.approx(1.005, abs=5e-4)
    hidden, shown = (js.envs.three_state(0, show_unreachable=x) for x in (False, True))
    assert np.ptp(js.solve(shown).bias) == pytest.approx(1)
    assert hidden.spec.reachable.tolist() == [True, False, True]
    assert shown.spec.reachable is None


@pytest.mark.parametrize("printed", [[-4.28, -2.24, 0.4], [-9.62, -7.58, -4.96, -2.27, 0.45]])
def test_boones_river_has_the_printed_bias(printed):
    env = js.envs.published_river("boone", len(printed))
    errors = js.solve(env).bias - printed  # a bias is defined up to a constant
    np.testing.assert_allclose(errors, errors.mean(), rtol=0, atol=0.01)
    assert env.noise == "bernoulli"
    assert js.envs.published_river("boone", noise="none").noise == "none"


def test_c_ucrls_ergodic_river_by_hand():
    floating = [[0.9, 0.1, 0, 0], [0.9, 0, 0.1, 0], [0, 0.9, 0, 0.1], [0, 0, 1, 0]]
    swimming = reference_worlds.river(4, forward=0.4).transitions[:, 1]
    env = js.envs.published_river("c_ucrl_ergodic", 4)
    np.testing.assert_allclose(dense(env), np.stack([floating, swimming], 1))
    assert env.describe()["drift_up"] == 0.1
    assert "drift_up" not in js.envs.river_swim().describe()  # as in stored results


def test_the_two_drifts_add():
    env = js.envs.river_swim(3, drift=0.8, drift_up=0.2)
    np.testing.assert_allclose(dense(env)[:, 0], [[0.4, 0.6, 0], [0, 0.4, 0.6], [0, 0.2, 0.8]])


def test_the_loops_by_hand():
    three = [[[0, 0.1, 0.9]] * 2, [[1, 0, 0]] * 2, [[0.9, 0.1, 0], [0, 0, 1]]]
    np.testing.assert_allclose(dense(js.envs.three_state(0.1)), three)
    for env, worse in (js.envs.two_loops(), 0.2), (js.envs.nasty(), 0.751245):
        other = [1 - js.solve(env).policy[0]]
        gain = reference_worlds.gain(dense(env)[:, other], env.rewards[:, other])
        assert gain == pytest.approx(worse, abs=5e-7)
        np.testing.assert_array_equal(dense(env)[1:, 0], dense(env)[1:, 1])
    np.testing.assert_allclose(js.envs.two_loops().start, 1 / 9)


def test_six_arms_in_plain_loops():
    transitions, rewards, _ = reference_worlds.empty(7, 6)
    arms = [(1, 50), (0.15, 133), (0.1, 300), (0.05, 800), (0.03, 1660), (0.01, 6000)]
    for room, (chance, reward) in enumerate(arms, 1):
        transitions[0, room - 1, [room, 0]] = chance, 1 - chance
        for action in range(6):
            stays = action != 4 if room == 1 else action == room - 1
            transitions[room, action, room if stays else 0] = 1
            rewards[room, action] = reward if stays else 0
    np.testing.assert_allclose(dense(js.envs.six_arms()), transitions)
    np.testing.assert_array_equal(js.envs.six_arms().rewards, rewards)


@pytest.mark.parametrize("windy", [False, True])
def test_deep_sea_in_plain_loops(windy):
    size, env = 5, js.envs.deep_sea(5, seed=3, windy=windy)
    cells = [(row, column) for row in range(size) for column in range(row + 1)]
    coins, failure = np.random.RandomState(3).binomial(1, 0.5, [size, size]), windy / size
    transitions, rewards, _ = reference_worlds.empty(len(cells), 2)
    for state, (row, column) in enumerate(cells):
        right = coins[row, column]
        rewards[state, right] = (column == size - 1) - 0.01 / size
        moves = [(right, 1, 1 - failure), (right, 0, failure), (1 - right, -1, 1)]
        for action, step, chance in moves:
            cell = (row + 1, max(column + step, 0)) if row < size - 1 else (0, 0)
            transitions[state, action, cells.index(cell)] += chance
    np.testing.assert_allclose(dense(env), transitions)
    np.testing.assert_allclose(env.rewards, rewards)
    assert env.branching == 1 + windy


def test_one_server_by_hand():
    env = js.envs.access_control(1, release=0.3)
    free = dense(env).reshape(2, 4, 2, 2, 4)[..., 1, :]  # [free, priority, action, next priority]
    np.testing.assert_allclose(free[:, 2, :, 3], np.array([[0.3, 0], [1, 0]]) / 4)
    np.testing.assert_allclose(env.rewards[:, 1], [0.3, 0.6, 1.2, 2.4, 1, 2, 4, 8])
    np.testing.assert_array_equal(env.start, [0] * 4 + [0.25] * 4)


def test_a_forest_by_hand():
    env = js.envs.forest(3, fire=0.2, wait_reward=5, cut_reward=3)
    np.testing.assert_allclose(dense(env)[:, 0], [[0.2, 0.8, 0], [0.2, 0, 0.8], [0.2, 0, 0.8]])
    np.testing.assert_allclose(dense(env)[:, 1], [[1, 0, 0]] * 3)
    assert env.rewards.tolist() == [[0, 0], [0, 1], [5, 3]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("published_river('osbnd')", "did you mean 'osband'"),
        ("published_river('lyu', 0)", "n_states is 0"),
        ("river_swim(drift=0.6, drift_up=0.5)", "drift and drift_up add up to 1.1"),
        ("river_swim(drift_up=-0.1)", "drift_up is -0.1"),
        ("jump_river_swim(jump=0.4)", "the most is 0.3"),
        ("jump_river_swim(10**5)", "from 2 to 1,000"),
        ("three_state(2)", "delta is 2"),
        ("nasty(1)", "the most is 0.99"),
        ("deep_sea(10**4)", "from 2 to 200"),
        ("deep_sea(windy='yes')", "true or false"),
        ("access_control(10**4)", "from 1 to 100"),
        ("access_control(release=6)", "release is 6"),
        ("forest(1)", "n_states is 1"),
        ("forest(cut_reward=-1)", "cut_reward is -1"),
        ("six_arms(noise='loud')", "unknown noise"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        world(call)


@pytest.mark.parametrize("name", sorted({call.partition("(")[0] for call in GAINS}))
def test_an_experiment_file_can_name_a_world(name):
    options = {"noise": "bernoulli"} | ({"variant": "lyu"} if name == "published_river" else {})
    env = Catalogue(Path()).problem({"name": name, **options}).env
    assert (env.noise, env.gain) == ("bernoulli", getattr(js.envs, name)(**options).gain)


def rows_under(heading):
    """The cells of each row of a section's table."""
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [row.replace("`", "").split(" | ") for row in re.findall(r"^\| (`.*)", section, re.M)]


def assert_printed(figures, cells):
    for figure, cell in zip(figures, cells, strict=True):
        assert round(float(figure), len(cell.partition(".")[2])) == float(cell)


@pytest.mark.parametrize("row", rows_under("Finite worlds"), ids=lambda row: row[0])
def test_the_manuals_table_of_worlds(row):
    env = world(row[0])
    assert_printed([env.n_states, env.n_actions, env.gain, js.diameter(env), env.span], row[1:6])


@pytest.mark.parametrize("row", rows_under("Published rivers"), ids=lambda row: row[0])
def test_the_manuals_table_of_rivers(row):
    env = world(f"published_river({row[0]})")
    names = "n_states forward first_forward last_back small_reward large_reward"
    assert [env.describe()[name] for name in names.split()] == list(map(float, row[1:7]))
    assert_printed([env.gain, js.diameter(env)], row[7:9])


def test_the_manual_lists_every_world():
    listed = {row[0].partition("(")[0] for row in rows_under("Finite worlds")}
    makers = {"FiniteWorld", "grid_world", "pomdp", "published_river", "read", "stack", "tabular"}
    assert listed == {x for x in js.envs.__all__ if not x.startswith("from_")} - makers
    rivers = {row[0].strip('"') for row in rows_under("Published rivers")}
    assert rivers == set(js.envs.rivers._PUBLISHED)
