"""How long users wait for whole scripts, beside another checkout. It is a part of benchmark.py.

Each script runs in a new process, on both cores, and is timed from its start to its end.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

THREE_AGENTS = """agents = [js.agents.ucrl2(), js.agents.kl_ucrl(), js.agents.psrl()]
js.sweep(js.envs.garnet(12, 3, 3), agents, 10**5, 50, progress=False)"""
TWO_SELECTORS = """problem = js.problems.load_unload(6)
agents = [js.agents.select(problem.models), js.agents.blb(problem.models)]
js.sweep(problem, agents, 10**5, 50, progress=False)"""
FIVE_SIZES = """worlds = [js.envs.river_swim(n) for n in (5, 8, 12, 18, 27)]
js.study(worlds, js.agents.tight_ucrl(), 10**5, 20, progress=False)"""
# These two print the seconds that count.
NOTEBOOK_CELL = '''cell = """
@js.core.pytree
class LeastTried:
    def init(self, spec):
        return None

    def plan(self, state, counts, key, t):
        return state, js.core.Plan(counts.visits.argmin(1), (js.core.PairDoubling(counts.visits),))

agents, most = [LeastTried(), js.agents.ucrl2()], lambda state: state.counts.visits.max()
js.sweep(js.envs.river_swim(6), agents, 10**4, 10, record=most, progress=False)
"""
exec(cell)
began = time.perf_counter()
exec(cell)
print(time.perf_counter() - began)'''
SMALL_SWEEP = """river, agent, marks = js.envs.river_swim(6), js.agents.ucrl2(), []
for _ in range(50):
    js.sweep(river, agent, 1000, 4, progress=False)
    marks.append(time.perf_counter())
print(np.median(np.diff(marks)))"""

SCRIPTS = {  # and whether to run each a second time
    "three agents": (THREE_AGENTS, True),
    "two selectors": (TWO_SELECTORS, True),
    "a study of five sizes": (FIVE_SIZES, False),
    "a notebook cell, run again": (NOTEBOOK_CELL, False),
    "a small `sweep`, once compiled": (SMALL_SWEEP, False),
}


def seconds(script, checkout, cache):
    code = f"import time, numpy as np, jaxrl_sel as js\n{script}"
    variables = os.environ | {"XDG_CACHE_HOME": cache, "PYTHONPATH": str(checkout.resolve())}
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=cache, env=variables)
    return float(printed or time.perf_counter() - began)


def first_and_second(script, again, checkout):
    with tempfile.TemporaryDirectory() as cache:
        return [seconds(script, checkout, cache) for _ in range(1 + again)]


def rows(against, n_rounds):
    """Each script's time here, and its time in the checkout `against` if there is one."""
    checkouts = [Path(__file__).parents[1], *([Path(against)] if against else [])]
    for name, (script, again) in SCRIPTS.items():
        rounds = [[first_and_second(script, again, x) for x in checkouts] for _ in range(n_rounds)]
        for suffix, (ours, *theirs) in zip(("", ", again"), np.median(rounds, 0).T, strict=False):
            others = [f"{theirs[0]:.3g} s", f"{ours / theirs[0]:.2f}"] if theirs else ["", ""]
            yield [name + suffix, f"{ours:.3g} s", *others]
