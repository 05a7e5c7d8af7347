"""Every agent and kind of world, on the smallest inputs and on large ones. It prints tables.

Usage: python experiments/sizes.py [small] [large] [tenfold]

Run it on an idle machine. Times are on the wall, on all cores.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmark import table, wall

import jaxrl_sel as js

PLANNERS = "ucrl2 ucrl2b kl_ucrl ucrl3 tight_ucrl c_ucrl2 optimistic_sampling psrl".split()  # noqa: SIM905
PER_STEP = ["imed_rl", "q_learning", "actor_critic"]
RIVER = {"name": "river_swim"}
SMALL = [
    *((agent, RIVER) for agent in PLANNERS + PER_STEP),
    ("ucrl2", {"name": "four_rooms", "size": 15}),
    ("ucrl2", {"name": "garnet", "n_states": 50, "branching": 50}),
    ("ucrl2", {"name": "from_gymnasium", "id": "Taxi-v4"}),
    ("blb", {"name": "markov_order"}),
    ("select", {"name": "markov_order"}),
    ("select", {"name": "discretisation"}),
]
SETTING = """import jax, jaxrl_sel as js
options = {world!r}
name = options.pop("name")
env = (getattr(js.envs, name, None) or getattr(js.problems, name))(**options)
agent = js.agents.{agent}(*[env.models] if hasattr(env, "models") else [])
"""
CALLS = (
    "jax.block_until_ready(js.simulate(env, agent, js.key(0), 10**4))",
    "js.sweep(env, agent, 10**4, 1, progress=False)",
)


def small():
    """Whole processes of one seed and 10,000 steps, which mostly import and compile."""

    def row(agent, world):
        with tempfile.TemporaryDirectory() as folder:
            inline = ", ".join(f"{key} = {json.dumps(value)}" for key, value in world.items())
            text = f'horizon = 1e4\nseeds = 1\nagents = "{agent}"\nworld = {{{inline}}}\n'
            Path(folder, "small.toml").write_text(text, encoding="utf-8")
            commands = [["-c", SETTING.format(agent=agent, world=world) + call] for call in CALLS]
            commands += [["-m", "jaxrl_sel", "run", "small.toml", "--overwrite"]] * 2

            def process(command):
                cache = Path(folder, f"cache {commands.index(command)}")  # only a repeat shares one
                place = {"cwd": folder, "env": os.environ | {"XDG_CACHE_HOME": str(cache)}}
                subprocess.run([sys.executable, *command], capture_output=True, check=True, **place)

            times = [wall(lambda command=command: process(command)) for command in commands]
        name = " ".join(map(str, world.values()))
        return [f"`{agent}`", name, *(f"{each:.1f} s" for each in times)]

    head = ["agent", "world", "`simulate`", "`sweep`", "`jaxrl-sel run`", "the same again"]
    table(head, (row(*case) for case in SMALL))


def timed_sweep(env, agent, horizon, seeds):
    """Its seconds, compiling apart, and its results."""
    js.sweep(env, agent, 1, 1, progress=False)
    began = time.perf_counter()
    results = js.sweep(env, agent, horizon, seeds, progress=False)
    return time.perf_counter() - began, results


def large():
    """Milliseconds a plan, or for per-step learners a step, over the first second or more."""
    worlds = {
        "four rooms, 904 states": js.envs.four_rooms(31, goal="teleport"),
        "Taxi, 400 states": js.envs.from_gymnasium("Taxi-v4"),
        "Garnet, 1,000 × 20 × 5": js.envs.garnet(1000, 20, 5),
        "Garnet, 200 × 4, dense": js.envs.garnet(200, 4, 200),
        "Garnet, 1,000 × 20, dense": js.envs.garnet(1000, 20, 1000),
    }

    def cell(name, env):
        agent, horizon = getattr(js.agents, name)(), 1
        least = timed_sweep(env, agent, horizon, 1)[0]
        while True:
            horizon *= 4
            took, results = timed_sweep(env, agent, horizon, 1)
            if took > least + 1:
                (episodes,) = results.episodes.values()
                units = horizon if name in PER_STEP else episodes[0, -1]
                return f"{float(f'{1e3 * (took - least) / (units - 1):.2g}'):,g}"

    rows = ([f"`{k}`", *(cell(k, env) for env in worlds.values())] for k in PLANNERS + PER_STEP)
    table(["ms a plan or step", *worlds], rows)


def tenfold():
    """What ten times the seeds, or ten times the horizon, costs."""
    rooms, bits = js.envs.four_rooms(7, goal="teleport"), js.problems.markov_order()
    cases = {
        "ucrl2": (rooms, js.agents.ucrl2()),
        "psrl": (js.envs.river_swim(6), js.agents.psrl()),
        "q_learning": (rooms, js.agents.q_learning()),
        "blb": (bits, js.agents.blb(bits.models)),
    }

    def cell(case, *sizes):
        before, after = (timed_sweep(*case, *size)[0] for size in sizes)
        return f"{after:.1f} s ({after / before:.1f}×)"

    def row(name, case):
        seeds, steps = cell(case, (1e4, 1000), (1e4, 10_000)), cell(case, (1e7, 2), (1e8, 2))
        return [f"`{name}`", seeds, steps]

    head = ["agent", "10,000 seeds of 1e4 steps", "2 seeds of 1e8 steps"]
    table(head, (row(*case) for case in cases.items()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, large, tenfold)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
