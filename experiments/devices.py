"""Checks every agent on this machine's GPUs against its CPU, and times both beside the yardstick.

Usage: python experiments/devices.py [CASE ...] [--minutes 9] [--seeds N] [--output FILE]

It needs no network, and runs from a checkout that is not installed. Without a GPU it runs the
batched schedule on the CPU, as a rehearsal. It exits with status 1 if any case fails.

Each case has its own process, so the cases compile side by side and one failure loses only its own
row. They are then timed one at a time. A batched run has a share of the time, and stops there if it
has not reached T = 1e6. The CPU runs to the same horizon, on only as many seeds as take a second,
since its speed does not depend on their number. Speeds are steps per second of wall time,
compilation apart.
"""

import argparse
import multiprocessing
import os
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the processes share the GPU

import jax
import numpy as np

import jaxrl_sel as js
from jaxrl_sel.engine.checkpoints import checkpoint_times
from jaxrl_sel.engine.devices import choose_placement
from jaxrl_sel.sweeping.job_groups import JobGroup
from jaxrl_sel.sweeping.jobs import Job

if not jax.config.jax_compilation_cache_dir:  # a program found on disk would hide its compile time
    jax.config.update("jax_enable_compilation_cache", False)

HORIZON, SEEDS = 10**6, 4096
COMPILING = 0.4  # the most that compiling may take, as a share of the time
CPU_SECONDS = 0.7  # the least that the CPU is timed for
CHECKED_SEEDS, CHECKED_STEPS = 64, 1000
SAME = 0.9  # the share of those runs that must be equal; rounding may break a tie in the rest
HEAD = ["agent", "seeds", "T", "batched", "CPU", "batched / CPU", "compiling", "same runs"]


def rooms(size=7):
    return js.envs.four_rooms(size, goal="teleport")


def in_rooms(make):
    return lambda: (rooms(), make())


def on_models(make):
    return lambda: (problem := js.problems.markov_order(), make(problem.models))


def given(n_parts):
    """C-UCRL2, told the classes, or the classes and the profiles."""
    return in_rooms(lambda: js.agents.c_ucrl2(*js.equivalence.of(rooms())[:n_parts]))


PLAIN = """uniform q_learning actor_critic psrl optimistic_sampling ucrl2 tight_ucrl kl_ucrl ucrl2b
ucrl3 imed_rl c_ucrl2""".split()  # noqa: SIM905
CASES = {
    "optimal": in_rooms(lambda: js.agents.optimal(rooms())),
    **{name: in_rooms(getattr(js.agents, name)) for name in PLAIN},
    "c_ucrl2(classes)": given(1),
    "c_ucrl2(classes, profiles)": given(2),
    "on": on_models(lambda models: js.agents.on(models[3], js.agents.ucrl2())),
    "blb": on_models(js.agents.blb),
    "select": on_models(js.agents.select),
    "ucrl2, 200 states": lambda: (rooms(15), js.agents.ucrl2()),
}
MORE_SEEDS = {"ucrl2": (256, SEEDS, 65536)}

group = None  # in a case's process, once it has compiled


def on_cpu(horizon, seeds):
    job = group.jobs[0]
    with warnings.catch_warnings(action="ignore"):
        return js.sweep(job.env, {"": job.learner}, horizon, seeds, progress=False, device="cpu")


def compile_case(name, seeds):
    """Compiles a case for both schedules, and gives the seconds that the batched one took."""
    global group
    placement, (env, agent) = choose_placement(None, "batched", None), CASES[name]()
    began = time.perf_counter()
    job = Job("", env, agent, np.arange(seeds), checkpoint_times(HORIZON))
    job.fit()
    group = JobGroup([job], placement)
    seconds = time.perf_counter() - began
    on_cpu(1, placement.cores)
    return seconds


def time_batched(seconds):
    """The speed of the batched schedule, and the horizon that its first batch reached."""
    steps, stop, began = [], threading.Event(), time.perf_counter()

    def report(count):
        steps.append(count)
        if time.perf_counter() - began > seconds:
            stop.set()

    batches = group.split()
    for batch in batches:
        group.run(batch, report, stop)
    speed = sum(steps) / (time.perf_counter() - began)
    return speed, max(1, min(HORIZON, sum(steps) // len(batches[0])))


def speed_on_cores(run, horizon, cores):
    """The speed of `run(seeds)`, on more and more seeds until it takes long enough."""
    seeds = cores
    while True:
        began = time.perf_counter()
        run(seeds)
        if (seconds := time.perf_counter() - began) > CPU_SECONDS or seeds >= SEEDS:
            return seeds * horizon / seconds
        seeds = min(SEEDS, seeds * min(16, max(2, int(1.5 * CPU_SECONDS / seconds))))


def same_runs():
    """For each of the first seeds, whether its first rewards and episodes are the CPU's."""
    job = group.jobs[0]
    ours = {name: job.curves[name][:CHECKED_SEEDS] for name in ("reward", "episodes")}
    reached = job.stops[(ours["episodes"] > 0).all(0) & (job.stops <= CHECKED_STEPS)]
    theirs = on_cpu(reached[-1], len(ours["reward"])).agents[""].curves
    equal = [(curve[:, : len(reached)] == theirs[name]).all(1) for name, curve in ours.items()]
    return np.all(equal, 0)


def measure_case(seconds):
    speed, horizon = time_batched(seconds)
    cpu_speed = speed_on_cores(lambda seeds: on_cpu(horizon, seeds), horizon, group.placement.cores)
    return horizon, speed, cpu_speed, same_runs()


def describe_machine():
    """A line on the devices, with the native yardstick's speed on all the cores."""
    import native
    import numba
    from benchmark import dense

    placement, env, run = choose_placement(None, "batched", None), rooms(), native._run
    tables = (*native.sparse_rows(dense(env)), np.ascontiguousarray(env.rewards))

    @numba.njit(nogil=True)
    def one_seed(successors, cdf, rewards, seed):
        return run(successors, cdf, rewards, 0, HORIZON, seed)

    def yardstick(seeds):
        with ThreadPoolExecutor(placement.cores) as pool:
            list(pool.map(lambda seed: one_seed(*tables, seed), range(seeds)))

    yardstick(1)
    speed = millions(speed_on_cores(yardstick, HORIZON, placement.cores))
    return (
        f"JAX {jax.__version__}, on {placement}. Native UCRL2 on {placement.cores} cores: {speed}."
    )


def millions(speed):
    return f"{speed / 1e6:,.0f}M" if speed >= 1e7 else f"{speed / 1e6:.2g}M"


def main(cases, minutes, seeds, output):
    began, context = time.perf_counter(), multiprocessing.get_context("spawn")

    def seconds_until(share):
        return max(0, share * 60 * minutes - (time.perf_counter() - began))

    def write(line):
        print(line, flush=True)
        with Path(output or os.devnull).open("a", encoding="utf-8") as file:
            print(line, file=file)

    with context.Pool(1) as process:
        write(process.apply(describe_machine))
    rows = [
        (name, count)
        for name in cases or CASES
        for count in ([seeds] if seeds else MORE_SEEDS.get(name, [SEEDS]))
    ]
    processes = [context.Pool(1) for _ in rows]
    compiled = [p.apply_async(compile_case, row) for p, row in zip(processes, rows, strict=True)]
    for process, compiling in zip(processes, compiled, strict=True):
        compiling.wait(seconds_until(COMPILING))
        if not compiling.ready():  # nothing may compile while anything is timed
            process.terminate()

    write(f"\n| {' | '.join(HEAD)} |\n{'|---' * len(HEAD)}|")
    passed = True
    for i, (name, count) in enumerate(rows):
        share = seconds_until(1) / (len(rows) - i)
        try:
            compiling = compiled[i].get(0)
            measuring = processes[i].apply_async(measure_case, [min(share / 2, 20)])
            horizon, speed, cpu_speed, same = measuring.get(min(3 * share, seconds_until(1)))
            cells = [f"{horizon:,}", millions(speed), millions(cpu_speed)]
            cells += [f"{speed / cpu_speed:.2g}×", f"{compiling:.0f} s"]
            cells += [f"{same.sum()} of {len(same)}"]
            passed &= same.mean() >= SAME
        except Exception as error:
            cells, passed = [f"failed: {error!r:.200}", *[""] * 5], False
        processes[i].terminate()
        write(f"| {' | '.join([f'`{name}`', f'{count:,}', *cells])} |")
    write(f"\nIt took {time.perf_counter() - began:.0f} s.")
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {'; '.join(CASES)}")
    parser.add_argument("--minutes", type=float, default=9)
    parser.add_argument("--seeds", type=int, help="for every case, in place of its own numbers")
    parser.add_argument("--output", help="a file to add each line to as it is printed")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()!r}")
    sys.exit(not main(**vars(options)))
