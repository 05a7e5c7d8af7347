import numpy as np
import pytest
from scipy import stats

import jaxrl_sel as js
from jaxrl_sel import problems
from jaxrl_sel.representations import bins, function, lookup


@pytest.mark.parametrize(
    ("problem", "gain", "n_models", "markov"),
    [
        (problems.feature_selection(), 0.82, 23, [17, 22]),
        (problems.markov_order(), 0.74, 8, [3, 4, 5, 6, 7]),
        (problems.discretisation(), 0.833351, 8, [4, 7]),
        (problems.load_unload(), 0.1, 6, [3, 4, 5]),
        (problems.fishery(), 0.814286, 6, [2, 5]),
        (problems.lock(), 0.9, 6, [3, 4, 5]),
        (problems.markov_order(5, 6), 0.74, 7, [5, 6]),
        (problems.load_unload(9), 0.05, 6, [3, 4, 5]),
        (problems.fishery(7, 5), 0.814286, 6, [2, 5]),
        (problems.lock(3, 3), 0.9, 4, [2, 3]),
        (problems.feature_selection(12), 0.82, 79, [35]),
    ],
    ids=lambda x: x.describe()["name"] if isinstance(x, problems.Problem) else "",
)
def test_gains_and_verdicts(problem, gain, n_models, markov):
    assert problem.gain == pytest.approx(gain, abs=1e-6)
    assert problem.markov == tuple(j in markov for j in range(n_models))
    tested = js.problem(problem.env, problem.models)
    assert (tested.markov, tested.gain) == (problem.markov, problem.gain)
    wrong = [model for j, model in enumerate(problem.models[:9]) if j not in markov]
    assert js.problem(problem.env, wrong).gain is None


def log_of(problem):
    return js.trajectory(problem, js.agents.uniform(), js.key(0), 20_000)


def test_the_river_shows_a_uniform_point_and_its_verdicts_are_those_of_a_finite_copy():
    problem = problems.discretisation()
    log = log_of(problem)
    cells, within = np.divmod(np.float64(log.next_observation) * 6, 1)
    assert stats.kstest(within, "uniform").pvalue > 1e-3
    assert set(np.diff(cells)) == {-1, 0, 1}
    table, points = problem.env.table(), (np.arange(48) + 0.5) / 48
    P = table.transitions.toarray().reshape(6, 2, 6)
    copy = js.envs.pomdp(
        P, table.rewards, np.eye(6).repeat(8, 1) / 8, noise="bernoulli", observations=points
    )
    models = [*problem.models, bins(np.arange(1, 6) / 6), bins([0.5])]
    assert js.problem(copy, models).markov == js.problem(problem.env, models).markov
    untested = js.problem(problem.env, [function(lambda x: (6 * x).astype(int), 6)])
    assert (untested.markov, untested.gain) == ((None,), problem.gain)


def test_features_flip_as_stated_and_independently():
    log = log_of(problems.feature_selection(9))
    flips = np.asarray(log.observation != log.next_observation)
    np.testing.assert_allclose(
        flips[:, [1, 3, 4, 5, 6, 7, 8]].mean(0), [0.2, 0.2, 0.3, *[0.2] * 4], atol=0.012
    )
    together = np.corrcoef(np.column_stack([flips[:, 3:], log.reward]).T)
    assert np.abs(together - np.eye(7)).max() < 0.03
    assert (log.next_observation[:, 0] == log.next_observation[:, 4]).mean() == pytest.approx(
        0.75, abs=0.012
    )


def test_each_problem_shows_only_its_observations():
    assert not problems.lock().env.observations.any()
    assert set(problems.markov_order().env.observations) == {0, 1}
    assert js.problem(problems.load_unload().env, [lookup(range(5))]).markov == (False,)
