"""BLB as published, up to 1e18 steps, beside its regret bound and its repaired form.

Usage: python experiments/leaping/blb.py FIGURE.png [SEEDS]

A coin is tossed at each step, and naming it pays 1. One model is blind, and earns 1/2. The other
sees the coin, is Markov, and earns 1.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import jaxrl_sel as js

HORIZON, LAST_STAGE = 2**60 - 2, 59  # 1.15e18, where that stage ends
SEEING, DIAMETER = 1, 2


def constant_guess(t):
    return DIAMETER


GUESSES = {"as published": {}, "as published, f = D": {"f": constant_guess}}


def first_stages(agent):
    """[seeds] the stage from which each run always begins by exploiting the Markov model."""
    times = agent.findings["exploited"][:, :LAST_STAGE]
    first = np.where(times < 0, HORIZON, times).argmin(2)
    stages = np.arange(1, LAST_STAGE + 1)
    return np.where(first != SEEING, stages, 0).max(1) + 1


def exponent(agent, stage):
    """The slope of ln regret against ln t, for the regret of each stage from `stage` on."""
    regret = np.diff(agent.curves["gap_regret"].mean(0), prepend=0)
    stages = np.arange(stage, LAST_STAGE + 1)
    return np.polyfit(stages, np.log2(regret[stages - 1]), 1)[0], regret


if __name__ == "__main__":
    env = js.envs.tabular(np.full((2, 2, 2), 0.5), np.eye(2))
    coin = js.problem(env, [js.representations.constant(), js.representations.identity(2)])
    agents = {k: js.agents.blb(coin.models, as_published=True, **f) for k, f in GUESSES.items()}
    agents["repaired"] = js.agents.blb(coin.models)
    ends = 2 ** np.arange(2, LAST_STAGE + 2) - 2
    seeds = int(sys.argv[2]) if len(sys.argv) > 2 else 20
    results = js.sweep(coin, agents, HORIZON, seeds, checkpoints=ends)
    print(results)

    figure = Figure((12, 4.8), dpi=100, layout="constrained")
    total, by_stage = (part.subplots() for part in figure.subfigures(1, 2))
    sizes = {"diameter": DIAMETER, "n_states": 2, "n_actions": 2, "n_models": 2}
    for i, (label, agent) in enumerate(results.agents.items()):
        found = first_stages(agent)
        slope, regret = exponent(agent, max(found.max(), 20))
        curve, colour = agent.curves["gap_regret"].mean(0), f"C{i}"
        total.loglog(ends, curve, color=colour, label=label)
        by_stage.semilogy(np.arange(1, LAST_STAGE + 1), regret, ".-", color=colour)
        text = f"from stage {found.min()} to {found.max()}, then exponent {slope:.3f}"
        if label in GUESSES:
            bound = js.agents.blb_regret_bound(ends, **sizes, **GUESSES[label])
            total.loglog(ends, bound, "--", color=colour, label="its bound")
            text += f"; the bound is {bound[-1]:.3g}, and always {min(bound / curve):.3g} times "
            text += "the regret or more"
        print(f"{label}: the Markov model {text}")
    total.loglog(ends, ends / 2, ":", color="grey", label="the blind model")
    total.set(xlabel="Steps", ylabel=f"Gap regret (mean of {seeds} seeds)")
    by_stage.set(xlabel="Stage i, of 2^i steps", ylabel="Gap regret within the stage")
    total.legend(frameon=False)
    for ax in (total, by_stage):
        ax.grid(alpha=0.25)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(sys.argv[1])
