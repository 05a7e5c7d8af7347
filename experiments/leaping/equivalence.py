"""The agents of Asadi and Maillard (2018), their repairs and the baselines, up to 1e15 steps.

Usage: python experiments/leaping/equivalence.py FIGURE.png [SEEDS]

The worlds are those of the paper's Figure 2. As there, the mean rewards are known and walls count
as states. The runs are saved beside the figure, so the command can be stopped and repeated.
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import jaxrl_sel as js

HORIZON = 10**15
WORLDS = {
    "four rooms": js.envs.four_rooms(5, wall_states=True),
    "two rooms": js.envs.two_rooms(7, wall_states=True),
}
KNOWLEDGE = {"(C, σ)": 2, "(C)": 1, "": 0}


def by_knowledge(env):
    told, known = js.equivalence.of(env), {"known_rewards": True}
    agents = {"UCRL2": js.agents.ucrl2(**known)}
    for kind, published in ((", as published", True), ("", False)):
        for name, n in KNOWLEDGE.items():
            agent = js.agents.c_ucrl2(*told[:n], as_published=published, **known)
            agents[f"C-UCRL2{name}{kind}"] = agent
    return agents


def baselines(env):
    names = {"Tight UCRL": "tight_ucrl", "KL-UCRL": "kl_ucrl", "UCRL2B": "ucrl2b"}
    names |= {"UCRL3": "ucrl3", "PSRL": "psrl", "optimistic sampling": "optimistic_sampling"}
    return {label: getattr(js.agents, name)(known_rewards=True) for label, name in names.items()}


if __name__ == "__main__":
    path, seeds = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 20
    figure = Figure((14, 10), dpi=100, layout="constrained")
    for parts, agents in zip(figure.subfigures(2, 2), (by_knowledge, baselines), strict=True):
        folder = path.with_name(f"{path.stem}-{agents.__name__}")
        study = js.study(WORLDS, agents, HORIZON, seeds, resume=folder)
        for part, results in zip(parts, study.values(), strict=True):
            print(results, results.table(times=[1e6, 1e9, 1e12, 1e15]), sep="\n", flush=True)
            results.plot(part.subplots(), log=True, band="none")
    figure.savefig(path)
