"""Markdown tables of the six problems, from the results that their experiment files wrote.

Usage: python experiments/selection/tables.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import gmean

import jaxrl_sel as js

PROBLEMS = ("feature_selection", "markov_order", "discretisation", "load_unload", "fishery", "lock")


def row(*cells):
    print(f"| {' | '.join(cells)} |")


def regrets(sweeps, label):
    return np.array([results.gap_regret[label][:, -1].mean() for results in sweeps])


def on_markov(results, agent):
    return sum(n for j, n in agent.winners().items() if agent.models[j] in results.world["markov"])


if __name__ == "__main__":
    sweeps = [js.load(next(Path(sys.argv[1]).rglob(f"{name}.npz"))) for name in PROBLEMS]
    labels = list(sweeps[0].agents)
    row("", *(f"`{name}`" for name in PROBLEMS), "against the UCRL2 oracle", "against its own")
    row(*["---"] * 9)
    for label in labels:
        own = "oracle, sampling" if "sampling" in label else "oracle, UCRL2"
        means = regrets(sweeps, label)
        ratios = (gmean(means / regrets(sweeps, oracle)) for oracle in ("oracle, UCRL2", own))
        row(label, *(f"{mean:,.0f}" for mean in means), *(f"{ratio:.3g}" for ratio in ratios))
    print()
    row("", "runs that end on a Markov model", "worst late loss", "runs with a late loss over 0.01")
    row(*["---"] * 4)
    for label in labels:
        agents = [results.agents[label] for results in sweeps]
        losses = np.concatenate([agent.late_loss for agent in agents])
        markov = f"{sum(map(on_markov, sweeps, agents))} of {len(losses)}"
        row(
            label,
            markov * ("oracle" not in label),
            f"{losses.max():.2g}",
            str((losses > 0.01).sum()),
        )
