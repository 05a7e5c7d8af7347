"""The solver against rational arithmetic, in worlds of awkward units, rewards and speeds."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import jaxrl_sel as js
from jaxrl_sel.exact import absorbing, gain
from jaxrl_sel.exact.gain import find_trap, solve_table, uniform_gain
from jaxrl_sel.exact.table import Table, reachable
from jaxrl_sel.exact.travel import diameter_of_table

fractions = np.frompyfunc(Fraction, 1, 1)


@pytest.fixture(params=["small", "large"])
def either_method(request, monkeypatch):
    """Small worlds also take the path of large ones: float64 first, then iterative refinement."""
    if request.param == "large":
        monkeypatch.setattr(gain, "_SMALL", 0)
        monkeypatch.setattr(absorbing, "_SMALL", 0)


def table_of(transitions, rewards, start=None):
    transitions, rewards = np.array(transitions, float), np.array(rewards, float)
    start = np.eye(len(rewards))[0] if start is None else np.array(start, float)
    return Table(sparse.csr_array(transitions.reshape(rewards.size, -1)), rewards, start)


def awkward_world(rng, n):
    transitions = np.zeros((n, 2, n))
    for row in transitions.reshape(-1, n):
        targets = rng.permutation(n)[: rng.integers(1, 4)]
        row[targets] = rng.choice([1, 1, 2, 3, 1e-9, 1e-12, 1e-20], len(targets))
        row /= row.sum()
    rewards = rng.integers(0, 64, (n, 2)) / 64
    for _ in range(rng.integers(3)):
        rewards[rng.integers(n), rng.integers(2)] = rng.choice([-1e7, -1e9, -1e30, 1e7, 1e30])
    return transitions, rewards * rng.choice([1, 1e-12, 1e12]) + rng.choice([0, 0, 1000, 1e9])


def generators_of(transitions):
    """[S, A, S] P - I in fractions, with rows that sum to exactly 0."""
    rates, states = fractions(transitions), np.arange(len(transitions))
    rates[states, :, states] -= rates.sum(2)
    return rates


def solved(matrix, right):
    """A solution of a linear system in fractions, with free unknowns at 0; None if it has none."""
    rows, pivots = np.column_stack([matrix, right]), {}
    for column in range(matrix.shape[1]):
        row = next((i for i in np.flatnonzero(rows[:, column]) if i not in pivots), None)
        if row is not None:
            pivots[row], pivot = column, rows[row] / rows[row, column]
            rows -= np.outer(rows[:, column], pivot)
            rows[row] = pivot
    unknowns = fractions(np.zeros(matrix.shape[1]))
    unknowns[list(pivots.values())] = rows[list(pivots), -1]
    return unknowns if (matrix @ unknowns == right).all() else None


def evaluated(rates, rewards):
    """The gains and a bias of a chain, from (P - I) g = 0 and g - (P - I) h = r."""
    eye = fractions(np.eye(len(rates)))
    matrix = np.block([[rates, 0 * eye], [eye, -rates]])
    return np.split(solved(matrix, np.concatenate([0 * rewards, rewards])), 2)


def assert_close(found, exact, rewards):
    """To a millionth of the smallest difference between rewards, or to 12 digits."""
    steps = np.diff(np.unique(rewards))
    atol = 1e-6 * steps.min() if len(steps) else 0
    np.testing.assert_allclose(found, np.array(exact, float), rtol=1e-12, atol=atol)


@pytest.mark.parametrize("seed", range(40))
def test_the_solution_is_that_of_rational_arithmetic(seed, either_method):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 5)
    transitions, rewards = awkward_world(rng, n)
    start = np.eye(n)[rng.integers(n, size=2)].mean(0)
    rates, exact_rewards, states = generators_of(transitions), fractions(rewards), np.arange(n)
    every = {
        policy: evaluated(rates[states, policy], exact_rewards[states, policy])
        for policy in itertools.product(range(2), repeat=n)
    }
    best = np.max([gains for gains, _ in every.values()], 0)
    table = table_of(transitions, rewards, start)
    optimum, reached = solve_table(table), reachable(table.transitions, start)
    gains, bias = every[tuple(optimum.policy)]
    assert_close(optimum.gain, fractions(start) @ best, rewards)
    assert_close(optimum.gains, best, rewards)
    assert_close(gains.astype(float), best, rewards)
    policy_gaps = optimum.gaps[states, optimum.policy]
    assert_close(policy_gaps, fractions(start) @ best - best, rewards)
    if len(set(best[reached])) == 1:
        assert not policy_gaps[reached].any() and optimum.gaps[reached].min() == 0
    if np.linalg.matrix_power(transitions[states, optimum.policy] > 0, n).all(0).any():
        # One closed class, so the bias is unique up to a constant.
        assert_close(optimum.gaps, best[0] - exact_rewards - rates @ bias, rewards)
    mixed, _ = evaluated(rates.sum(1) / 2, fractions(rewards.mean(1)))
    assert_close(uniform_gain(table), fractions(start) @ mixed, rewards)


@pytest.mark.parametrize("penalty", [-1e7, -1e9, -1e30, -1e300])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-12, 0), (1e6, 0), (1, 1000), (1, 1e9)])
def test_a_penalty_beside_a_cycle(penalty, scale, shift, either_method):
    rewards = np.array([[0.3, penalty], [0.8, penalty]]) * scale + shift
    table = table_of([[[0, 1]] * 2, [[1, 0]] * 2], rewards)
    optimum = solve_table(table)
    assert optimum.gain == pytest.approx(0.55 * scale + shift, rel=1e-15, abs=0)
    assert optimum.gaps[:, 0].tolist() == [0, 0] and find_trap(table, optimum) == -1
    np.testing.assert_allclose(optimum.gaps[:, 1], rewards[:, 0] - rewards[:, 1], rtol=1e-14)


@pytest.mark.parametrize("rare", [1e-9, 1e-12, 1e-30, 1e-200])
def test_slow_states(rare, either_method):
    arms = table_of([[[1, 0]] * 2, [[rare, 1 - rare]] * 2], [[0.9, 0.5], [0, 0]], [0, 1])
    assert solve_table(arms).gaps.tolist() == [[0, 0.9 - 0.5], [0, 0]]
    way_out = table_of([[[1, 0], [1 - rare, rare]], [[0, 1]] * 2], [[0.5, 0], [1, 1]])
    optimum = solve_table(way_out)
    assert (optimum.gain, optimum.policy[0], find_trap(way_out, optimum)) == (1, 1, -1)


@pytest.mark.parametrize("jackpot", [1e7, 1e30])
def test_arms_keep_their_gap_on_the_way_to_a_huge_reward(jackpot, either_method):
    table = table_of([[[0, 1]] * 2] * 2, [[0.9, 0.5], [jackpot, jackpot]])
    np.testing.assert_allclose(solve_table(table).gaps, [[0, 0.4], [0, 0]], rtol=1e-8)


def test_a_long_way_against_the_current_to_a_better_gain_is_taken():
    """It takes about 12^70 steps, though no probability is small."""
    moves, rewards = np.zeros((70, 2, 70)), np.zeros((70, 2))
    moves[:, 0] = np.eye(70, k=-1)
    moves[:, 1] = 0.6 * np.eye(70, k=-1) + 0.35 * np.eye(70) + 0.05 * np.eye(70, k=1)
    moves[0, :, 0], moves[-1] = [1, 0.95], np.eye(70)[-1]
    rewards[0, 0], rewards[-1] = 0.5, 1
    optimum = solve_table(table_of(moves, rewards))
    assert optimum.gain == 1 and optimum.policy[:-1].all()


@pytest.mark.parametrize("rare", [1e-12, 1e-30])
def test_several_rare_steps_in_a_row_lead_to_a_better_gain(rare):
    moves = np.zeros((9, 2, 9))
    moves[:8, :, 0], moves[8, :, 8] = [1, 1 - rare], 1
    moves[range(8), 1, range(1, 9)] = rare
    optimum = solve_table(table_of(moves, [[0.5, 0]] * 8 + [[1, 1]]))
    assert optimum.gain == 1 and optimum.policy[:8].all()


def test_ordinary_worlds_need_no_decimals(monkeypatch):
    monkeypatch.delattr(gain, "solve_precisely")
    assert js.solve(js.envs.river_swim(1000)).gain == pytest.approx(11 / 12, rel=1e-11)
    assert js.solve(js.envs.river_swim(6)).policy.all()
    # A fair walk between two absorbing states, of which the upper earns 1.
    walk = (np.eye(201, k=1) + np.eye(201, k=-1)) / 2
    walk[[0, -1]] = np.eye(201)[[0, -1]]
    table = table_of(walk[:, None], np.eye(201)[-1, :, None], np.eye(201)[50])
    optimum = solve_table(table)
    np.testing.assert_allclose(optimum.gains, np.linspace(0, 1, 201), atol=1e-12)
    np.testing.assert_allclose(optimum.gaps[:, 0], 0.25 - np.linspace(0, 1, 201), atol=1e-9)
    assert find_trap(table, optimum) == 0
    costs = -np.ones((201, 1))
    costs[[0, -1]] = 0
    assert solve_table(table._replace(rewards=costs)).gain == 0


def with_a_state(table, row, reward, start=0.0):
    """`table` and one more state, which nothing leads to."""
    n_actions = table.rewards.shape[1]
    wider = sparse.hstack([table.transitions, sparse.csr_array((table.rewards.size, 1))])
    matrix = sparse.vstack([wider, sparse.csr_array(np.tile(row, (n_actions, 1)))], "csr")
    rewards = np.vstack([table.rewards, np.full(n_actions, reward)])
    return Table(matrix, rewards, np.append(table.start * (1 - start), start))


@pytest.mark.parametrize("n", [5, 80])
@pytest.mark.parametrize(("rare", "reward"), [(0, 1e30), (1e-12, -1e9), (1, 7)])
def test_an_unreachable_state_changes_no_bit(n, rare, reward):
    table = js.envs.garnet(n, 3, 3).table()
    wider = with_a_state(table, [rare, *[0] * (n - 1), 1 - rare], reward)
    plain, optimum = solve_table(table), solve_table(wider)
    assert optimum.gain == plain.gain and uniform_gain(wider) == uniform_gain(table)
    for found, wanted in zip(optimum[1:], plain[1:], strict=True):
        np.testing.assert_array_equal(found[:n], wanted)
    assert optimum.gains[n] == pytest.approx(plain.gain if rare else reward, rel=1e-12)
    assert find_trap(wider, optimum) == -1


@pytest.mark.parametrize(("rare", "reward"), [(1e-12, 0), (1e-3, 1e30), (1, -1e30)])
def test_an_awkward_first_state_leaves_the_gaps_of_a_larger_world(rare, reward):
    table = js.envs.garnet(200, 3, 4).table()
    optimum = solve_table(with_a_state(table, [rare, *[0] * 199, 1 - rare], reward, start=1))
    np.testing.assert_allclose(optimum.gaps[:200], solve_table(table).gaps, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-12, 0), (1e12, 0), (1, 1e9)])
def test_gaps_in_a_trap_are_its_loss_per_step(scale, shift, either_method):
    rewards = np.array([[0.75, 1e7], [0.5, -1e30]]) * scale + shift
    table = table_of([[[1, 0], [0, 1]], [[0, 1]] * 2], rewards)
    optimum = solve_table(table)
    assert find_trap(table, optimum) == 1
    np.testing.assert_allclose(optimum.gaps[:, 0], [0, 0.25 * scale], rtol=1e-14)


def test_gains_that_differ_by_the_rounding_of_the_rewards_make_no_trap():
    cycles = np.eye(5)[[1, 2, 0, 4, 3], None]
    table = table_of(cycles, [[0.1], [0.2], [-0.3], [0.5], [-0.5]], [0.5, 0, 0, 0.5, 0])
    assert find_trap(table, solve_table(table)) == -1


@pytest.mark.parametrize("seed", range(20))
def test_the_diameter_is_that_of_rational_arithmetic(seed, either_method):
    rng = np.random.default_rng(seed)
    transitions = rng.random((3, 2, 3)) * rng.choice([1, 1e-9, 1e-11], (3, 2, 3))
    transitions[..., 2] *= 1e-9
    transitions[range(3), :, range(3)] += 1e-3
    transitions /= transitions.sum(2, keepdims=True)
    rates, worst = generators_of(transitions), 0
    for away in map(list, itertools.combinations(range(3), 2)):
        times = [
            solved(-rates[away, policy][:, away], fractions(np.ones(2)))
            for policy in itertools.product(range(2), repeat=2)
        ]
        worst = max(worst, np.min(times, 0).max())
    table = table_of(transitions, np.zeros((3, 2)))
    if worst < 1e12:
        assert diameter_of_table(table) == pytest.approx(float(worst), rel=1e-9)
    else:
        with pytest.raises(ValueError, match="takes over 1e"):
            diameter_of_table(table)
