"""The late loss of every default after 2e7 steps. It prints a Markdown table.

Usage: python experiments/equivalence/late_loss.py [SEEDS]

A cell gives the mean gap regret, then the worst seed's late loss as a share of g*. The number of
seeds in which that share is above 0.5% follows, if there are any.
"""

import sys

import jaxrl_sel as js

HORIZON = 2 * 10**7
LARGE = 0.005  # of g*
DECOY = "S.g#...\n...#...\n...#...\n.......\n...#...\n...#...\n...#..G"
WORLDS = {
    "ladder": js.envs.ladder,
    "needle": js.envs.needle,
    "river, 25 states": lambda noise: js.envs.river_swim(25, noise=noise),
    "two rooms with a decoy": lambda noise: js.envs.grid_world(DECOY, noise=noise),
    "Garnet, 20 × 4 × 3": lambda noise: js.envs.garnet(20, 4, 3, seed=0, noise=noise),
    "Garnet, 30 × 2 × 5": lambda noise: js.envs.garnet(30, 2, 5, seed=1, noise=noise),
}


def defaults(env, known_rewards):
    truth, known = js.equivalence.of(env), {"known_rewards": known_rewards}
    agents = {"`ucrl2()`": js.agents.ucrl2(**known)}
    for make in js.agents.c_ucrl2, js.agents.tight_ucrl:
        for n, told in enumerate(["", "C", "C, σ"]):
            agents[f"`{make.__name__}({told})`"] = make(*truth[:n], **known)
    return agents | {"`ucrl2()`, replan": js.agents.ucrl2(stopping="replan", **known)}


def cell(results, label):
    row = results.summary("gap_regret")[label]
    shares = results.agents[label].late_loss / results.world["gain"]
    large = int((shares > LARGE).sum())
    return f"{row.mean:,.0f} ({shares.max():.2%})" + f" **{large}**" * bool(large)


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 100
    labels = list(defaults(js.envs.ladder(), known_rewards=False))
    print(f"| World | Rewards | {' | '.join(labels)} |\n{'|---' * (len(labels) + 2)}|")
    for name, make in WORLDS.items():
        for rewards, noise in ("known", "none"), ("Bernoulli", "bernoulli"):
            env = make(noise=noise)
            results = js.sweep(env, defaults(env, rewards == "known"), HORIZON, seeds)
            cells = " | ".join(cell(results, label) for label in labels)
            print(f"| {name} | {rewards} | {cells} |", flush=True)
