import dataclasses

import jax
import numpy as np
import pytest
from scipy.special import softmax

import jaxrl_sel as js
from jaxrl_sel.agents.selection.evidence import evidence, fit_model
from jaxrl_sel.core import Transition
from jaxrl_sel.counts.joint import JointSize
from jaxrl_sel.counts.models import empty_model_counts
from tests.support import only, sweep


def plain_evidence(paths, actions, rewards, biases, n_actions):
    """[J] G, step by step in float64, from each model's states `paths` [J, T + 1]."""
    cells = paths[:, :-1] * n_actions + actions

    def means(values, cell):
        return (np.bincount(cell, values) / np.maximum(np.bincount(cell), 1))[cell]

    found = []
    for path, own, bias in zip(paths, cells, biases, strict=True):
        parts = [x - means(x, own) for x in (rewards, bias[path[1:]])]
        variances, by_rival = sum(np.sqrt(means(x**2, own)) for x in parts) ** 2, [0]
        for rival, cell in zip(paths, cells, strict=True):
            n, z, v = (np.bincount(cell, x)[np.unique(cell)] for x in (None, sum(parts), variances))
            odds = z**2 / (2 * (v * (1 + 1 / n) + 0.25)) - np.log1p(n) / 2
            q = 1 / (1 + (rival.max() + 1) * n_actions)
            by_rival.append(np.logaddexp(np.log1p(-q), np.log(q) + odds).sum())
        found.append(max(by_rival))
    return found


@pytest.mark.parametrize("branching", [2, 16], ids=["sparse", "dense"])
def test_evidence_is_that_of_a_plain_sum_over_the_steps(branching):
    log = js.trajectory(js.problems.markov_order(), js.agents.uniform(), js.key(0), 5000)
    bits = np.concatenate([[0] * 4, log.next_observation])
    history = np.convolve(bits, 2 ** np.arange(4), "valid")
    sizes = (1, 4, 8, 16)
    paths, rewards = np.int32([history % size for size in sizes]), np.float32(log.reward * 0.7)

    @jax.jit
    def weigh():
        model_counts = empty_model_counts(
            (4, 16, 2), branching, binary=False, joint=JointSize(sizes, 16)
        )
        steps = Transition(paths.T[:-1], log.action, rewards, paths.T[1:])
        model_counts, _ = jax.lax.scan(
            lambda model_counts, step: (model_counts.record(step), None), model_counts, steps
        )
        model_counts = dataclasses.replace(model_counts, n_states=np.int32(sizes))
        fits = jax.lax.map(
            lambda j: fit_model(np.zeros(16, np.float32), 10**8, model_counts.counts(j)),
            np.arange(4),
        )
        return fits, evidence(model_counts, fits)

    fits, found = weigh()
    expected = plain_evidence(
        paths, np.asarray(log.action), np.float64(rewards), np.float64(fits.bias), 2
    )
    np.testing.assert_allclose(found, expected, 1e-3, 1e-3)
    assert min(expected[:2]) > 20 > 3 > max(expected[2:])

    counts, paid = np.zeros((8, 2, 8)), np.zeros((8, 2))
    np.add.at(counts, (paths[2, :-1], log.action, paths[2, 1:]), 1)
    np.add.at(paid, (paths[2, :-1], log.action), rewards)
    n = counts.sum(-1)
    mean_mdp = js.solve(
        js.envs.tabular((counts + 1 / 8) / (n[..., None] + 1), (1 + paid) / (2 + n))
    )
    np.testing.assert_allclose(fits.bias[2, :8], mean_mdp.bias, atol=1e-3)


@pytest.fixture(scope="module")
def chosen():
    problem = js.problems.markov_order(2, 4)
    return problem, sweep(problem, js.agents.select(problem.models), 10**5, 10)


def test_it_ends_on_the_smallest_markov_model_and_says_so(chosen):
    problem, results = chosen
    agent = only(results.agents)
    assert agent.winners() == {2: 10}
    assert "'last 2 observations' won in 10 of 10 seeds" in str(results.summary())
    assert not agent.curves["doubt"].any()
    np.testing.assert_array_equal(agent.curves["played"].sum(-1), [results.times] * 10)
    policy = results.policy()
    run = js.simulate(
        problem, js.agents.follow(problem.models[policy.model], policy.actions), js.key(0), 1000
    )
    assert run.gap_regret[-1] == 0


def test_weights_fall_with_evidence_and_size(chosen):
    problem, _ = chosen
    run = js.simulate(
        problem, js.agents.select(problem.models), js.key(0), 9
    )  # a stage begins at 8
    early = js.simulate(problem, js.agents.select(problem.models), js.key(0), 8)
    size = np.log1p(early.final_state.agent.counts.visits).sum((1, 2))
    expected = softmax(-run.diagnostics["evidence"][-1] - 0.03 * size)
    np.testing.assert_allclose(run.diagnostics["weights"][-1], expected, 1e-5)


def test_its_findings_are_stored_and_drawn(chosen, tmp_path):
    _, results = chosen
    results.save(tmp_path / "r.npz")
    stored = js.load(tmp_path / "r.npz")
    assert stored.policy(seed=3) == results.policy(seed=3)
    for draw in (js.pictures.shares, js.pictures.weights):
        names = [text.get_text() for text in draw(stored).get_legend().get_texts()]
        assert names[0] == "last 2 observations (Markov)"
    with pytest.raises(ValueError, match="no agent made by blb"):
        js.pictures.stages(stored)


@pytest.mark.slow
@pytest.mark.parametrize("base", [js.agents.tight_ucrl(), js.agents.c_ucrl2()], ids=["tight", "c"])
def test_it_takes_any_planner_as_its_base(base):
    problem = js.problems.markov_order(2, 3)
    agent = only(sweep(problem, js.agents.select(problem.models, base=base), 10**5, 4).agents)
    assert agent.winners() == {2: 4}
    assert agent.late_loss.max() < 0.01


@pytest.mark.slow
@pytest.mark.optimised
def test_without_a_markov_model_it_earns_as_much_as_the_best():
    problem = js.problems.discretisation(grids=[1, 2, 3, 4, 8, 16])
    agent = only(sweep(problem, js.agents.select(problem.models), 10**6, 4).agents)
    ranking = js.rank(problem, 10**6, 4, progress=False)
    assert agent.curves["doubt"][:, -1].all()
    assert agent.late_reward.mean() > 0.97 * ranking.places[0].late_reward
