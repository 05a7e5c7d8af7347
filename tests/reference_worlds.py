"""Worlds written out in plain loops, and their facts from linear programs."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


class Tables(NamedTuple):
    """The first arguments of `js.envs.tabular`: [S, A, S], [S, A] and [S]."""

    transitions: np.ndarray
    rewards: np.ndarray
    start: np.ndarray


def empty(n_states, n_actions):
    """Tables of zeros, which start in state 0."""
    shape = n_states, n_actions
    return Tables(np.zeros((*shape, n_states)), np.zeros(shape), np.eye(n_states)[0])


def river(n_states, forward=0.6, small_reward=0.05):
    transitions, rewards, _ = tables = empty(n_states, 2)
    for state in range(n_states):
        down, up = max(state - 1, 0), min(state + 1, n_states - 1)
        transitions[state, 0, down] = 1
        for following, chance in ((down, 0.05), (state, 0.95 - forward), (up, forward)):
            transitions[state, 1, following] += chance
    rewards[0, 0], rewards[-1, 1] = small_reward, 1
    return tables


def grid(rows, teleport=False):
    """From a map whose first cell is the start, and whose last is the goal."""
    cells = [(i, j) for i, row in enumerate(rows) for j, mark in enumerate(row) if mark != "#"]
    states = {cell: state for state, cell in enumerate(cells)}
    transitions, rewards, start = tables = empty(len(cells), 4)
    for (i, j), state in states.items():
        for action, (di, dj) in enumerate([(-1, 0), (1, 0), (0, -1), (0, 1)]):
            ends = [(i + di, j + dj), (i, j), (i + dj, j + di), (i - dj, j - di)]
            for cell, chance in zip(ends, (0.8, 0.1, 0.05, 0.05), strict=True):
                transitions[state, action, states.get(cell, state)] += chance
    rewards[-1] = 1
    if teleport:
        transitions[-1] = start
    return tables


def ladder():
    transitions, rewards, _ = tables = empty(24, 4)
    for rung in range(12):
        above = 2 * ((rung + 1) % 12)
        for action, chance in enumerate([0.8, 0.7, 0.2, 0.3]):
            transitions[2 * rung : 2 * rung + 2, action, above : above + 2] = 1 - chance, chance
        rewards[2 * rung + 1] = 1
    return tables


def needle():
    transitions, rewards, _ = tables = empty(21, 3)
    for state in range(20):
        for action, step in enumerate([0, 1, -1]):
            transitions[state, action, (state + step) % 20] = 1
    transitions[10, 0, [10, 20]] = 0.95, 0.05
    transitions[20, 0, 20] = transitions[20, 1, 0] = transitions[20, 2, 0] = 1
    rewards[0, 0], rewards[20, 0] = 0.5, 1
    return tables


TWO_ROOMS_5 = ["S.#..", "..#..", ".....", "..#..", "..#.G"]
FOUR_ROOMS_7 = ["S..#...", ".......", "...#...", "#.###.#", "...#...", ".......", "...#..G"]
_HALF = [".......#......."] * 3 + ["..............."] + [".......#......."] * 3
FOUR_ROOMS_15 = [*_HALF, "###.#######.###", *_HALF]

WORLDS = {
    "river-6": river(6),
    "river-25": river(25),
    "slow-river-6": river(6, forward=0.4, small_reward=0.005),
    "two-rooms-5": grid(TWO_ROOMS_5),
    "four-rooms-7": grid(FOUR_ROOMS_7),
    "four-rooms-7-teleport": grid(FOUR_ROOMS_7, teleport=True),
    "four-rooms-15-teleport": grid(FOUR_ROOMS_15, teleport=True),
    "ladder": ladder(),
    "needle": needle(),
}


def _differences(transitions):
    """[SA, S] maps h to h(s) - p(s, a)·h."""
    n_states = len(transitions)
    return sparse.csr_array((np.eye(n_states)[:, None] - transitions).reshape(-1, n_states))


def _least(costs, **constraints):
    tolerances = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    solution = linprog(costs, options=tolerances, **constraints)
    assert solution.success, solution.message
    return solution


def gain(transitions, rewards):
    """The most reward that any stationary frequencies of the pairs earn."""
    balance = sparse.vstack([_differences(transitions).T, np.ones((1, rewards.size))])
    totals = np.append(np.zeros(len(transitions)), 1)
    return -_least(-rewards.ravel(), A_eq=balance, b_eq=totals).fun


def diameter(transitions):
    """The times to a target are the largest h with h(s) ≤ 1 + p(s, a)·h and h(target) = 0."""
    differences, n_states = _differences(transitions), len(transitions)

    def longest_time_to(target):
        bounds = [(0, 0 if state == target else None) for state in range(n_states)]
        steps = np.ones(differences.shape[0])
        return _least(-np.ones(n_states), A_ub=differences, b_ub=steps, bounds=bounds).x.max()

    return max(map(longest_time_to, range(n_states)))


def n_classes(transitions, rewards):
    """How many pairs differ in their reward or their sorted row."""
    pairs = np.ndindex(rewards.shape)
    return len({(rewards[p], *np.sort(transitions[p]).round(9)) for p in pairs})
