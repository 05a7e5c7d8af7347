"""Compiles the batched schedule for an H100, on any machine, and counts its kernel launches.

Usage: JAX_PLATFORMS=cpu python experiments/launches.py [CASE ...] [--whole-run]

It needs the cuda extra, but no GPU. These are counts, not timings. For a whole run, the same
program runs on the CPU with a counter in each loop whose trips are not known beforehand.
"""

import argparse
import inspect
import re
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import jax
import numpy as np
from benchmark import table
from jax import lax
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jaxrl_sel as js
from jaxrl_sel.engine.adapter import as_agent
from jaxrl_sel.engine.batched import advance as batched
from jaxrl_sel.engine.batched import runner

SEEDS, COUNTED_SEEDS, HORIZON = 4096, 16, 10**6
H100 = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 84978434048 registers_per_core_limit: 65536
  registers_per_block_limit: 65536 cuda_compute_capability { major: 9 }
}
platform_name: "CUDA"
dnn_version_info { major: 9 minor: 10 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""
OUTERMOST = ("one_round", "_plan", "_next_turn")  # the last two are traced once for all callers
LAUNCH = re.compile(r" (?:fusion|copy|custom-call|sort|scatter)\(")


def rooms(size):
    return js.envs.four_rooms(size, goal="teleport")


def selecting(make, problem):
    return problem, make(problem.models)


CASES = {
    "ucrl2": lambda: (rooms(7), js.agents.ucrl2()),
    "ucrl2, 64 states": lambda: (js.envs.garnet(64, 4, 5, noise="bernoulli"), js.agents.ucrl2()),
    "c_ucrl2(C, σ)": lambda: (rooms(7), js.agents.c_ucrl2(*js.equivalence.of(rooms(7))[:2])),
    "c_ucrl2": lambda: (rooms(7), js.agents.c_ucrl2()),
    "ucrl2, 200 states": lambda: (rooms(15), js.agents.ucrl2()),
    "select": lambda: selecting(js.agents.select, js.problems.markov_order()),
    "blb": lambda: selecting(js.agents.blb, js.problems.markov_order()),
    "select, continuous": lambda: selecting(js.agents.select, js.problems.discretisation()),
    "select, features": lambda: selecting(js.agents.select, js.problems.feature_selection()),
}


@contextmanager
def named_loops(trips=None):
    """Names each open-ended loop by where it is called from, and counts its `trips` as it runs."""
    while_loop, fori_loop = lax.while_loop, lax.fori_loop

    def traced(loop, body, *arguments, **options):
        frames = [f for f in inspect.stack(0) if "jaxrl_sel" in f.filename]
        calls = [f for f in frames if f.function in OUTERMOST]
        length = calls[0].frame.f_locals.get("length", 0) if calls else 0
        own = frames[: frames.index(calls[0]) + 1] if calls else frames[:1]
        name = f"loop.{own[0].function}.{length}.{abs(hash(tuple(f.lineno for f in own)))}"

        def counted(*carry):
            if trips is not None:
                jax.debug.callback(lambda: trips.update([name]))
            return body(*carry)

        with jax.named_scope(name):
            return loop(*arguments[:-1], counted, arguments[-1], **options)

    def fori(lower, upper, body, first, **options):
        if not isinstance(upper, jax.core.Tracer):
            return fori_loop(lower, upper, body, first, **options)
        return traced(fori_loop, body, lower, upper, first, **options)

    jax.clear_caches()
    with (
        mock.patch.object(lax, "while_loop", lambda go, body, x: traced(while_loop, body, go, x)),
        mock.patch.object(lax, "fori_loop", fori),
    ):
        yield


def compiled_for_h100(env, agent):
    devices = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    devices = tuple(devices.devices)

    def shapes(tree, *axes):
        sharding = NamedSharding(Mesh(devices, ("devices",)), PartitionSpec(*axes))
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            jax.eval_shape(lambda tree: tree, tree),
        )

    setting = env, as_agent(agent, env)
    setting = shapes(setting), [None] * len(jax.tree.leaves(setting))
    seeds, times = (
        np.zeros(SEEDS, np.uint32),
        np.zeros((SEEDS, runner.BatchedRunner.window), np.int32),
    )
    states = runner.on_rows(runner.begin, devices, 1).eval_shape(setting, shapes(seeds, "devices"))
    arguments = *shapes((states, times), "devices"), shapes(np.float32(0))
    with named_loops():
        return runner.on_rows(runner.advance_batch, devices, 2).lower(setting, *arguments).compile()


def loops_of(text):
    """By name, the launches in a trip of each open-ended loop, less those of such loops in it."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", text, re.M | re.S))
    loops = {}

    def launches(name):
        count = len(LAUNCH.findall(bodies[name]))
        for line in bodies[name].splitlines():
            if parts := re.search(r" while\(.*condition=%([^,\s]+), body=%([^,\s]+)", line):
                if trips := re.search(r'known_trip_count":\{"n":"(\d+)', line):
                    count += int(trips[1]) * launches(parts[2])
                else:
                    label = re.findall(r"loop\.[\w.]+", line)[-1]
                    loops[label] = launches(parts[1]) + launches(parts[2])
                    count += launches(parts[1])
            elif called := re.search(r" call\(.*to_apply=%([^,\s]+)", line):
                count += launches(called[1])
        return count

    launches(re.search(r"^ENTRY %(\S+)", text, re.M)[1])
    return loops


def row(name, whole_run):
    env, agent = CASES[name]()
    program = compiled_for_h100(env, agent)
    loops = loops_of(program.as_text())
    full = f".{batched.FULL_BLOCK}."
    block = sum(n for label, n in loops.items() if label.startswith("loop.one_round" + full))
    memory = program.memory_analysis().temp_size_in_bytes / 2**20
    cells = [name, f"{block / batched.FULL_BLOCK:.3f}", f"{memory:,.0f} MB"]
    if not whole_run:
        return cells
    with named_loops(trips := Counter()):
        js.sweep(env, agent, HORIZON, COUNTED_SEEDS, progress=False, schedule="batched")
    jax.effects_barrier()
    assert set(trips) <= set(loops), "a loop ran that the compiled program does not name"
    blocks = {k: int(k.split(".")[2]) for k in trips if k.startswith("loop.one_round.")}
    total = sum(trips[label] * count for label, count in loops.items())
    stepping = sum(trips[label] * loops[label] for label, length in blocks.items() if length)
    kept = HORIZON / sum(trips[label] * length for label, length in blocks.items())
    return [
        *cells,
        f"{total:,}",
        f"{1 - stepping / total:.0%}",
        f"{trips.total():,}",
        f"{kept:.0%}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {'; '.join(CASES)}")
    parser.add_argument("--whole-run", action="store_true")
    options = parser.parse_args()
    head = ["agent", "launches a step in a full block", "working memory"]
    head += [
        "launches in a run",
        "in planning",
        "waits for the host",
        "steps kept",
    ] * options.whole_run
    print(f"JAX {jax.__version__}, {SEEDS:,} seeds")
    table(head, (row(name, options.whole_run) for name in options.cases or CASES))
