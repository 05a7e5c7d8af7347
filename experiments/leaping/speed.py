"""The `leaping` part of the benchmark: CPU time for a seed, at the default checkpoints."""

import time

import jaxrl_sel as js

HORIZONS = (10**7, 10**9, 10**12, 10**18)
HEAD = ["1e7", "1e9", "1e12", "1e18", "compiling"]
_SECONDS = 0.5  # to aim at for each figure


def _seconds(env, agent, horizon, seeds):
    began = time.process_time()
    js.sweep(env, agent, horizon, seeds, schedule="leaping", progress=False, cores=1)
    return time.process_time() - began


def a_seed(env, agent, horizon):
    """Seconds, from as many seeds as fit in a short while, less what a sweep of no work takes."""
    fixed = _seconds(env, agent, 1, 1)
    one = _seconds(env, agent, horizon, 1)
    seeds = min(32, int(_SECONDS / one))
    return (_seconds(env, agent, horizon, seeds) - fixed) / seeds if seeds > 1 else one - fixed


def cells(env, agent, native=None, longest=HORIZONS[-1]):
    """The times, and up to 1e9 their gain on a `native` speed in steps a second, if given."""
    compiling, row = _seconds(env, agent, 1, 1), []
    for horizon in HORIZONS:
        if horizon > longest:
            row.append("")
            continue
        taken = a_seed(env, agent, horizon)
        gain = f" ({horizon / native / taken:,.0f}×)" if native and horizon <= 10**9 else ""
        row.append(f"{1e3 * taken:,.0f} ms{gain}")
    return [*row, f"{compiling:.1f} s"]


def ucrl2(native_speed):
    """Rows for UCRL2. `native_speed` maps a world to the yardstick's steps a second."""
    worlds = {
        "river, 6 states": js.envs.river_swim(6),
        "river, 25 states": js.envs.river_swim(25),
        "four rooms, 40 states": js.envs.four_rooms(7, goal="teleport"),
        "four rooms, 200 states": js.envs.four_rooms(15, goal="teleport"),
    }
    for name, env in worlds.items():
        longest = 10**12 if env.n_states > 100 else HORIZONS[-1]
        yield [name, *cells(env, js.agents.ucrl2(), native_speed(env), longest)]


def others():
    """Rows for the other planners on one world, and for the selectors on one problem."""
    river, problem = js.envs.river_swim(25), js.problems.load_unload()
    for name in ("tight_ucrl", "c_ucrl2", "kl_ucrl", "ucrl2b", "ucrl3", "psrl"):
        yield [f"`{name}`", "river, 25 states", *cells(river, getattr(js.agents, name)())]
    selectors = {
        "`select`": js.agents.select(problem.models),
        "`blb`": js.agents.blb(problem.models),
        "`blb` as published": js.agents.blb(problem.models, as_published=True),
    }
    for name, agent in selectors.items():
        yield [name, "`load_unload`", *cells(problem, agent)]
