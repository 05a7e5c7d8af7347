"""Speed and memory, beside the native yardstick. It prints Markdown tables.

Usage: python experiments/benchmark.py [PART ...] [--statisticalrl PYTHON] [--against CHECKOUT]

Run it on an idle machine. Contenders take turns, and each figure is the median of its rounds.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import native
import numpy as np
import waits
from leaping import speed as leaps
from own_sets import own_set, sorting_set

import jaxrl_sel as js

jax.config.update("jax_enable_compilation_cache", False)  # or compiling would not be timed

HORIZON, SEEDS, ROUNDS = 10**6, 16, 7
YARDSTICK_WORLDS = {
    "river, 6 states": lambda: js.envs.river_swim(6),
    "four rooms, 40 states": lambda: js.envs.four_rooms(7, goal="teleport"),
    "four rooms, 200 states": lambda: js.envs.four_rooms(15, goal="teleport"),
}
OTHER_WORLDS = {
    "river, 25 states, Bernoulli": lambda: js.envs.river_swim(25, noise="bernoulli"),
    "Garnet, 50 × 4 × 5": lambda: js.envs.garnet(50, 4, 5),
    "Garnet, 100 × 12 × 12": lambda: js.envs.garnet(100, 12, 12),
    "Garnet, 50 × 4, dense": lambda: js.envs.garnet(50, 4, 50),
    "four rooms, 904 states": lambda: js.envs.four_rooms(31, goal="teleport"),
}
STATISTICALRL_WORLDS = ("river-swim-6", "grid-4-room")
BASELINES = {  # by statisticalRL's name: our agent with its settings, and a horizon
    "UCRL2": (js.agents.ucrl2(radii="jaksch"), 10**5),
    "PSRL": (js.agents.psrl("flat"), 10**5),
    "KLUCRL": (js.agents.kl_ucrl(), 10**5),
    "UCRL2B": (js.agents.ucrl2b(0.05 / 3), 10**5),
    "UCRL3": (js.agents.ucrl3(trust_repeats=True), 10**5),
    "IMED_RL": (js.agents.imed_rl(), 10**4),
}


def table(head, rows):
    print(f"\n| {' | '.join(head)} |\n{'|---' * len(head)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def seconds(work, clock=time.process_time):
    began = clock()
    jax.block_until_ready(work())
    return clock() - began


def wall(work):
    return seconds(work, time.perf_counter)


def millions(speed):
    return f"{float(f'{np.median(speed) / 1e6:.3g}'):,g}M"


def dense(env):
    return env.table().transitions.toarray().reshape(env.n_states, env.n_actions, -1)


def yardstick(env, seeds):
    transitions = dense(env)
    return lambda: native.measure(transitions, env.rewards, 0, HORIZON, seeds)[1]


def through_sweep(env, agent, seeds, horizon=HORIZON):
    """Compiles, and returns a function that measures steps per CPU second."""
    js.sweep(env, agent, 1, 1, progress=False)
    steps = seeds * horizon
    return lambda: steps / seconds(lambda: js.sweep(env, agent, horizon, seeds, progress=False))


def through_simulate(env, agent, seeds):
    run = jax.jit(jax.vmap(lambda key: js.simulate(env, agent, key, HORIZON).regret))
    keys = jax.random.split(jax.random.key(0), seeds)
    run = run.lower(keys).compile()
    return lambda: seeds * HORIZON / seconds(lambda: run(keys))


def in_turns(*contenders, rounds=ROUNDS):
    """[contenders, rounds] what each measures."""
    return np.transpose([[measure() for measure in contenders] for _ in range(rounds)])


def compile_seconds(env, agent, clear=True):
    if clear:
        jax.clear_caches()
    return f"{wall(lambda: js.sweep(env, agent, 1, 1, progress=False)):.1f} s"


def versus_native(name, make, seeds=SEEDS, rounds=ROUNDS):
    env, agent = make(), js.agents.ucrl2()
    compiling = compile_seconds(env, agent)
    theirs, *ours = in_turns(
        yardstick(env, seeds),
        through_sweep(env, agent, seeds),
        through_simulate(env, agent, seeds),
        through_sweep(env, js.agents.optimistic(own_set), seeds),
        rounds=rounds,
    )
    cells = [f"{millions(speed)} ({np.median(speed / theirs):.2f}×)" for speed in ours]
    return [name, millions(theirs), *cells, compiling]


_VERSUS = ["UCRL2 on", "native", "`sweep`", "`simulate`", "a user's set", "compiling"]


def speed(options):
    table(_VERSUS, (versus_native(*world) for world in YARDSTICK_WORLDS.items()))


def worlds(options):
    table(_VERSUS, (versus_native(*world, seeds=2, rounds=3) for world in OTHER_WORLDS.items()))


def agents(options):
    rooms, bits = js.envs.four_rooms(7, goal="teleport"), js.problems.markov_order()
    cases = [
        (rooms, js.agents.uniform()),
        (rooms, js.agents.ucrl2(radii="jaksch")),
        (rooms, js.agents.ucrl2(stopping="replan")),
        (rooms, js.agents.c_ucrl2(*js.equivalence.of(rooms)[:2], as_published=True)),
        (rooms, js.agents.c_ucrl2(as_published=True)),
        (rooms, js.agents.optimistic(sorting_set)),
        (rooms, js.agents.optimistic_sampling()),
        (rooms, js.agents.imed_rl()),
        (rooms, js.agents.q_learning()),
        (rooms, js.agents.actor_critic()),
        (rooms, js.agents.actor_critic("adam", 0.01)),
        (bits.env, js.agents.on(bits.models[3], js.agents.ucrl2())),
    ]

    def row(env, agent):
        compiling = compile_seconds(env, agent)
        (ours,) = in_turns(through_sweep(env, agent, 2), rounds=3)
        adam = ", with Adam" * (agent.describe().settings.get("optimiser") == "adam")
        return [agent.describe().label + adam, env.name, millions(ours), compiling]

    table(["agent", "world", "`sweep`", "compiling"], (row(*case) for case in cases))


def selectors(options):
    names = "feature_selection", "markov_order", "discretisation", "load_unload", "fishery", "lock"
    makers = {
        "`select`": js.agents.select,
        "`select` over UCRL2": lambda models: js.agents.select(models, base=js.agents.ucrl2()),
        "`blb`": js.agents.blb,
        "`blb` as published": lambda models: js.agents.blb(models, as_published=True),
    }

    def row(name):
        problem = getattr(js.problems, name)()
        compiling, contenders = [], []
        for make in makers.values():
            compiling.append(compile_seconds(problem, make(problem.models), clear=False))
            contenders.append(through_sweep(problem, make(problem.models), 8))
        speeds = map(millions, in_turns(*contenders, rounds=3))
        return [f"`{name}`", *map("{} ({})".format, speeds, compiling)]

    table(["problem", *makers], map(row, names))


def candidates(options):
    """What one more step costs late in a run, with few candidates and with many."""
    env, rng = js.envs.garnet(24, 2, 3, noise="bernoulli"), np.random.default_rng(0)
    merged = [js.representations.lookup(rng.permutation(24) % (2 + j % 7)) for j in range(199)]

    def row(make):
        agents = [make([js.representations.identity(24), *merged[: n - 1]]) for n in (8, 200)]
        horizons = np.array([10**7, 10**8])
        contenders = [through_sweep(env, agent, 1, T) for agent in agents for T in horizons]
        times = horizons / np.median(in_turns(*contenders, rounds=3), 1).reshape(2, 2)
        few, many = np.diff(times)[:, 0] / np.diff(horizons) * 1e9
        return [f"`{make.__name__}`", f"{few:.0f} ns", f"{many:.0f} ns", f"{many / few:.2f}×"]

    head = ["a step from 1e7 to 1e8", "8 candidates", "200 candidates", "ratio"]
    table(head, map(row, (js.agents.blb, js.agents.select)))


def equivalence(options):
    makers = {
        f"`{make.__name__}({told})`": lambda env, make=make, n=n: make(*js.equivalence.of(env)[:n])
        for make in (js.agents.tight_ucrl, js.agents.c_ucrl2)
        for n, told in enumerate(["", "C", "C, σ"])
    }
    in_native_times(makers)


def baselines(options):
    names = "psrl", "kl_ucrl", "ucrl2b", "ucrl3"
    in_native_times({f"`{k}`": lambda env, k=k: getattr(js.agents, k)() for k in names})


def in_native_times(makers):
    """Each agent's time for a seed, and that time in multiples of the native UCRL2's."""
    worlds = {
        "ladder, 24 states": js.envs.ladder(),
        "river, 25 states, Bernoulli": js.envs.river_swim(25, noise="bernoulli"),
        "four rooms, 40 states": js.envs.four_rooms(7, goal="teleport"),
        "Garnet, 50 × 4 × 5": js.envs.garnet(50, 4, 5),
        "Garnet, 50 × 4, dense": js.envs.garnet(50, 4, 50),
        "four rooms, 200 states": js.envs.four_rooms(15, goal="teleport"),
    }

    def row(name, env):
        seeds = 4 if env.n_states < 100 else 1
        contenders = (through_sweep(env, make(env), seeds) for make in makers.values())
        theirs, *ours = HORIZON / in_turns(yardstick(env, seeds), *contenders, rounds=3)
        cells = [f"{1e3 * np.median(t):,.0f} ms ({np.median(t / theirs):.1f}×)" for t in ours]
        return [name, f"{1e3 * np.median(theirs):,.0f} ms", *cells]

    def rows():
        yield from (row(*world) for world in worlds.items())
        env = worlds["four rooms, 40 states"]
        yield [
            "compiling, 40 states",
            "",
            *(compile_seconds(env, make(env)) for make in makers.values()),
        ]

    table(["a seed on", "native UCRL2", *makers], rows())


def leaping(options):
    """The time for a seed, and how many times as fast as the native UCRL2 that is."""
    table(["UCRL2, a seed on", *leaps.HEAD], leaps.ucrl2(lambda env: yardstick(env, 4)()))
    table(["a seed of", "on", *leaps.HEAD], leaps.others())


def cores(options):
    def row(name, make):
        env, agent = make(), js.agents.ucrl2()

        def on(count):
            return wall(lambda: js.sweep(env, agent, HORIZON, 64, progress=False, cores=count))

        on(None)
        one, every = in_turns(lambda: on(1), lambda: on(None))
        return [name, f"{np.median(one / every):.2f}×"]

    head = ["UCRL2 on", f"{os.cpu_count()} cores against one"]
    table(head, (row(*world) for world in YARDSTICK_WORLDS.items()))


def in_statisticalrl(python, *arguments):
    script = Path(__file__).with_name("statisticalrl_runs.py")
    printed = subprocess.check_output([python, script, *map(str, arguments)])
    return json.loads(printed.splitlines()[-1])


def statisticalrl(options):
    """Each baseline at the same settings and horizon, and UCRL2 in the yardstick's worlds too."""
    if not options.statisticalrl:
        print("\nTo time statisticalRL, pass --statisticalrl and a Python that has it.")
        return

    def row(name, world, env):
        agent, horizon = BASELINES[name]
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "t.npz"), P=dense(env), R=env.rewards)
            theirs = in_statisticalrl(options.statisticalrl, path, name, horizon, 1)["speed"]
        (ours,) = in_turns(through_sweep(env, agent, 32, horizon), rounds=3)
        return [name, world, f"{theirs:,.0f}", millions(ours), f"{np.median(ours) / theirs:,.0f}×"]

    own = {
        w: js.envs.tabular(**in_statisticalrl(options.statisticalrl, w))
        for w in STATISTICALRL_WORLDS
    }
    cases = [(name, *world) for name in BASELINES for world in own.items()]
    cases += [("UCRL2", world, make()) for world, make in list(YARDSTICK_WORLDS.items())[1:]]
    table(["learner", "world", "statisticalRL", "`sweep`", "ratio"], (row(*case) for case in cases))


def users(options):
    """Users' own worlds, and the cost of saving."""

    def ucrl2(env, seeds, horizon=HORIZON, **more):
        return wall(
            lambda: js.sweep(env, js.agents.ucrl2(), horizon, seeds, progress=False, **more)
        )

    def rows(folder):
        for form, text in pomdp_texts().items():
            (path := Path(folder, "big.pomdp")).write_text(text, encoding="utf-8")
            yield [
                f"Reading {len(text) / 1e6:.0f} MB of {form}",
                f"{wall(lambda p=path: js.envs.read(p)):.1f} s",
            ]
        yield ["UCRL2 on Taxi, 16 seeds", f"{ucrl2(js.envs.from_gymnasium('Taxi-v4'), 16):.1f} s"]
        yield [
            "UCRL2 on a dense 200 × 4 table, 1 seed",
            f"{ucrl2(js.envs.garnet(200, 4, 200), 1):.1f} s",
        ]
        rooms = js.envs.four_rooms(7, goal="teleport")
        ucrl2(rooms, 1, 1)
        plain, saving = in_turns(
            lambda: ucrl2(rooms, 1000),
            lambda: ucrl2(rooms, 1000, resume=tempfile.mkdtemp(dir=folder)),
            rounds=3,
        )
        cost = f"{np.median(saving / plain) - 1:+.1%} on {np.median(plain):.1f} s"
        yield ["Saving 1,000 seeds of UCRL2 on 40 states", cost]

    with tempfile.TemporaryDirectory() as folder:
        table(["task", "time"], rows(folder))


def pomdp_texts():
    """Two large files in Cassandra's format."""
    rng, entries = np.random.default_rng(0), ["states: 24000 actions: 4 observations: 50"]
    for state in range(24_000):
        for action in range(4):
            targets = rng.choice(24_000, 4, replace=False)
            entries += [f"T: {action} : {state} : {target} 0.25" for target in targets]
        entries += [f"O: * : {state} : {state % 50} 1", f"R: * : {state} : * : * {state % 7}"]
    matrices = ["states: 500 actions: 4 observations: 500 O: * identity R: 0 : 0 : * : * 1"]
    for action in range(4):
        rows = rng.dirichlet(np.ones(500), 500)
        matrices += [f"T: {action}", *(" ".join(map("{:.7f}".format, row)) for row in rows)]
    return {"single entries": "\n".join(entries), "matrices": "\n".join(matrices)}


_SWEEP = "js.sweep(js.envs.four_rooms(15, goal='teleport'), js.agents.ucrl2(), {}, progress=False)"
_GRID = r"""
env = js.envs.grid_world("\n".join(["S" + "." * 99, *["." * 100] * 98, "." * 99 + "G"]))
run = jax.jit(lambda key: js.simulate(env, js.agents.ucrl2(), key, 10**5))(js.key(0))
assert run.status.ok"""
_FEATURES = """problem = js.problems.feature_selection({})
js.sweep(problem, js.agents.{}(problem.models), 1e6, 4, progress=False)"""
PROCESSES = {
    "`jaxrl-sel run`": "import jaxrl_sel.cli; jaxrl_sel.cli.app(['run'], standalone_mode=False)",
    "200 states, 1 seed, T = 1e4": _SWEEP.format("1e4, 1"),
    "200 states, 1 seed, T = 1e9": _SWEEP.format("1e9, 1"),
    "200 states, 1,000 seeds, T = 1e5": _SWEEP.format("1e5, 1000"),
    "6 states, 100,000 seeds, T = 1e3": (
        "js.sweep(js.envs.river_swim(), js.agents.ucrl2(), 1e3, 10**5, progress=False)"
    ),
    "100 × 100 grid in a user's `jit`, T = 1e5": _GRID,
    "1,000 states, 20 actions, dense rows, 1 seed, T = 1e8": (
        "js.sweep(js.envs.garnet(1000, 20, 1000), js.agents.ucrl2(), 1e8, 1, progress=False)"
    ),
    **{
        f"`{agent}`, {n} features, 4 seeds, T = 1e6": _FEATURES.format(n, agent)
        for n in (12, 20)
        for agent in ("blb", "select")
    },
}
# Not `ru_maxrss`, which starts from the size of the parent process.
_PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def scripts(options):
    table(
        ["a whole script", "time", "in the other checkout", "ratio"],
        waits.rows(options.against, options.rounds),
    )


def processes(options):
    def row(name, code):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", f"import jax, jaxrl_sel as js\n{code}\n{_PEAK}"]
            began = time.perf_counter()
            peak = int(
                subprocess.check_output(
                    command, cwd=folder, env=os.environ | {"XDG_CACHE_HOME": folder}
                ).split()[-1]
            )
        return [name, f"{time.perf_counter() - began:.1f} s", f"{peak / 1024:,.0f} MB"]

    if sys.platform == "linux":
        table(["a whole process", "time", "peak memory"], (row(*job) for job in PROCESSES.items()))


if __name__ == "__main__":
    parts = {
        p.__name__: p
        for p in (
            scripts,
            speed,
            cores,
            statisticalrl,
            equivalence,
            baselines,
            selectors,
            candidates,
            leaping,
            agents,
            worlds,
            users,
            processes,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    parser.add_argument("--statisticalrl", metavar="PYTHON")
    parser.add_argument("--against", metavar="CHECKOUT", help="another version, for `scripts`")
    parser.add_argument("--rounds", type=int, default=3, help="of `scripts`")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part {min(unknown)!r}")
    print(f"JAX {jax.__version__}, Python {platform.python_version()}, {platform.machine()}")
    for name in options.parts or parts:
        parts[name](options)
