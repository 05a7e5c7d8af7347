"""The figure of docs/selection.md.

Usage: python experiments/selection/figure.py load_unload.npz FIGURE.png
"""

import sys

from matplotlib.figure import Figure

import jaxrl_sel as js

if __name__ == "__main__":
    results = js.load(sys.argv[1])
    figure = Figure((14, 7.4), dpi=100, layout="constrained")
    regret, shares, stages, weights = (part.subplots() for part in figure.subfigures(2, 2).flat)
    results.plot(regret, metric="gap_regret", log=True)
    js.pictures.shares(results, "select, sampling", ax=shares)
    js.pictures.stages(results, "BLB repaired, UCRL2", ax=stages)
    js.pictures.weights(results, "select, sampling", ax=weights)
    figure.savefig(sys.argv[2])
