"""Results that are made from arrays, with no run."""

import numpy as np

from jaxrl_sel.core import Description
from jaxrl_sel.results import AgentResults, Results
from jaxrl_sel.results.metrics import REGRETS

TIMES = np.array([10, 100, 1000])


def agent_of(finals, stuck=None, **diagnostics):
    """An agent whose regrets grow like √t, to `finals` [seeds]."""
    regret, n = np.outer(finals, (TIMES / TIMES[-1]) ** 0.5), len(finals)
    curves = dict.fromkeys(REGRETS, regret) | {"reward": TIMES - regret}
    curves |= {name: np.repeat(np.array(x)[:, None], 3, 1) for name, x in diagnostics.items()}
    late, stuck = np.zeros(n), None if stuck is None else np.array(stuck, bool)
    backends = np.full(n, "cpu, sequential", object)
    return AgentResults(Description("A"), curves, {}, late, late, backends, "f", 1, 1, stuck)


def results_of(agents, **world):
    """`agents` are by label, each an `AgentResults` or its final regrets."""
    agents = {k: a if isinstance(a, AgentResults) else agent_of(a) for k, a in agents.items()}
    seeds = np.arange(len(next(iter(agents.values())).late_loss))
    world = {"name": "World", "gain": 1.0, "reward_range": [0, 1]} | world
    return Results(TIMES, seeds, agents, world, {"jax": "0"})
