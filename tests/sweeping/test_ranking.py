import numpy as np
import pytest
from scipy import stats

import jaxrl_sel as js
from jaxrl_sel.representations import constant, identity, lookup, window
from tests.support import compilations, only, sweep

RIVER = js.envs.river_swim(12, noise="bernoulli")
MODELS = [constant(), lookup(np.arange(12) // 6), identity(12), window(5, 12)]  # two tiers


def rank(models, *arguments, **options):
    return js.rank(js.problem(RIVER, models), *arguments, progress=False, **options)


@pytest.mark.parametrize("base", [js.agents.optimistic_sampling(), js.agents.ucrl2()])
@pytest.mark.slow
@pytest.mark.optimised
def test_one_program_runs_every_candidate_and_padding_changes_no_run(base):
    with compilations() as names:
        ranking = rank(MODELS, 20_000, 4, base=base)
    assert sum("_advance" in name for name in names) == 1
    alone = sweep(RIVER, js.agents.on(MODELS[2], base), 20_000, 4)
    np.testing.assert_array_equal(ranking.results.reward["observation"], only(alone.reward))


def test_places_and_verdicts():
    problem = js.problems.markov_order(2, 2)
    models = [*problem.models[:2], window(2, 2, "right"), window(2, 2, "$twin$")]
    tied = js.rank(js.problem(problem.env, models), 20_000, 6, progress=False)
    assert tied.winner is None
    assert [place.label for place in tied.contenders] == ["right", "$twin$"]
    assert "no clear winner" in str(tied)
    assert tied.places[0][-2:] == (4, 4)
    last, late = tied.places[-1], {k: a.late_reward for k, a in tied.results.agents.items()}
    paired = stats.ttest_rel(late["right"], late[last.label]).confidence_interval(1 - 0.05 / 3)
    np.testing.assert_allclose([last.behind - last.margin, last.behind + last.margin], paired)

    models[3] = window(1, 2)
    clear = js.rank(js.problem(problem.env, models), 20_000, 6, progress=False)
    assert clear.winner.model == 2
    assert "last 1 observation (model 3)" in clear.results.agents
    assert js.rank(js.problem(problem.env, models), 20_000, 1, progress=False).winner is None
