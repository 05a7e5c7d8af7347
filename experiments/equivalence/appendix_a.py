"""The tables and Figures 3 to 6 of Appendix A of Asadi and Maillard (2018), with our own mazes.

It prints the tables, and draws the figures in a new classes.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import jaxrl_sel as js
from jaxrl_sel.results.folders import unused

LEARNING_STEPS = 10**6


def maze(rooms, width, seed):
    """A random maze of `rooms` × `rooms` square cells, with corridors `width` wide."""
    rng, floor = np.random.default_rng(seed), np.zeros((2 * rooms - 1,) * 2, bool)
    floor[0, 0], path = True, [np.zeros(2, int)]
    while path:
        ahead = path[-1] + rng.permutation([(0, 2), (2, 0), (0, -2), (-2, 0)])
        new = [c for c in ahead if c.min() >= 0 and c.max() < len(floor) and not floor[*c]]
        if new:
            floor[*new[0]] = floor[*(new[0] + path[-1]) // 2] = True
            path.append(new[0])
        else:
            path.pop()
    sizes = np.resize([width, 1], len(floor))
    cells = np.where(floor, ".", "#").repeat(sizes, 0).repeat(sizes, 1)
    cells[0, 0], cells[-1, -1] = "S", "G"
    return js.envs.grid_world("\n".join(map("".join, cells)), goal="teleport")


def size_of(env):
    truth = js.equivalence.of(env)
    return f"{truth.classes.size:,} | {truth.n_classes}"


if __name__ == "__main__":
    worlds = {
        3: js.envs.two_rooms(5, goal="teleport"),
        4: js.envs.four_rooms(15, goal="teleport"),
        5: maze(4, 3, seed=0),
        6: maze(14, 3, seed=0),
    }
    print("| Figure | World | SA | C |\n|---|---|---|---|")
    for number, env in worlds.items():
        print(f"| {number} | {env.name} | {size_of(env)} |")
    print("\n| World, with wall states | SA | C |\n|---|---|---|")
    for rooms in js.envs.four_rooms, js.envs.two_rooms:
        for env in (rooms(size, wall_states=True) for size in (5, 7, 9, 100)):
            print(f"| {env.name} | {size_of(env)} |")

    figure = Figure((13, 8.6), dpi=130, layout="constrained")
    top, bottom = figure.subplots(2, 3)
    for ax, env in zip([top[0], *bottom], worlds.values(), strict=True):
        js.pictures.classes(env, ax=ax)
    agent = js.agents.c_ucrl2(known_rewards=True)
    learned = js.agents.beliefs(js.simulate(worlds[3], agent, js.key(0), LEARNING_STEPS))
    js.pictures.classes(worlds[3], learned.classes, ax=top[1]).set_title("C-UCRL2's clusters")
    js.pictures.policy(worlds[3], learned.policy, learned.values, ax=top[2]).set_title("Its plan")
    figure.savefig(path := unused(Path("classes.png")))
    print(f"\nWrote {path}")
