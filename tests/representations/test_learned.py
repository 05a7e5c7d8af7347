import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core import Transition
from jaxrl_sel.representations import learn_aggregation, learn_memory
from tests.support import only, sweep


@pytest.mark.slow
def test_a_learned_memory_is_markov_and_wins_with_the_regret_of_its_log_counted():
    problem, steps = js.problems.load_unload(), 2000
    log = js.trajectory(problem, js.agents.uniform(), js.key(0), steps)
    problem = js.problem(problem.env, [*problem.models[:3], learn_memory(log)])
    assert problem.markov == (False, False, False, True)
    agent = js.agents.after(steps, js.agents.select(problem.models))
    results = sweep(problem, agent, 10**5, 8, checkpoints=[steps])
    assert only(results.reward)[0, 0] == log.reward.sum()
    assert only(results.agents).winners() == {3: 8}
    assert only(results.agents).late_loss.max() < 0.005


@pytest.mark.slow
def test_a_learned_aggregation_joins_the_copies_of_each_state():
    rng = np.random.default_rng(0)
    mdp = js.envs.garnet(3, 2, 2, noise="bernoulli")
    classes = rng.permutation(12) % 3
    P = mdp.table().transitions.toarray().reshape(3, 2, 3)[classes][..., classes] / 4
    env = js.envs.tabular(P, mdp.rewards[classes], noise="bernoulli")
    model = learn_aggregation(js.trajectory(env, js.agents.uniform(), js.key(0), 3000), 3)
    assert len({(int(model.init(s)), classes[s]) for s in range(12)}) == 3
    assert js.problem(env, [model]).markov == (True,)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (Transition([0.5], [0], [0], [0]), "must be whole"),
        (Transition([0, 1], [0], [0], [0]), "one number a step"),
        (Transition([0], [0], [2], [0]), "at most 1"),
        (Transition([10**5], [0], [0], [0]), "the limit is"),
    ],
)
def test_a_bad_log_is_named(log, message):
    with pytest.raises(ValueError, match=message):
        learn_memory(log)
