"""`select` beside the best single candidate, where none is Markov. It prints a Markdown table.

Usage: python experiments/selection/no_markov.py [WORLD ...]

Two seeds of each candidate pick the best three. Those and `select` then run on other seeds.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import jaxrl_sel as js
from jaxrl_sel.representations import resolutions, window

HORIZON = 10**6


def grids_and_windows(first, shown, step, n_actions, grids, longer):
    """A problem whose world starts at `first` and shows `shown(state)`."""

    def observed_step(state, action, key):
        state, reward = step(state, action, key)
        return state, shown(state), reward

    start = jnp.array(first)
    env = js.envs.from_function(lambda key: (start, shown(start)), observed_step, n_actions)
    return js.problem(env, grids + [window(k, grids[i]) for i, k in longer])


def plane():
    """Noisy steps in a square, with a hill of reward."""

    def step(point, action, key):
        move = 0.08 * jnp.array([[1, 0], [-1, 0], [0, 1], [0, -1]])[action]
        point = jnp.clip(point + move + 0.03 * jax.random.normal(key, (2,)), 0, 1)
        return point, jnp.exp(-((point - jnp.array([0.7, 0.63])) ** 2).sum() / 0.03)

    grids = resolutions([2, 3, 5, 8, 12], [0, 0], [1, 1])
    return grids_and_windows([0.1, 0.1], lambda s: s, step, 4, grids, [(i, 2) for i in range(4)])


def pendulum():
    """It is to be swung up and held, and shows only its angle."""

    def step(state, action, key):
        torque = jnp.sin(state[0]) + 0.4 * (action - 1) + 0.05 * jax.random.normal(key)
        speed = jnp.clip(0.98 * state[1] + torque, -8, 8)
        angle = (state[0] + 0.1 * speed + np.pi) % (2 * np.pi) - np.pi
        return jnp.array([angle, speed]), (1 + jnp.cos(angle)) / 2

    grids = resolutions([4, 8, 16, 32], -np.pi, np.pi)
    longer = [(i, k) for i in range(4) for k in (2, 3)]
    return grids_and_windows([-np.pi, 0], lambda s: s[0], step, 3, grids, longer)


def car():
    """A weak car in a valley, which pays 1 and starts again when it gets out."""

    def step(state, action, key):
        force = 0.004 * (action - 1) - 0.0075 * jnp.cos(3 * state[0])
        speed = jnp.clip(state[1] + force + 0.001 * jax.random.normal(key), -0.12, 0.12)
        x = jnp.maximum(state[0] + speed, -1.2)
        return jnp.where(
            x < 0.5, jnp.array([x, speed * (x > -1.2)]), jnp.array([-0.5, 0])
        ), x >= 0.5

    grids = resolutions([2, 4, 6, 10, 16], [-1.2, -0.12], [0.5, 0.12])
    return grids_and_windows([-0.5, 0], lambda s: s, step, 3, grids, [(i, 2) for i in range(4)])


WORLDS = {
    "discretisation": (lambda: js.problems.discretisation(grids=[1, 2, 3, 4, 8, 16]), 100),
    "hilltop": (js.problems.hilltop, 100),
    "plane": (plane, 20),
    "pendulum": (pendulum, 20),
    "car": (car, 20),
}

if __name__ == "__main__":
    print("| world | seeds | best candidate | its late reward | `select`'s | difference |")
    print("|---|---|---|---|---|---|")
    for name in sys.argv[1:] or WORLDS:
        make, seeds = WORLDS[name]
        problem = make()
        places = js.rank(problem, HORIZON, [10**6, 10**6 + 1], progress=False).places
        shortlist = js.problem(problem.env, [problem.models[place.model] for place in places[:3]])
        best = js.rank(shortlist, HORIZON, seeds, progress=False).places[0]
        agent = {"select": js.agents.select(problem.models)}
        results = js.sweep(problem, agent, HORIZON, seeds, progress=False)
        ours = results.agents["select"].late_reward.mean()
        figures = f"{best.late_reward:.3g} | {ours:.3g} | {ours / best.late_reward - 1:+.1%}"
        print(f"| {name} | {seeds} | {best.label} | {figures} |", flush=True)
