import jax
import numpy as np
import pytest

import jaxrl_sel as js
from experiments.own_sets import own_set
from jaxrl_sel import confidence
from jaxrl_sel.confidence.region import first_memory
from jaxrl_sel.core import Spec
from jaxrl_sel.planning import Evi, PlanningProblem
from jaxrl_sel.planning.lazy import lazy_backup, next_memory, solve_lazily
from tests.support import counts_of, dense, only, random_rows, sweep

RIVER = js.envs.river_swim(8)
SETS = {
    "laplace": confidence.laplace,
    "jaksch": confidence.jaksch,
    "tight": confidence.Tight(),
    "kl": confidence.kl_balls,
    "bernstein": confidence.bernstein,
    "ucrl3": confidence.ucrl3_set,
}


def region_of(kind, table, rewards, width=None):
    estimate = confidence.Estimate.of(counts_of(table, rewards * table.sum(-1), width), 10**6)
    memory = first_memory(SETS[kind], Spec(*rewards.shape, width))
    return confidence.Region(SETS[kind], estimate, 0.05, memory, None, 0.05)


@pytest.mark.parametrize(("kind", "width"), [*((kind, None) for kind in SETS), ("tight", 9)])
def test_the_best_values_are_exact_and_the_rest_are_bounds_below_them(kind, width):
    rng = np.random.default_rng(0)
    visits = rng.choice([0, 3, 500, 10**5], (20, 6), p=[0.05, 0.05, 0.3, 0.6])
    table = rng.multinomial(visits, random_rows(rng, (20, 6), 20, 9))

    region = region_of(kind, table, rng.random((20, 6)), width)
    both = jax.jit(lambda bias: (lazy_backup(region, bias), region.build().bounds.backup(bias)))
    for scale in (0, 0.2, 5):
        ours, exact = map(np.array, both(np.float32(scale * rng.random(20))))
        best = ours > ours.max(1, keepdims=True) - 1e-7
        np.testing.assert_allclose(ours[best], exact[best], atol=1e-5)
        assert (ours >= exact - 1e-5).all()
        assert (ours > exact + 1e-3).any() == (scale > 0)  # so some were left unread


def test_only_the_pairs_that_were_played_need_their_memory_renewed():
    rng, renew = np.random.default_rng(0), jax.jit(next_memory)
    table, memory = np.zeros((20, 6, 20), int), first_memory(SETS["tight"], Spec(20, 6, 20))
    for _ in range(5):
        visits, table = table.sum(-1), table + rng.poisson(0.03, table.shape)
        region = region_of("tight", table, np.zeros((20, 6)))._replace(memory=memory)
        memory = renew(region, visits)
        np.testing.assert_array_equal(memory, region.build().memory)


@pytest.mark.parametrize("max_sweeps", [1, 2, 3, 10**4])
def test_a_plan_of_many_sweeps_goes_on_with_the_whole_set(max_sweeps):
    ours, plain = solutions(max_sweeps)
    assert (ours.sweeps, ours.converged) == (plain.sweeps, plain.converged)
    assert ours.converged == (max_sweeps > 3)
    np.testing.assert_allclose(ours.bias, plain.bias, atol=1e-4)


@jax.jit
def solutions(max_sweeps):
    region = region_of("laplace", np.rint(1e6 * dense(RIVER)), RIVER.rewards)
    problem = PlanningProblem(region, np.zeros(8, np.float32), 1e-3, max_sweeps)
    return solve_lazily(problem), Evi()(problem).solution


@pytest.mark.slow
def test_a_rowwise_set_gives_the_same_runs():
    env = js.envs.garnet(64, 8, 4)
    ours, plain = (
        only(sweep(env, js.agents.optimistic(own_set, rowwise=rowwise), 10**6, 20).reward)
        for rowwise in (True, False)
    )
    assert (ours == plain).all(1).sum() >= 19
    with pytest.raises(ValueError, match="rowwise is for one set"):
        js.agents.optimistic(own_set, unpooled=own_set, rowwise=True)
