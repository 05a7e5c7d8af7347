"""`load_unload` with no hand-made Markov candidate: each seed learns one from its own first steps.

Usage: python experiments/selection/learned.py [SEEDS]
"""

import sys

import numpy as np

import jaxrl_sel as js

HORIZON, LOGGED = 10**6, 2000

if __name__ == "__main__":
    problem, seeds = js.problems.load_unload(), int(sys.argv[1]) if sys.argv[1:] else 100
    wrong = [
        model for model, markov in zip(problem.models, problem.markov, strict=True) if not markov
    ]
    regrets, markov = [], 0
    for seed in range(seeds):
        log = js.trajectory(problem, js.agents.uniform(), js.key(seed), LOGGED)
        learned = js.representations.learn_memory(log, n_observations=5)
        markov += js.problem(problem.env, [learned]).markov[0]
        agent = js.agents.after(LOGGED, js.agents.select([*wrong, learned]))
        regrets.append(js.simulate(problem, agent, js.key(seed), HORIZON).gap_regret[-1])
    print(f"The learned memory is Markov in {markov} of {seeds} seeds.")
    print(f"Gap regret with it: mean {np.mean(regrets):,.0f}, worst {np.max(regrets):,.0f}")
    print(js.sweep(problem, js.agents.select(wrong), HORIZON, seeds).summary("gap_regret"))
