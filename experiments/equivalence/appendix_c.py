"""The table of Appendix C of Asadi and Maillard (2018): the steps that UCRL2 takes to converge.

The paper does not define convergence. Here it is the end of the first window, of 1% of the horizon,
that loses under half the gain, as the median over 100 seeds.
"""

import numpy as np

import jaxrl_sel as js

HORIZONS = {5: 200_000, 7: 600_000, 9: 2_000_000}
AGENTS = {
    "UCRL2, section 2 radii, first ties": js.agents.ucrl2(
        radii="section_2", ties="first", known_rewards=True
    ),
    "The same, random ties": js.agents.ucrl2(radii="section_2", known_rewards=True),
    "UCRL2, Laplace radii": js.agents.ucrl2(known_rewards=True),
    "Tight UCRL": js.agents.tight_ucrl(known_rewards=True),
}


def steps_to_converge(times, regret, gain):
    """[seeds], and inf for a seed that never does."""
    learned = np.diff(regret, prepend=0) < gain / 2 * np.diff(times, prepend=0)
    return np.where(learned, times, np.inf).min(1)


if __name__ == "__main__":
    print(f"| World | {' | '.join(AGENTS)} |\n{'|---' * (len(AGENTS) + 1)}|")
    for rooms in js.envs.two_rooms, js.envs.four_rooms:
        for size, horizon in HORIZONS.items():
            env = rooms(size, wall_states=True)
            results = js.sweep(env, AGENTS, horizon, seeds=100, checkpoints=100)
            steps = (steps_to_converge(results.times, r, env.gain) for r in results.regret.values())
            print(f"| {env.name} | {' | '.join(f'{np.median(s):,.0f}' for s in steps)} |")
